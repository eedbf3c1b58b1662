"""What is known for one job, and the trials that it adds to that."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from hpctune.errors import HpctuneError
from hpctune.execution.confinement.mechanisms import why_unconfined
from hpctune.guard.channel import state
from hpctune.knowledge.records import Observation
from hpctune.knowledge.selection.gain import Winner
from hpctune.knowledge.storage.paths import kb_path
from hpctune.knowledge.storage.store import publish
from hpctune.lease import Lease
from hpctune.self_tuning import progress_line, wording
from hpctune.self_tuning.campaign_file import longest_run
from hpctune.self_tuning.options import NoTrials, Options
from hpctune.self_tuning.spend import LEAST_TRIALS, Ledger, seconds_spent
from hpctune.self_tuning.studies.identity import default_kb
from hpctune.self_tuning.studies.knowledge import Knowledge
from hpctune.self_tuning.studies.study import TOTAL, Study, is_generous, projected
from hpctune.self_tuning.studies.verdict import Verdict, memory_constraint
from hpctune.self_tuning.workload import Workload
from hpctune.slurm.warning_signal import earliest_warning
from hpctune.spec.values import is_number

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
        self._most_means = self._spend.allowed(time_left, None, workload.plan.own_limit)
        self._ledger = Ledger(self._spend, time_left)
        self._progress_file = self.knowledge.progress_file(workload.fields)
        self._finding: progress_line.Finding | None = None
        self._has_searched = self.has_run_trials = False
        self.node_seconds = 0.0  # that the records of this job's trials account for
        self._read()

    def winner(self) -> tuple[Study, Winner] | None:
        """The confirmed one of the most alike input."""
        return next(((v.study, v.winner) for v in self.verdicts() if v.winner), None)

    def verdicts(self) -> Iterator[Verdict]:
        work, limit = self.workload, self.workload.command.job.memory
        longest = longest_run(self._time_left, work.plan.own_limit)
        for study in (study for study in self.studies if study.points):
            size, total = study.size_factor(work.fields), study.input.get(TOTAL)
            length = size * work.own_total / total if work.own_total and is_number(total) else None
            yield Verdict(
                study, memory_constraint(limit or 0, longest, length, size), work.plan.allows
            )

    def projected(self, trials: Sequence[Observation] = ()) -> float | None:
        """The untuned run's seconds, from these trials or else from a like job's."""
        total, finding = self.workload.own_total, self._finding
        own = [o for o in trials if o.knobs == self.workload.plan.baseline and o.status == "ok"]
        # Without a total, only the time limit hints that this job is longer than a like one was.
        means = self._most_means
        known = [s.projected(total) for s in self.studies if total or not s.is_outspent(means)]
        if finding and finding.run_seconds and finding.total and total:
            known.append(finding.run_seconds * total / finding.total)
        elif finding and not is_generous(means, finding.means):
            known.append(finding.run_seconds)
        return projected(own, total) or next(filter(None, known), None)

    def explore(self) -> None:
        """Runs trials, or waits for a like job's, unless enough is known. Raises NoTrials."""
        if not self._most_trials():
            return
        if state.guard:
            state.guard.go_live(self._allowed() + _HANG_SECONDS)
            if self.workload.plan.own_limit:  # which must be shortened whatever happens
                state.guard.ask_again()
        self.knowledge.require_writable()
        lease = self.knowledge.lease(self.workload.fields)
        try:
            self._await(lease)
            self._refresh()  # its last holder may have finished just now
            if not self._most_trials():
                return
            with self.knowledge.scratch() as scratch:
                self.find_progress(scratch)
                if most := self._most_trials():
                    self._run_trials(lease, most)
        finally:
            lease.release()
            self._ledger.note(seconds_spent())

    def find_progress(self, scratch: Path) -> None:
        """Unless the recipe, the user or a like job has named the line. Raises NoTrials."""
        if self._given.progress or (self.workload.progress and self.studies):
            return
        if why := why_unconfined():
            raise NoTrials(f"they could change your files, since {why}")
        seconds = _SEARCH_SHARE * self._seconds_left()
        finding = progress_line.search(self.workload.command, seconds, scratch)
        self._has_searched = True
        self._remember(finding)
        if not finding.regex:
            raise NoTrials(f"{finding.line}; --progress can name a progress line")
        self._read()
        where = f" in {finding.file}" * bool(finding.file)
        _log.info("the progress line is '%s'%s, as in '%s'", finding.regex, where, finding.line)

    def _remember(self, finding: progress_line.Finding) -> None:
        self._finding = replace(finding, means=self._most_means)
        progress_line.remember(self._progress_file, self._finding)

    def _await(self, lease: Lease) -> None:
        if holder := lease.acquire():
            _log.info("waiting for the trials of a like job: %s", holder)
        while holder:
            if (left := self._seconds_left()) <= 0:
                raise NoTrials("waiting for that job has taken all that this one may spend")
            time.sleep(min(max(seconds_spent() / 50, 0.2), 1, left))
            self._refresh()
            holder = lease.acquire()

    def _run_trials(self, lease: Lease, most: float) -> None:
        from hpctune.execution.progress.watcher import RunTooShort
        from hpctune.self_tuning.trials import Limits, run_trials

        work, study = self.workload, self.own_study()
        campaign = work.campaign(study.input if study else work.fields)
        limits = Limits(self._allowed, most)
        store = self.knowledge.store(lease, lambda: self._means(limits.trials))
        earlier = len(store.history.spending())
        try:
            revision = self.knowledge.revision(campaign, work.regex)
            is_own = campaign.inputs[0].get(TOTAL) == work.own_total
            run_trials(campaign, revision, store, limits, (self._spend.share or 0) * is_own)
        except RunTooShort as run:
            finding = self._finding or progress_line.Finding()
            self._remember(replace(finding, run_seconds=run.seconds, total=work.total))
            raise NoTrials(self._shortage()) from None
        except HpctuneError:
            if not (limits.trials and limits.trials[-1].has_failed):
                raise
            raise HpctuneError(
                wording.failure_text(limits.trials[-1], work.plan.baseline)
            ) from None
        finally:
            self.node_seconds = sum(
                each.node_seconds for each in store.history.spending()[earlier:]
            )
            publish(self.knowledge.kb)
        self._refresh()
        if limits.neighbour:
            raise HpctuneError(f"{limits.neighbour} has started beside the trials")
        if not (limits.trials or (study and study.trials)):
            raise HpctuneError(f"the first trial had no result in time, since {self._shortage()}")
        if limits.trials:
            self.has_run_trials = True
            tried = wording.tried_text(limits.trials, work.plan.baseline, seconds_spent())
            _log.info("%s", tried + f"; {self._shortage()}" * (len(limits.trials) == 1 < most))

    def _shortage(self) -> str:
        seconds, allowed = self.projected(), self._allowed()
        text = f"only {wording.duration(allowed)} can be spared (--spend {self._spend.text}"
        text += f", a run of about {wording.duration(seconds)}" if seconds else ""
        if self._until_warning < self._time_left:
            text += f", {wording.duration(self._until_warning)} until Slurm may send the --signal"
        elif math.isfinite(self._time_left):
            text += f", {wording.duration(self._time_left)} until the time limit"
        return text + ", earlier lines' trials" * (allowed == self._ledger.seconds_left) + ")"

    def _most_trials(self) -> float:
        """Raises NoTrials if they are wanted, but cannot run."""
        means, has_winner, finding = self._means(), bool(self.winner()), self._finding
        if finding and not self.workload.progress and not is_generous(means, finding.means):
            raise NoTrials("a like job found no progress line; --progress can name one")
        most = min((s.most_trials(means, has_winner) for s in self.studies), default=math.inf)
        study = self.own_study()
        is_useful = most > 0 and most + (len(study.trials) if study else 0) >= LEAST_TRIALS
        least = _LEAST_SECONDS if self._spend.seconds is not None else _LEAST_SHARED_SECONDS
        is_hopeless = not any(len(s.trials) > 1 for s in self.studies)
        if is_useful and self._seconds_left() < least:
            raise NoTrials(self._shortage())
        if not is_useful and is_hopeless:
            raise NoTrials("like jobs got no result from theirs")
        return most if is_useful else 0

    def _means(self, trials: Sequence[Observation] = ()) -> float:
        """What `_allowed` is before a whole run or an earlier line has lowered it."""
        seconds = self.projected(trials) if self.workload.own_total else None
        return self._spend.allowed(self._time_left, seconds, self.workload.plan.own_limit)

    def own_study(self) -> Study | None:
        """That to which this job's trials add. Only the total work may differ."""
        own = self.workload.fields | {TOTAL: 0}
        return next((study for study in self.studies if study.input | {TOTAL: 0} == own), None)

    def _allowed(self, trials: Sequence[Observation] = ()) -> float:
        """Only the program can act on Slurm's warning, so that is a time limit too."""
        run = (self.projected(trials), self.workload.plan.own_limit)
        limits = (self._time_left, self._until_warning)
        return min(self._ledger.seconds_left, *(self._spend.allowed(s, *run) for s in limits))

    @cached_property
    def _until_warning(self) -> float:
        has_limit = math.isfinite(self._time_left)
        return max(self._time_left - earliest_warning(), 0) if has_limit else math.inf

    def _seconds_left(self) -> float:
        return max(self._allowed() - _ENDING_SECONDS - seconds_spent(), 0)

    def _refresh(self) -> None:
        self.knowledge.refresh()
        self._read()

    def _read(self) -> None:
        if not self._has_searched:
            self._finding = progress_line.recall(self._progress_file)
        if self._finding and self._finding.regex and not self._given.progress:
            self.workload = self._given.with_progress(self._finding, self._has_searched)
        self.studies = self.knowledge.studies(self.workload.regex, self.workload.fields)
