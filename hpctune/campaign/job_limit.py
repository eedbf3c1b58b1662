"""The end of the Slurm job that a campaign runs in, and going on in the next."""

import bisect
import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress

from hpctune.execution.trial import Trial
from hpctune.knowledge.records import Observation
from hpctune.signals import WARNINGS
from hpctune.slurm.allocation import current_job
from hpctune.slurm.backend import JobFacts, Unanswered
from hpctune.slurm.client import backend
from hpctune.spec.values import Key, key_of

WARNING_OPTION = "--signal=B:USR1@10"
MARGIN_SECONDS = 10.0  # to end trials, publish and requeue
# Slurm looks at time limits twice a minute, so its warning comes up to that much too early.
_EARLY_WARNING_SECONDS = 45.0
_REFRESH_SECONDS = 60.0  # a limit can be raised, and pre-emption lowers it
_log = logging.getLogger(__name__)


class JobLimit:
    """Outside a job there is no limit."""

    def __init__(self) -> None:
        self._job = current_job()
        self._facts: JobFacts | None = None
        self._asked = -math.inf
        self._was_warned = False

    @property
    def seconds_left(self) -> float:
        """For trials."""
        if time.monotonic() - self._asked > _REFRESH_SECONDS:
            self._refresh()
        end = self._facts and self._facts.end_time
        return end - time.time() - MARGIN_SECONDS if end else math.inf

    def must_stop(self, signals: list[int]) -> bool:
        """A warning of an end that is known and near is dropped: running trials may yet finish."""
        if signals and set(signals) <= set(WARNINGS):
            self._refresh()
            if self.seconds_left + MARGIN_SECONDS < _EARLY_WARNING_SECONDS:
                self._was_warned = True
                signals[:] = [number for number in signals if number not in WARNINGS]
        return bool(signals)

    def explains(self, signals: Sequence[int]) -> bool:
        """Whether an interruption came from Slurm wanting its nodes back, and not from a user."""
        self._refresh()
        if not self._facts:
            return False
        is_warned = self._was_warned or any(number in WARNINGS for number in signals)
        return is_warned or self._facts.is_preempted or self.seconds_left <= 0

    def requeue(self) -> bool:
        self._refresh()
        # Requeuing a job that was cancelled would bring it back.
        if not (self._job and self._facts and self._facts.state == "RUNNING"):
            return False
        if not self._facts.is_requeueable:
            return False
        _log.info("requeuing job %s, which will resume the campaign", self._job.id)
        try:
            backend().requeue(self._job.id)
        except Unanswered as error:
            _log.warning("cannot requeue: %s", error)
            return False
        return True

    def _refresh(self) -> None:
        self._asked = time.monotonic()
        if self._job:
            with suppress(Unanswered):
                self._facts = backend().job(self._job.id)


class Durations:
    """How long a trial is likely to keep its nodes."""

    def __init__(self, earlier: Sequence[Observation]) -> None:
        self._of_configuration: dict[tuple[Key, Key], float] = {}
        self._of_input: dict[Key, list[float]] = {}
        for observation in earlier:
            if "time" in observation.metrics:
                self.note(observation, observation.metrics["time"])

    def note(self, observation: Observation, seconds: float) -> None:
        fields = key_of(observation.input)
        key = (key_of(observation.knobs), fields)
        self._of_configuration[key] = max(seconds, self._of_configuration.get(key, 0))
        bisect.insort(self._of_input.setdefault(fields, []), seconds)

    def expected(self, trial: Trial, is_hopeful: bool) -> float:
        """Its own longest run, or else what nine in ten took. Hopefully, what the quickest did."""
        fields = key_of(trial.input)
        if (own := self._of_configuration.get((key_of(trial.knobs), fields))) is not None:
            return own
        others = self._of_input.get(fields) or [0.0]
        return others[0 if is_hopeful else len(others) * 9 // 10]
