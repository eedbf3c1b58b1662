"""Stops a campaign whose failures leave it nothing to find."""

from collections.abc import Mapping, Sequence

from hpctune.campaign.loop.node_health import NodeHealth
from hpctune.errors import HpctuneError
from hpctune.execution.trial import Outcome
from hpctune.exploration.failures import FIRST_TRIALS, FirstTrials, explain
from hpctune.knowledge.records import Observation


class EarlyStop:
    """`health_by_type` is by node type."""

    def __init__(self, any_succeeded: bool, health_by_type: Mapping[str, NodeHealth]) -> None:
        self._first_trials, self._health = FirstTrials(any_succeeded), health_by_type
        self._failures: list[Observation] = []
        self._lost_baselines: list[Observation] = []

    def started(self, trial_id: str) -> None:
        self._first_trials.started(trial_id)

    def check_progress(self, outcome: Outcome) -> None:
        """Every trial would fail alike, and none is to blame, so this one is not recorded."""
        if outcome.blames_progress and not self._first_trials.any_succeeded:
            raise HpctuneError(outcome.explanation)

    def finished(self, observation: Observation, lacks_baseline: bool) -> None:
        self._first_trials.finished(observation)
        if observation.has_failed:
            self._failures.append(observation)
            if lacks_baseline:
                self._lost_baselines.append(observation)

    def forgive(self, failures: Sequence[Observation]) -> None:
        forgiven = {failure.id for failure in failures}
        self._lost_baselines = [o for o in self._lost_baselines if o.id not in forgiven]

    def stop_if_hopeless(self) -> None:
        for lost in self._lost_baselines:
            if not self._health[lost.node_type].is_suspect(lost.host):
                raise HpctuneError(
                    f"the baseline failed, and the goal refers to it:\n{explain([lost])}"
                )
        if self._first_trials.all_failed:
            raise HpctuneError(
                f"the first {FIRST_TRIALS} trials all failed, so the campaign stopped early "
                f"(run it again to go on):\n{explain(self._failures)}"
            )

    def require_success(self) -> None:
        if self._failures and not self._first_trials.any_succeeded:
            raise HpctuneError(f"no trial succeeded:\n{explain(self._failures)}")
