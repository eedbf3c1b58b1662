"""The Slurm jobs that work for a knowledge base, in a file beside its journal.

It holds no command and no option: a job has those as its own arguments.
"""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from hpctune.errors import HpctuneError
from hpctune.exploration.orders import Order
from hpctune.folder_access import write_file
from hpctune.knowledge.storage.paths import journal_folder
from hpctune.lease import Lease
from hpctune.shared_storage import fresh, retrying
from hpctune.slurm.queue import QueuedJob, queued_jobs
from hpctune.spec.trial.resources import Allocation

FINISHED, OUT_OF_NODE_HOURS = "it has finished", "it has reached max_node_hours"
STOPPED = "it was stopped with `hpctune campaign stop`"
_WAITING_SECONDS = 1800  # another job may be fitting models
_POLL_SECONDS = 0.05


class JobSize(msgspec.Struct, frozen=True):
    nodes: int
    gpus: int = 0  # on each node, if the trials declare them
    memory: int = 0  # MiB on each node, likewise


class PlannedTrial(msgspec.Struct):
    order: Order | None  # None if a job of this size is to choose its trials itself
    size: JobSize
    seconds: float | None = None  # that it is expected to take
    outlasted: float = 0.0  # the seconds after which the end of a job cut it off
    losses: int = 0  # jobs that vanished while it ran


class TrialJob(msgspec.Struct):
    id: str
    size: JobSize
    seconds: float  # that it may run
    started: float | None = None
    trial: PlannedTrial | None = None


class Limits(msgspec.Struct, frozen=True, kw_only=True):
    """What one job can get."""

    min_nodes: int
    max_nodes: int
    cpus: int  # of a node, as are the next two
    gpus: int | None = None
    memory: float | None = None
    seconds: float | None = None

    @property
    def allocation(self) -> Allocation:
        return Allocation((self.cpus,) * self.max_nodes, self.gpus, self.memory)


class TrialQueue(msgspec.Struct, kw_only=True):
    """The state of trials that run as jobs, since they were last submitted."""

    request: str  # a digest of the jobs' command
    began: float  # later than every record that was there before
    limits: Limits
    node_type: str | None = None  # None until a job has started
    revision: str = ""
    waiting: list[PlannedTrial] = []
    jobs: list[TrialJob] = []
    standby: str | None = None  # a job that starts only if the one other job is lost
    unplanned: int = 0  # an estimate of the trials that are still to be chosen
    held_seconds: dict[int, float] = {}  # by the jobs that have ended, for each number of nodes
    fruitless: int = 0  # jobs in a row that ended without a result
    excluded: list[str] = []  # nodes of another type
    refusal: str = ""  # why `limits.max_nodes` was lowered
    ending: str = ""  # why no more jobs are submitted
    has_failed: bool = False
    stop: str = ""  # the id of the record of that ending

    @property
    def pending(self) -> list[PlannedTrial]:
        return [*(job.trial for job in self.jobs if job.trial), *self.waiting]

    def end(self, reason: str, has_failed: bool = False) -> None:
        self.ending, self.has_failed, self.waiting = reason, has_failed, []


class JobList(msgspec.Struct, kw_only=True):
    name: str = ""  # of the campaign
    campaign_jobs: list[str] = []  # each runs the whole campaign
    queue: TrialQueue | None = None

    @property
    def trial_jobs(self) -> list[str]:
        queue = self.queue
        return [*filter(None, [queue.standby]), *(job.id for job in queue.jobs)] if queue else []

    def in_slurm(self) -> list[QueuedJob]:
        """The standby job only if it is the last. Raises Unanswered."""
        jobs = queued_jobs([*self.campaign_jobs, *self.trial_jobs], retry_seconds=0)
        return [job for job in jobs if not (self.queue and job.id == self.queue.standby)] or jobs


@retrying
def read_job_list(kb: Path) -> JobList:
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError, msgspec.DecodeError):
        return msgspec.json.decode(fresh(_folder(kb) / "list.json").read_bytes(), type=JobList)
    return JobList()


@contextmanager
def editing_job_list(kb: Path) -> Iterator[JobList]:
    """One process at a time. It is saved after an error too, which may follow a submission."""
    lease, deadline = Lease(_folder(kb) / "lease"), time.monotonic() + _WAITING_SECONDS
    while owner := lease.acquire():
        if time.monotonic() > deadline:
            raise HpctuneError(f"the list of the jobs of {kb} is still held by {owner}")
        time.sleep(_POLL_SECONDS)
    try:
        jobs = read_job_list(kb)
        try:
            yield jobs
        finally:
            if not lease.is_replaced:
                draft = _folder(kb) / f"draft-{uuid.uuid4().hex}"
                write_file(draft, msgspec.json.encode(jobs))
                draft.replace(_folder(kb) / "list.json")
    finally:
        lease.release()


def _folder(kb: Path) -> Path:
    return journal_folder(kb.resolve()) / "jobs"
