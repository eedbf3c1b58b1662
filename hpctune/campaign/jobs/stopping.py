"""Stops the jobs of a knowledge base, and keeps other campaigns out while trials run as jobs."""

import shlex
from contextlib import suppress
from pathlib import Path

from hpctune.campaign.jobs.job_list import STOPPED, JobList, editing_job_list, read_job_list
from hpctune.knowledge.history import load_history
from hpctune.knowledge.storage.store import Busy
from hpctune.slurm.backend import Unanswered
from hpctune.slurm.queue import cancel, queued_jobs


def stop_jobs(kb: Path) -> list[str]:
    """Returns those that it has cancelled. What they have measured stays."""
    if read_job_list(kb) == JobList():
        load_history(kb)  # "no job" would be false comfort for a misspelt name or a campaign file
        return []
    with editing_job_list(kb) as jobs:
        if jobs.queue and not jobs.queue.ending:
            jobs.queue.end(STOPPED)
        # The last first, so that no job starts because the one before it has ended.
        ids = [job.id for job in queued_jobs([*reversed(jobs.campaign_jobs), *jobs.trial_jobs])]
        cancel(ids)
    return ids


def stop_command(kb: Path) -> str:
    return f"`hpctune campaign stop {shlex.quote(str(kb))}`"


def active_trial_jobs(jobs: JobList) -> list[str]:
    """Raises Unanswered."""
    is_over = not jobs.queue or jobs.queue.ending
    return [] if is_over else [job.id for job in queued_jobs(jobs.trial_jobs)]


def refuse_beside_trial_jobs(kb: Path) -> None:
    with suppress(Unanswered):
        if ids := active_trial_jobs(read_job_list(kb)):
            raise Busy(
                f"trials for {kb} are running as jobs ({', '.join(ids)}). Wait for them, or end "
                f"them with {stop_command(kb)}"
            )
