"""Jobs that hpctune has submitted, as Slurm's queue has them."""

import re
from collections.abc import Collection
from typing import NamedTuple

from hpctune.slurm.backend import Unanswered, with_retries
from hpctune.slurm.commands import ask

_RETRY_SECONDS = 30
_OVER = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
}


class QueuedJob(NamedTuple):
    id: str
    state: str  # as squeue spells it
    nodes: int
    reason: str  # why it is pending

    @property
    def is_pending(self) -> bool:
        return self.state == "PENDING"

    @property
    def can_never_start(self) -> bool:
        """Without the flag DenyOnLimit, Slurm accepts a job that is past the limits for one job."""
        return self.is_pending and bool(re.search(r"Max\w+PerJob|^QOSMin", self.reason))


def queued_jobs(ids: Collection[str], retry_seconds: float = _RETRY_SECONDS) -> list[QueuedJob]:
    """Those that have not ended. Raises Unanswered."""
    if not ids:
        return []
    options = ("--all", "--noheader", f"--jobs={','.join(ids)}", "--format=%F|%T|%D|%r")
    try:
        listed = with_retries(lambda: ask("squeue", *options), retry_seconds)
    except Unanswered as error:
        if "Invalid job id" in str(error):  # as it answers for a single job that it has forgotten
            return []
        raise
    rows = (line.split("|", 3) for line in listed.splitlines())
    jobs = {id: QueuedJob(id, state, int(nodes), why) for id, state, nodes, why in rows}
    return [jobs[id] for id in ids if id in jobs and jobs[id].state not in _OVER]


def cancel(ids: Collection[str]) -> None:
    """Raises Unanswered."""
    if ids:
        with_retries(lambda: ask("scancel", "--quiet", *ids), _RETRY_SECONDS)
