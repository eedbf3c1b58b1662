"""Follows one run of a command by its progress lines, and says when it has run long enough."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hpctune.execution.output import Missing, TrialOutput
from hpctune.execution.processes.commands import Watch
from hpctune.execution.progress.patience import Patience
from hpctune.execution.progress.shared_metrics import SharedMetrics
from hpctune.execution.progress.side_effects import RunAgain, SideEffects
from hpctune.execution.progress.tails import Lines, Tail
from hpctune.execution.progress.unbuffering import unbuffered
from hpctune.execution.progress.work import BadProgress, WorkCounter
from hpctune.execution.task_metrics import Launch
from hpctune.learning.progress.pace import Buffering, Pace, Printing, Reading, Verdict
from hpctune.learning.progress.watch import RateWatch
from hpctune.spec.trial.metrics import Unreadable
from hpctune.spec.trial.recipe import Recipe
from hpctune.spec.values import Value

METRIC_PATIENCE = 10.0  # seconds, once the rate is known
_RETRY_SECONDS = 0.25
_POLLS, _LEAST_PAUSE, _LONGEST_PAUSE = 200, 0.025, 0.1  # in the time since the first line; seconds
_SHOWN_LINES = 12
_GLANCE_SECONDS, _LEAST_ALLOWANCE = 0.2, 5.0
# Open MPI's launcher would sleep for a second between its SIGTERM and its SIGKILL.
_QUICK_END = {f"{prefix}_MCA_odls_base_sigkill_timeout": "0" for prefix in ("OMPI", "PRTE")}


@dataclass(frozen=True)
class Terms:
    """How one attempt at a trial is watched."""

    pace: Pace | None = None
    may_end: bool = True  # a user's real run is never ended
    is_whole: bool = False  # its rate is that of all its work, and not of the study's stretch
    buffering: Buffering = "terminal"  # unless the pace tells
    spent: float = 0.0  # seconds, by an earlier attempt
    allowance: float = math.inf
    share: float = 0.0  # of the whole run, if all trials together may take no more


class RunTooShort(Exception):
    """The first lines of a study show that its share of the run is not enough for trials."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds  # of the whole run, roughly


class ProgressWatcher:
    """Made just before the command starts. What it has found stays in its attributes."""

    def __init__(
        self,
        recipe: Recipe,
        output: TrialOutput,
        values: Mapping[str, Value],
        launch: Launch | None,
        terms: Terms,
    ) -> None:
        assert recipe.progress
        self.recipe, self._progress, self._output = recipe, recipe.progress, output
        self.pace, self._may_end = pace, may_end = terms.pace, terms.may_end
        self.printing = pace.stretch.printing if pace else None
        self._buffering = (self.printing or terms).buffering
        if self._buffering == "terminal" and (self._progress.file or not may_end):
            self._buffering = "lines"
        # Nothing but a terminal makes a static program write its lines at once.
        self._has_terminal = self._buffering == "terminal"
        self._side_effects = SideEffects(self._buffering) if may_end and not self.printing else None
        before_end = launch.record_tasks if launch else None
        self.watch = Watch(self._poll, self._has_terminal, before_end, terms.spent)
        has_ranks = bool(recipe.invocations.launchers or (launch and launch.size.tasks != 1))
        self.total = self._progress.total_for(values)
        self.counter = WorkCounter(self._progress, self.total, has_ranks)
        self._is_whole = terms.is_whole
        self._rates = RateWatch(
            self.total, None if terms.is_whole else pace, may_end, terms.allowance
        )
        self._share = terms.share if self.total and not pace else 0.0
        self._abandoned: RunTooShort | RunAgain | None = None
        self._shared = SharedMetrics(recipe, output, self.counter)
        self._tails = [Tail(source) for source in output.sources(self._progress)]
        self._other_tails = [Tail(stream) for stream in output.streams if self._progress.file]
        self._seen: deque[bytes] = deque(maxlen=_SHOWN_LINES)
        self.patience = Patience(self._progress, self._tails[0], self.counter, pace)
        self._began = self._settled_at = self._tried_at = math.inf

        self.verdict: Verdict = "go on"
        self.reading: Reading | None = None
        self.metrics: dict[str, float] | None = None
        self.problem: BadProgress | Unreadable | None = None

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        env = {**_QUICK_END, **env} if self._may_end else dict(env)
        if self._buffering == "own":
            return env
        patterns = [self._progress, *self.recipe.metrics.values(), self.recipe.expect]
        sources = [source for each in patterns if each for source in self._output.sources(each)]
        files = [source for source in dict.fromkeys(sources) if isinstance(source, Path)]
        is_output_read = not all(isinstance(source, Path) for source in sources)
        return unbuffered(env, files, is_output_read, self._has_terminal, not self._may_end)

    def _poll(self, now: float) -> float | None:
        """The seconds until it wants to look again, or None if it has seen enough."""
        if self.problem or self.metrics is not None:
            return None
        try:
            self._read(now)
            if self.verdict == "go on" and not self._is_whole:
                self._judge(now)
            if self.verdict == "behind" or self._abandoned:
                return None
            if self.verdict != "go on" and self._has_metrics(now):
                return None
        except (BadProgress, Unreadable) as problem:
            self.problem = problem
            return None
        pause = max((now - self._began) / _POLLS, _LEAST_PAUSE)
        return min(pause, _LONGEST_PAUSE) if self._may_end else pause

    def _judge(self, now: float) -> None:
        if self.counter.work is not None:
            self._glance(now)
        self.verdict = self._rates.verdict(now)
        if self.verdict != "go on":
            self.reading, self._settled_at = self._rates.result(), now
        elif self._may_end and self.patience.is_behind(now):
            self.verdict = "behind"

    def finish(self, now: float, has_ended: bool) -> None:
        """`has_ended` if the program ended by itself. Else its last words are not read."""
        if not self._abandoned and (self.problem or self.metrics is not None):
            return
        try:
            if has_ended:
                self._read(now)
            if self._abandoned:
                raise self._abandoned
            if self.verdict == "go on" or (has_ended and self._may_end):
                self.reading = self._rates.result(has_ended)
            if self.counter.work is None:
                if has_ended:
                    raise BadProgress(f"{self.patience.no_match()} until the command ended")
            elif has_ended:
                self._check_work_done(self.counter.work)
                self._read_metrics_of_whole_run(self.counter.work)
            elif self.reading and self.verdict != "behind":
                self._has_metrics(self._settled_at)
        except (BadProgress, Unreadable) as problem:
            self.problem = problem

    def _check_work_done(self, work: float) -> None:
        """A configuration that gives up early must not win by the rate of its first lines."""
        if not self.pace or self.pace.stretch.is_whole or self._is_whole:
            return
        if work - self.counter.first_work < self.pace.stretch.end * (1 - 1e-9):
            raise Unreadable(
                f"the command ended by itself at the work {work:g}, before it had done the stretch "
                "over which trials are compared"
            )

    def seen(self) -> str:
        """The last lines, for an error."""
        lines = b"".join(self._seen).decode(errors="replace").splitlines()
        return "\n".join([line[:200] for line in lines if line.strip()][-_SHOWN_LINES:])

    def _glance(self, now: float) -> None:
        """Projects the run roughly, once, to see how much its trials may take."""
        is_due = self._share and now >= self._began + _GLANCE_SECONDS
        if is_due and (reading := self._rates.result()) and reading.time:
            allowance, self._share = self._share * reading.time, 0.0
            self._rates.fit_into(allowance)
            if allowance < _LEAST_ALLOWANCE:
                self._abandoned = RunTooShort(reading.time)

    def _read(self, now: float) -> None:
        arrived = [(tail, lines) for tail in self._tails for lines in tail.read(now)]
        if self._side_effects:
            texts, has_started = [lines.text for _, lines in arrived], self.counter.work is not None
            if again := self._side_effects.check(now, texts, has_started):
                self._abandoned = again
                return
        for tail, lines in arrived:
            self._seen.append(_end_of(lines))
            if self.counter.count(tail, lines):
                self._advance(lines.seconds)
            else:
                self.patience.note(lines)
        for tail in self._other_tails if self.counter.work is None else ():
            for lines in tail.read(now):
                self.patience.note(lines)

    def _advance(self, seconds: float) -> None:
        work = self.counter.work or 0.0
        if self._began > seconds and self.counter.first_work < work:
            self._rates.see(seconds, self.counter.first_work)
        self._began = min(self._began, seconds)
        self._rates.see(seconds, work)
        if not self.printing:
            self._shared.note_sizes(work)

    def _has_metrics(self, now: float) -> bool:
        """The first trial waits a while for them, and later ones run to the work where it did."""
        work = self.counter.work or 0.0
        if self.printing:
            if self.recipe.metrics and work < self.printing.metrics_at:
                self._settled_at = now
                return False
            candidates = [self.printing.metrics_at]
        else:
            candidates = [self.reading.compared_until, work] if self.reading else [work]
        if 0 < now - self._tried_at < _RETRY_SECONDS:
            return False
        self._tried_at = now
        for at in candidates:
            try:
                self._output.check_expected()
                self._read_metrics(at)
                return True
            except Missing as missing:
                is_late = now > self._settled_at + METRIC_PATIENCE
                if is_late and self._may_end and at == candidates[-1]:
                    raise BadProgress(
                        f"{missing} up to the work {at:g}. [progress] ends each trial early, so "
                        "metrics and `expect` can use only what the program prints as it goes, "
                        "and nothing that it prints at its end"
                    ) from None
        return False

    def _read_metrics(self, work: float) -> None:
        if not self.printing and (place := self.counter.place_of(work)):
            work = place.work
        known = self.printing.matches if self.printing else None
        self.metrics, matches = self._shared.read(work, known)
        self.printing = self.printing or Printing(
            metrics_at=work, matches=matches, buffering=self._buffering
        )

    def _read_metrics_of_whole_run(self, work: float) -> None:
        self._output.check_expected()
        are_all_whole = self.pace and self.pace.stretch.is_whole
        if self.printing and self.printing.metrics_at < work and not are_all_whole:
            try:
                return self._read_metrics(self.printing.metrics_at)
            except Missing:
                pass
        self.metrics = self._output.read()
        self.printing = self.printing or Printing(metrics_at=work, buffering=self._buffering)


def _end_of(lines: Lines) -> bytes:
    return lines.text[lines.text.rfind(b"\n", 0, max(len(lines.text) - 2048, 0)) + 1 :]
