"""What the user has asked for, as every one of the jobs knows it."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from hpctune.campaign.jobs.job_list import JobSize, Limits, TrialQueue
from hpctune.errors import BadInput
from hpctune.exploration.planner import Planner
from hpctune.exploration.revision import Revision
from hpctune.knowledge.storage.paths import work_folder
from hpctune.knowledge.storage.store import Store
from hpctune.slurm.partitions import partition_limits
from hpctune.slurm.sbatch_options import value_of, whole_nodes, without
from hpctune.slurm.time_limits import parse_time
from hpctune.spec.campaign import Campaign
from hpctune.spec.trial.resources import Size
from hpctune.spec.values import Configuration

_UNSUITED = ("--array", "--clusters", "--wrap")
_UNSUITED_FLAGS = {"--wait", "-W", "--test-only"}


class Loaded(NamedTuple):
    campaign: Campaign
    revision: Revision
    size_of: Callable[[Configuration], Size | None] = lambda _: None  # where it declares no sizes


class TrialSource(Protocol):
    """Chooses the trials. `here` is the size of the job whose turn it is, if that can run more."""

    def load(self, queue: TrialQueue, size: JobSize) -> Loaded:
        """In a job of this size, once, and before its first turn."""

    def record_plan(self, store: Store, queue: TrialQueue) -> None: ...

    def plan(self, store: Store, queue: TrialQueue, here: JobSize | None) -> Sequence[Planner]:
        """Adds to the queue's waiting trials, or ends it. Returns the planners that it made."""

    def most_seconds(self, queue: TrialQueue, size: JobSize) -> float:
        """That the next job of this size may run."""

    def first_seconds(self, queue: TrialQueue) -> float:
        """That a job may run while nothing tells how long its trial takes."""


@dataclass(frozen=True)
class Submission:
    name: str
    kb: Path
    command: Sequence[str]  # of each job
    options: Sequence[str]  # the user's for sbatch
    max_jobs: int
    source: TrialSource

    @property
    def logs(self) -> Path:
        return work_folder(self.kb.resolve()) / "jobs"

    def sbatch_options(self, size: JobSize, seconds: float, queue: TrialQueue) -> list[str]:
        own = without(self.options, "--nodes", "--time", "--exclude", "--dependency")
        excluded = [*filter(None, [value_of(self.options, "--exclude")]), *queue.excluded]
        has_gpus = any(re.match(r"-G|--gpus|--gres", word) for word in own)
        has_memory = any(re.match(r"--mem(=|$|-per-)", word) for word in own)
        return [
            f"--job-name=hpctune-{self.name}",
            f"--output={str(self.logs).replace('%', '%%')}/%j.log",
            *("--open-mode=append", "--requeue", *whole_nodes(own), *own),
            *(f"--nodes={size.nodes}", f"--time={math.ceil(seconds / 60)}"),
            *[f"--gpus-per-node={size.gpus}"] * bool(size.gpus and not has_gpus),
            *[f"--mem={size.memory}M"] * bool(size.memory and not has_memory),
            *[f"--exclude={','.join(excluded)}"] * bool(excluded),
        ]


def limits_for(options: Sequence[str]) -> Limits:
    """The partition's, and the user's --nodes and --time. Raises HpctuneError."""
    unsuited = [name for name in _UNSUITED if value_of(options, name) is not None]
    for name in (*unsuited, *_UNSUITED_FLAGS.intersection(options)):
        raise BadInput(f"sbatch's {name} does not go with trials that run as jobs")
    partition = partition_limits(first_partition(options))
    if not partition.kinds:
        raise BadInput(f"the partition {partition.name} has no nodes")
    most = min(partition.max_nodes, sum(kind.count for kind in partition.kinds))
    memory = max(kind.memory for kind in partition.kinds)
    seconds = min(partition.max_seconds, time_limit(options) or math.inf)
    return Limits(
        min_nodes=max(partition.min_nodes, 1),
        max_nodes=int(min(most, asked_nodes(options) or most)),
        cpus=int(max(partition.kinds, key=lambda kind: kind.count).cpus),
        gpus=max(kind.gpus for kind in partition.kinds),
        memory=memory if math.isfinite(memory) else None,
        seconds=seconds if math.isfinite(seconds) else None,
    )


def first_partition(options: Sequence[str]) -> str | None:
    return (value_of(options, "--partition") or "").partition(",")[0] or None


def asked_nodes(options: Sequence[str]) -> int | None:
    """The most, if it is a range."""
    if (text := value_of(options, "--nodes")) is None:
        return None
    if not (count := re.fullmatch(r"(?:\d+-)?0*([1-9]\d{0,8})", text)):
        raise BadInput(f"--nodes={text} is not a number of nodes")
    return int(count[1])


def time_limit(options: Sequence[str]) -> float | None:
    text = value_of(options, "--time")
    is_unlimited = text is None or text.lower() in ("infinite", "unlimited", "-1")
    return None if is_unlimited else 60 * math.ceil(parse_time(str(text)) / 60) or None
