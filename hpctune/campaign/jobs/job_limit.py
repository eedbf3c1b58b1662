"""The end of the Slurm job that a campaign runs in, and going on in the next."""

import bisect
import logging
import math
import signal
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from hpctune.exploration.orders import Order
from hpctune.knowledge.records import Observation
from hpctune.signals import WARNINGS, noting_signals
from hpctune.slurm.allocation import current_job
from hpctune.slurm.backend import JobFacts, Unanswered, with_retries
from hpctune.slurm.client import backend
from hpctune.spec.values import Input, Key, key_of

WARNING_OPTION = "--signal=B:USR1@10"
MARGIN_SECONDS = 10.0  # to end trials, publish and requeue
# Slurm looks at time limits twice a minute, so its warning comes up to that much too early.
_EARLY_WARNING_SECONDS = 45.0
_REFRESH_SECONDS = 60.0  # a limit can be raised, and pre-emption lowers it
# How long to wait for a slow controller: while trials run, before publishing, and after that.
_BRIEF_SECONDS, _EXPLAINING_SECONDS, _REQUEUING_SECONDS = 2.0, 25.0, 120.0
_log = logging.getLogger(__name__)


class JobLimit:
    """Outside a job there is no limit. A thread asks Slurm, so that the loop need not wait."""

    def __init__(self) -> None:
        self._job = current_job()
        self._facts: JobFacts | None = None
        self._asked = -math.inf
        self._asking: threading.Thread | None = None
        self._was_warned = False
        self._warnings_seen = 0

    @property
    def seconds_left(self) -> float:
        """For trials."""
        if time.monotonic() - self._asked > _REFRESH_SECONDS:
            self._refresh(0 if self._asking else _BRIEF_SECONDS)
        # A shell may keep the variables of a job that is over.
        end = self._facts and self._facts.state != "COMPLETED" and self._facts.end_time
        return end - time.time() - MARGIN_SECONDS if end else math.inf

    def must_stop(self, signals: list[int]) -> bool:
        """A warning of an end that is known and near is dropped: running trials may yet finish."""
        if len(signals) > self._warnings_seen and set(signals) <= set(WARNINGS):
            self._refresh(_BRIEF_SECONDS)
            if self.seconds_left + MARGIN_SECONDS < _EARLY_WARNING_SECONDS:
                self._was_warned = True
                signals[:] = [number for number in signals if number not in WARNINGS]
            self._warnings_seen = len(signals)
        return bool(signals)

    def explains(self, signals: Sequence[int]) -> bool:
        """Whether an interruption came from Slurm wanting its nodes back, and not from a user."""
        if not self._is_warned(signals):
            seconds = _BRIEF_SECONDS if signal.SIGINT in signals else _EXPLAINING_SECONDS
            deadline = time.monotonic() + seconds
            if self._asking:  # its answer may be from before the interruption
                self._asking.join(seconds)
            self._refresh(deadline - time.monotonic())
        # Again, since the warning may have reached another node first.
        return self._is_warned(signals) or bool(
            self._facts and (self._facts.is_preempted or self.seconds_left <= 0)
        )

    def requeue(self) -> bool:
        if not (job := self._job):
            return False
        # The time limit may pass meanwhile, and its SIGTERM must not end the attempt.
        with noting_signals() as signals:
            try:
                return with_retries(
                    lambda: signal.SIGINT not in signals and _requeue(job.id), _REQUEUING_SECONDS
                )
            except Unanswered as error:
                _log.warning("cannot requeue: %s", error)
                return False

    def _is_warned(self, signals: Sequence[int]) -> bool:
        return bool(self._job) and (self._was_warned or any(n in WARNINGS for n in signals))

    def _refresh(self, seconds: float) -> None:
        """Waits this long for the answer. A later one still counts."""
        self._asked = time.monotonic()
        if self._job:
            if not (self._asking and self._asking.is_alive()):
                self._asking = threading.Thread(target=self._ask, args=[self._job.id], daemon=True)
                self._asking.start()
            self._asking.join(seconds)

    def _ask(self, job_id: str) -> None:
        with suppress(Unanswered):
            self._facts = with_retries(lambda: backend().job(job_id), _REFRESH_SECONDS)


def _requeue(job_id: str) -> bool:
    facts = backend().job(job_id)
    # Requeuing a job that was cancelled would bring it back.
    if not (facts and facts.state in ("RUNNING", "TIMEOUT") and facts.is_requeueable):
        return False
    _log.info("requeuing job %s, which will resume the campaign", job_id)
    backend().requeue(job_id)
    return True


class Durations:
    """How long a trial is likely to keep its nodes."""

    def __init__(self, earlier: Sequence[Observation]) -> None:
        self._of_configuration: dict[tuple[Key, Key], float] = {}
        self._of_input: dict[Key, list[float]] = {}
        for observation in earlier:
            if observation.elapsed:
                self.note(observation, observation.elapsed - observation.surplus)

    def note(self, observation: Observation, seconds: float) -> None:
        fields = key_of(observation.input)
        key = (key_of(observation.knobs), fields)
        self._of_configuration[key] = max(seconds, self._of_configuration.get(key, 0))
        bisect.insort(self._of_input.setdefault(fields, []), seconds)

    def expected(self, order: Order, is_hopeful: bool) -> float:
        """Its own longest run, if it has had one."""
        own = self._of_configuration.get((key_of(order.knobs), key_of(order.input)))
        return self.of_new_trial(order.input, is_hopeful) if own is None else own

    def of_new_trial(self, fields: Input, is_hopeful: bool) -> float:
        """What nine in ten trials of this input took. Hopefully, what the quickest did."""
        others = self._of_input.get(key_of(fields)) or [0.0]
        return others[0 if is_hopeful else len(others) * 9 // 10]
