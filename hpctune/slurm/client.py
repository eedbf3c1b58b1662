"""Picks the way to talk to Slurm, and tells whether a job is over."""

import re
from contextlib import suppress
from functools import cache
from importlib import metadata

from hpctune.slurm.allocation import Job, current_job
from hpctune.slurm.backend import Backend, Unanswered
from hpctune.slurm.commands import Commands, configuration
from hpctune.slurm.library import Library

_ENDED_STATES = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
    *("PENDING", "REQUEUED", "REQUEUE_HOLD"),  # a job that once ran has been requeued
}


@cache
def backend() -> Backend:
    """pyslurm is not even imported unless it matches: Slurm's library exits on any trouble."""
    with suppress(Unanswered, ImportError):
        if release_of(metadata.version("pyslurm")) == release_of(configuration()["SLURM_VERSION"]):
            return Library()
    return Commands()


def release_of(version: str) -> str:
    """Such as 22.05. Plugins and pyslurm fit one release only."""
    year, month = re.findall(r"\d+", version)[:2]
    return f"{int(year)}.{int(month):02}"


def has_ended(job: Job) -> bool:
    """True only if Slurm says so; an unreachable controller proves nothing."""
    ours = current_job()
    if ours and ours.id == job.id and ours.restarts > job.restarts:
        return True
    try:
        facts = backend().job(job.id)
        if not facts or facts.state in _ENDED_STATES:
            return True
        return job.step is not None and job.step not in backend().steps(job.id)
    except Unanswered:
        return False
