"""Keeps Slurm's queue in step with the trials that wait: submits, cancels and notices losses."""

import logging
import time
from collections import Counter
from contextlib import suppress

from msgspec.structs import replace

from hpctune.campaign.jobs.job_list import JobSize, PlannedTrial, TrialJob, TrialQueue
from hpctune.campaign.trial_jobs.durations import job_seconds
from hpctune.campaign.trial_jobs.submission import Submission
from hpctune.folder_access import make_folder
from hpctune.slurm.backend import Unanswered
from hpctune.slurm.queue import cancel, queued_jobs
from hpctune.slurm.sbatch_options import value_of
from hpctune.slurm.steps import untuned_environment
from hpctune.slurm.submission import Refused, submit_quietly

MOST_LOSSES = 3  # of one trial, which is then taken for the cause
_MOST_FRUITLESS = 8
_STANDBY_SECONDS = 300
_RETRY_PAUSES = (0.5, 2.0)
_log = logging.getLogger(__name__)


class Scheduler:
    """For one turn. `own` is the id of the job whose turn it is."""

    def __init__(self, submission: Submission, queue: TrialQueue, own: str | None) -> None:
        self._submission, self._queue, self._own = submission, queue, own
        self.awaits_room = False  # Slurm accepts no job for now, and none is left to try again

    def note_losses(self) -> list[PlannedTrial]:
        """Other jobs' trials wait again if their job is gone. Returns those lost too often."""
        others = [job for job in self._queue.jobs if job.id != self._own]
        with suppress(Unanswered):
            alive = {job.id for job in queued_jobs([job.id for job in others], retry_seconds=0)}
            return [t for job in others if job.id not in alive and (t := self.note_loss(job))]
        return []

    def note_loss(self, job: TrialJob) -> PlannedTrial | None:
        """Returns its trial if that was lost too often."""
        _log.warning("job %s was lost%s", job.id, "; its trial waits again" * bool(job.trial))
        if trial := job.trial:
            trial.losses += 1
            job.trial = trial if trial.losses < MOST_LOSSES else None
        self.remove(job, is_fruitless=True)
        return trial if trial and trial.losses >= MOST_LOSSES else None

    def remove(self, job: TrialJob, is_fruitless: bool) -> None:
        """The trial that it was running waits again."""
        queue, nodes = self._queue, job.size.nodes
        queue.jobs.remove(job)
        queue.fruitless += is_fruitless
        if job.trial and not queue.ending:
            queue.waiting.insert(0, job.trial)
        held = min(max(time.time() - job.started, 0), job.seconds) if job.started else 0.0
        queue.held_seconds[nodes] = queue.held_seconds.get(nodes, 0) + held

    def balance(self) -> bool:
        """Says whether the limit on nodes was lowered, so that the trials must be planned again."""
        queue = self._queue
        if queue.fruitless >= _MOST_FRUITLESS + self._submission.max_jobs and not queue.ending:
            logs = self._submission.logs
            reason = f"{queue.fruitless} jobs in a row ended without a result; see {logs}"
            queue.end(reason, has_failed=True)
        self._cancel_surplus()
        refusals = self._submit_jobs()
        for pause in _RETRY_PAUSES:
            if refusals and not queue.jobs:
                time.sleep(pause)
                refusals = self._submit_jobs()
        if refusals and not queue.jobs:
            return self._accept(*min(refusals.items(), key=lambda item: item[0].nodes))
        for size, refusal in refusals.items():
            _log.info("Slurm refused a job of %d node(s): %s", size.nodes, refusal)
        if len(queue.jobs) != 1 or queue.ending:
            self._cancel_standby()
        elif not queue.standby:
            self._submit_standby()
        return False

    def _accept(self, size: JobSize, refusal: Refused) -> bool:
        queue = self._queue
        reason = f"Slurm refused a job of {size.nodes} node(s): {refusal}"
        if refusal.is_transient and self._own:
            self.awaits_room, queue.refusal = True, reason
        elif size.nodes > min(queue.held_seconds, default=size.nodes):
            _log.warning("%s. Only smaller trials will run", reason)
            queue.limits, queue.refusal = replace(queue.limits, max_nodes=size.nodes - 1), reason
            queue.waiting = [each for each in queue.waiting if each.size.nodes < size.nodes]
            return True
        else:
            queue.end(reason, has_failed=True)
        return False

    def _cancel_surplus(self) -> None:
        """Running jobs may have taken the trials that a queued job was meant for."""
        wanted, surplus = Counter(each.size for each in self._queue.waiting), []
        for job in (job for job in self._queue.jobs if not job.started):
            wanted[job.size] -= 1
            surplus += [job] * (wanted[job.size] < 0)
        for job in surplus:
            self._queue.jobs.remove(job)
        _cancel([job.id for job in surplus])

    def _submit_jobs(self) -> dict[JobSize, Refused]:
        queue, submission, refusals = self._queue, self._submission, dict[JobSize, Refused]()
        while len(queue.jobs) < submission.max_jobs:
            unserved = Counter(each.size for each in queue.waiting if each.size not in refusals)
            unserved -= Counter(job.size for job in queue.jobs if not job.started)
            if not unserved:
                break
            size = min(unserved, key=lambda size: sum(job.size == size for job in queue.jobs))
            first = submission.source.first_seconds(queue)
            seconds = job_seconds(queue, size, submission.max_jobs, first)
            seconds = min(seconds, submission.source.most_seconds(queue, size))
            self._cancel_standby()  # which may hold the last place that the site allows
            # A job that is leaving has not ended yet, and counts among those that run.
            is_leaving = self._own and all(job.id != self._own for job in queue.jobs)
            is_last = len(queue.jobs) + 1 == submission.max_jobs
            try:
                job = self._submit(size, seconds, self._own if is_leaving and is_last else None)
            except Refused as refusal:
                refusals[size] = refusal
                if refusal.is_transient:
                    break
            else:
                queue.jobs.append(TrialJob(job, size, seconds))
        return refusals

    def _submit_standby(self) -> None:
        """Nobody else would notice the loss of the only job."""
        queue = self._queue
        seconds = min(_STANDBY_SECONDS, queue.limits.seconds or _STANDBY_SECONDS)
        with suppress(Refused):
            queue.standby = self._submit(JobSize(queue.limits.min_nodes), seconds, queue.jobs[0].id)

    def _cancel_standby(self) -> None:
        standby, self._queue.standby = self._queue.standby, None
        _cancel([standby] if standby else [])

    def _submit(self, size: JobSize, seconds: float, after: str | None) -> str:
        submission = self._submission
        make_folder(submission.logs)
        options = submission.sbatch_options(size, seconds, self._queue)
        users = None if self._own else value_of(submission.options, "--dependency")
        dependency = f"afterany:{after}" if after else users
        options += [f"--dependency={dependency}"] * bool(dependency)
        job = submit_quietly(submission.command, options, untuned_environment())
        if "," not in (value_of(options, "--partition") or ""):  # or another may yet take it
            _refuse_past_limits(job)
        return job


def _refuse_past_limits(job: str) -> None:
    listed = []
    with suppress(Unanswered):
        listed = queued_jobs([job], retry_seconds=0)
    if listed and listed[0].can_never_start:
        _cancel([job])
        raise Refused(listed[0].reason)


def _cancel(ids: list[str]) -> None:
    with suppress(Unanswered):  # a job that is no longer listed ends as soon as it starts
        cancel(ids)
