"""What is known for one job, and the trials that it adds to that."""

import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from hpctune.errors import HpctuneError
from hpctune.execution.confinement.mechanisms import why_unconfined
from hpctune.guard.channel import state
from hpctune.knowledge.records import Observation
from hpctune.knowledge.selection.gain import Winner
from hpctune.knowledge.storage.paths import kb_path
from hpctune.lease import Lease
from hpctune.tune import progress_line, wording
from hpctune.tune.campaign_file import longest_run
from hpctune.tune.options import NoTrials, Options
from hpctune.tune.spend import LEAST_TRIALS, seconds_spent
from hpctune.tune.studies.identity import default_kb
from hpctune.tune.studies.knowledge import Knowledge
from hpctune.tune.studies.store import publish
from hpctune.tune.studies.study import GENEROUS_FACTOR, TOTAL, Study, projected
from hpctune.tune.studies.verdict import confirmed_winner, memory_constraint
from hpctune.tune.workload import Workload

_LEAST_SECONDS = 1.0
_LEAST_SHARED_SECONDS = 10.0  # a share, unlike a duration, is spent only where it may repay itself
_SEARCH_SHARE = 0.5  # of the seconds, for finding a progress line
_ENDING_SECONDS = 0.6
_HANG_SECONDS = 30.0  # beyond what may be spent
_log = logging.getLogger(__name__)


class Exploration:
    def __init__(self, workload: Workload, options: Options, time_left: float) -> None:
        """`time_left` is the job's when this process began."""
        self.workload = self._given = workload
        self._spend, self._time_left = options.amount, time_left
        kb = kb_path(options.kb or default_kb(workload.name), workload.name)
        self.knowledge = Knowledge(kb, workload.command, workload.plan.identity)
        self._finding: progress_line.Finding | None = None
        self._has_searched = self.has_run_trials = False
        self._read()

    def winner(self) -> tuple[Study, Winner] | None:
        """The confirmed one of the most alike input."""
        work, limit = self.workload, self.workload.command.job.memory
        longest = longest_run(self._time_left, work.plan.own_limit)
        seconds = min(longest, self.projected() or longest)
        for study in self.studies:
            memory = memory_constraint(limit or 0, seconds, study.size_factor(work.fields))
            if study.points and (
                winner := confirmed_winner(study.points, memory, work.plan.allows)
            ):
                return study, winner
        return None

    def projected(self, trials: Sequence[Observation] = ()) -> float | None:
        """The untuned run's seconds, from these trials or else from a like job's."""
        total = self.workload.own_total
        own = [o for o in trials if o.knobs == self.workload.plan.baseline and o.status == "ok"]
        known = (study.projected(total) for study in self.studies)
        return projected(own, total) or next(filter(None, known), None)

    def explore(self) -> None:
        """Runs trials, or waits for a like job's, unless enough is known. Raises NoTrials."""
        if not self._most_trials():
            return
        self._require_time()
        if state.guard:
            state.guard.go_live(self._allowed() + _HANG_SECONDS)
        lease, has_waited = self.knowledge.lease(self.workload.fields), False
        while holder := lease.acquire():
            if not has_waited:
                _log.info("waiting for the trials of a like job: %s", holder)
            has_waited = True
            if self._seconds_left() <= 0:
                raise NoTrials("the other job's have taken all that this one may spend")
            time.sleep(min(max(seconds_spent() / 50, 0.2), 1, self._seconds_left()))
            self._refresh()
        try:
            self._refresh()  # its last holder may have finished just now
            if self._most_trials():
                self._require_time()
                with self.knowledge.scratch() as scratch:
                    self.find_progress(scratch)
                    self._run_trials(lease, scratch)
        finally:
            lease.release()

    def find_progress(self, scratch: Path) -> None:
        """Unless the recipe, the user or a like job has named the line. Raises NoTrials."""
        if self._given.progress or (self.workload.progress and self.studies):
            return
        if why := why_unconfined():
            raise NoTrials(f"they could change your files, since {why}")
        seconds = _SEARCH_SHARE * self._seconds_left()
        finding = progress_line.search(self.workload.command, seconds, scratch)
        self._finding, self._has_searched = replace(finding, seconds=self._allowed()), True
        progress_line.remember(self.knowledge.progress_file, self._finding)
        if not finding.regex:
            raise NoTrials(f"{finding.line}; --progress can name a progress line")
        self._read()
        where = f" in {finding.file}" * bool(finding.file)
        _log.info(
            "following the progress line '%s'%s, as in '%s'", finding.regex, where, finding.line
        )

    def _run_trials(self, lease: Lease, scratch: Path) -> None:
        from hpctune.tune.trials import Limits, run_trials

        work, most = self.workload, self._most_trials()
        study = self._own_study()
        campaign = work.campaign(study.input if study else work.fields)
        limits = Limits(self._allowed, most, len(study.trials) if study else 0)
        store = self.knowledge.store(lease, scratch)
        try:
            run_trials(campaign, self.knowledge.revision(campaign, work.regex), store, limits)
        except HpctuneError:
            if not (limits.trials and limits.trials[-1].has_failed):
                raise
            failure = limits.trials[-1]
            which = wording.changes(failure.knobs, work.plan.baseline) or "the untuned line"
            raise HpctuneError(
                f"a trial of {which} failed: {wording.failure_text(failure)}"
            ) from None
        finally:
            publish(self.knowledge.kb)
        self.has_run_trials = True
        self._refresh()
        if limits.neighbour:
            raise HpctuneError(f"{limits.neighbour} has started beside the trials")
        tried = wording.tried_text(limits.trials, work.plan.baseline, seconds_spent())
        _log.info("%s", tried + self._why_short(limits.trials) * limits.is_too_short)

    def _why_short(self, trials: Sequence[Observation]) -> str:
        seconds, allowed = self.projected(trials), self._allowed(trials)
        run = f"the run is projected to take {wording.duration(seconds)}, so " if seconds else ""
        if allowed < self._spend.allowed(math.inf if self._spend.seconds else self._time_left) and (
            seconds and seconds + allowed >= 0.9 * self._time_left
        ):
            return f"; {run}more would endanger the time limit"
        return f"; {run * bool(self._spend.share)}--spend {self._spend.text} is too little for more"

    def _most_trials(self) -> float:
        allowed, has_winner, finding = self._allowed(), bool(self.winner()), self._finding
        if finding and not finding.regex and allowed <= GENEROUS_FACTOR * finding.seconds:
            raise NoTrials("a like job found no progress line; --progress can name one")
        most = min((s.most_trials(allowed, has_winner) for s in self.studies), default=math.inf)
        study = self._own_study()
        return most if most + (len(study.trials) if study else 0) >= LEAST_TRIALS else 0

    def _own_study(self) -> Study | None:
        """That to which this job's trials add. Only the total work may differ."""
        own = self.workload.fields | {TOTAL: 0}
        return next((study for study in self.studies if study.input | {TOTAL: 0} == own), None)

    def _require_time(self) -> None:
        least = _LEAST_SECONDS if self._spend.seconds is not None else _LEAST_SHARED_SECONDS
        if self._seconds_left() < least:
            allowed = wording.duration(self._allowed())
            raise NoTrials(f"this job can spare {allowed} with --spend {self._spend.text}")

    def _allowed(self, trials: Sequence[Observation] = ()) -> float:
        own_limit = self.workload.plan.own_limit
        return self._spend.allowed(self._time_left, self.projected(trials), own_limit)

    def _seconds_left(self) -> float:
        return max(self._allowed() - _ENDING_SECONDS - seconds_spent(), 0)

    def _refresh(self) -> None:
        self.knowledge.refresh()
        self._read()

    def _read(self) -> None:
        if not (self._given.progress or self._has_searched):
            self._finding = progress_line.recall(self.knowledge.progress_file)
        if self._finding and self._finding.regex:
            self.workload = self._given.with_progress(self._finding, self._has_searched)
        self.studies = self.knowledge.studies(self.workload.regex, self.workload.fields)
