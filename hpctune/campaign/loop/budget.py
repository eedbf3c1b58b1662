"""Whether there are node-hours and time in the job for another trial."""

import math
from collections.abc import Callable, Collection

from hpctune.campaign.jobs.job_limit import Durations
from hpctune.campaign.loop.allowance import Allowance
from hpctune.campaign.loop.node_hours import NodeHours
from hpctune.campaign.loop.progress import ProgressCounter
from hpctune.execution.trial import Placement
from hpctune.exploration.orders import Order
from hpctune.knowledge.records import Observation, StopReason
from hpctune.spec.values import Input, Key, key_of


class Budget:
    def __init__(
        self,
        node_hours: NodeHours,
        allowance: Allowance,
        small_inputs: Collection[Input],
        counter: ProgressCounter,
        durations: Durations,
        job_seconds_left: Callable[[], float],
        placement: Placement | None,
    ) -> None:
        self._node_hours, self._counter, self._durations = node_hours, counter, durations
        self._job_seconds_left, self._placement = job_seconds_left, placement
        self._allowance, self._small_inputs = allowance, small_inputs
        self._has_measured = False  # in this job
        self._reserve, self._has_gain = 0.0, False
        self._stopped_inputs: set[Key] = set()
        self.held_back_by: StopReason | None = None

    def note(self, observation: Observation, seconds: float) -> None:
        self._durations.note(observation, seconds)
        self._allowance.note(observation)
        self._has_measured = True

    @property
    def seconds_left(self) -> float:
        return min(self._node_hours.seconds_left, self._allowance.seconds_left)

    @property
    def is_bound_by_allowance(self) -> bool:
        return self._allowance.seconds_left < self._node_hours.seconds_left

    @property
    def is_overrun(self) -> bool:
        return self._node_hours.is_overrun or self._allowance.seconds_left <= 0

    @property
    def trials_allowed(self) -> float:
        """How many more fit into the allowance, one after another."""
        seconds = self._counter.trial_seconds
        return self._allowance.seconds_left / seconds if seconds else math.inf

    def reserve(self, trials: float) -> None:
        """Exploration is to leave each worker room for that many more."""
        self._reserve = (self._counter.trial_seconds or 0.0) * trials
        self._has_gain = math.isfinite(self._allowance.seconds) and self._counter.has_gain()

    def may_explore(self, fields: Input) -> bool:
        """Cheap inputs go on after dear ones have had to stop."""
        seconds = self._durations.of_new_trial(fields, is_hopeful=False)
        is_small = fields in self._small_inputs
        reserve = math.inf if is_small else self._reserve  # as much as may be kept back
        usual = self._counter.trial_seconds or 0.0
        kept = self._allowance.reserve(usual, is_small or self._has_gain) if reserve else 0
        if (is_small or usual) and not self._affords(seconds, reserve, kept):
            self._stopped_inputs.add(key_of(fields))
        return key_of(fields) not in self._stopped_inputs

    def may_start(self, order: Order) -> bool:
        if order.phase == "rebuild":
            return True
        # A job that has measured nothing yet may as well try: the next would have no more time.
        seconds = self._durations.expected(order, is_hopeful=not self._has_measured)
        # Proposing the first trial may itself use up a small limit.
        if self._counter.trial_seconds is not None and not self._affords(
            self._durations.expected(order, is_hopeful=False)
        ):
            self.held_back_by = "max_node_hours"
        elif seconds >= self._job_seconds_left() or (
            self._placement and self._placement.is_used_up
        ):
            self.held_back_by = self.held_back_by or "job_limit"
        return not self.held_back_by

    def _affords(self, seconds: float, reserve: float = 0.0, kept: float = 0.0) -> bool:
        """`reserve` is of the node-hours, and `kept` of the allowance."""
        is_paid_for = self._node_hours.affords(seconds, reserve)
        return is_paid_for and self._allowance.affords(seconds + kept)
