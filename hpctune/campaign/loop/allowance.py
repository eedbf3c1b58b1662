"""Keeps one run of a campaign within a number of seconds that its caller grants."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from hpctune.exploration.confirmation import MAX_PROMISING_RUNS
from hpctune.knowledge.points import CONFIRMING_RUNS
from hpctune.knowledge.records import Observation

# From the trials of this run so far, the seconds that the whole run may take.
Grant: TypeAlias = Callable[[Sequence[Observation]], float]

_ENDING_SECONDS = 0.5  # to end the trials, and publish
_RESERVE_SHARE = 0.5
_LEAST_CONFIRMING = 2 * CONFIRMING_RUNS  # the winner's trials, and the baseline's beside them


class Allowance:
    """Unlike `max_node_hours`, it is never overrun: a trial that outlasts it is ended."""

    def __init__(self, grant: Grant, clock: Callable[[], float]) -> None:
        self._grant, self._clock, self._began = grant, clock, clock()
        self._trials: list[Observation] = []
        self.seconds = grant(self._trials)

    def note(self, observation: Observation) -> None:
        self._trials.append(observation)
        self.seconds = self._grant(self._trials)

    @property
    def seconds_left(self) -> float:
        return self.seconds - _ENDING_SECONDS - (self._clock() - self._began)

    def affords(self, seconds: float) -> bool:
        return self.seconds == math.inf or seconds < self.seconds_left

    def reserve(self, seconds: float, has_gain: bool) -> float:
        """What exploring is to leave for confirming trials of these seconds. A gain that is there
        to be confirmed gets more, since few pairs give a wide interval."""
        ample = min(_RESERVE_SHARE * self.seconds, 2 * MAX_PROMISING_RUNS * seconds)
        return max(_LEAST_CONFIRMING * seconds, ample if has_gain else 0)
