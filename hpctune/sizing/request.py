"""The options of sbatch for a job's size and needs, within a partition's limits."""

import math
from dataclasses import dataclass, replace

from hpctune.sizing.needs import Need
from hpctune.sizing.runs import Runs
from hpctune.slurm.partitions import NodeKind, Partition
from hpctune.slurm.time_limits import format_time
from hpctune.spec.trial.resources import NodeResources, Size

MIB = 2**20
_MARGIN = 1.1
_OUTSIDE_PROGRAM = 30.0, 50.0  # seconds and MiB, for the job's script and its launcher
_AFTER_LIMIT = 2  # times what was too little, where no run has finished
_USEFUL_SHARE = 0.9  # of a job in a chain; the rest goes on restarting and on work that is lost


@dataclass(frozen=True)
class JobRequest:
    size: Size
    resources: NodeResources | None
    seconds: float | None  # of each job
    jobs: int = 1
    memory_is_capped: bool = False
    refusal: str = ""  # why the partition cannot run it

    def options(self) -> list[str]:
        options = self.size.sbatch_options(self.resources)
        memory = [option for option in options if option.startswith("--mem=")]
        time = [f"--time={format_time(self.seconds)}"] if self.seconds else []
        return [*(option for option in options if option not in memory), *time, *memory]


def request_for(runs: Runs, time: Need, memory: Need, partition: Partition | None) -> JobRequest:
    size = runs.size
    resources = next((o.resources for o in reversed(runs.compared) if o.resources), None)
    if resources and not (size.tasks or resources.is_whole):
        size = replace(size, cpus=resources.cpus)
    seconds = _rounded_time(_asked(time) + _OUTSIDE_PROGRAM[0]) if _asked(time) else None
    if _asked(memory):
        asked = round(rounded_up(_asked(memory) / MIB + _OUTSIDE_PROGRAM[1]))
        size = replace(size, memory=max(asked, size.memory))  # its step asks for what it declares
    request = JobRequest(size, resources, seconds)
    return _within(request, partition, time, memory) if partition else request


def _within(request: JobRequest, partition: Partition, time: Need, memory: Need) -> JobRequest:
    size, longest = request.size.given(request.resources), partition.max_seconds
    least_memory = (min(memory.most, memory.amount or math.inf) or memory.at_least) / MIB
    if refusal := _refusal(size, least_memory, partition):
        return replace(request, refusal=f"the partition {partition.name} {refusal}")
    kinds = sorted(_suitable(size, partition), key=lambda kind: -kind.memory)
    most_memory = next(
        kind.memory
        for at, kind in enumerate(kinds)
        if sum(each.count for each in kinds[: at + 1]) >= size.nodes
    )
    if size.memory > most_memory:
        size = replace(request.size, memory=int(most_memory))
        request = replace(request, size=size, memory_is_capped=True)
    if request.seconds and request.seconds > longest:
        needed = time.amount or 0
        jobs = math.ceil(needed / (longest * _USEFUL_SHARE)) if needed > longest else 1
        request = replace(request, seconds=longest, jobs=jobs)
    return request


def _refusal(size: Size, memory: float, partition: Partition) -> str:
    """`memory` is the MiB that a run is known to need."""
    if size.nodes < partition.min_nodes:
        return f"takes jobs of {partition.min_nodes} nodes or more"
    if size.nodes > partition.max_nodes:
        return f"takes jobs of at most {partition.max_nodes} node(s)"
    kinds = _suitable(size, partition)
    count = sum(kind.count for kind in kinds)
    if count < size.nodes:
        gpus = f" and {size.gpus} GPU(s)" * bool(size.gpus)
        what = f" with {_cpus_per_node(size)} CPUs{gpus}" * (len(kinds) < len(partition.kinds))
        return f"has {count} node(s){what}"
    if (count := sum(kind.count for kind in kinds if kind.memory >= memory)) < size.nodes:
        return f"has {count} node(s) with {memory:,.0f} MiB"
    return ""


def _suitable(size: Size, partition: Partition) -> list[NodeKind]:
    cpus, gpus = _cpus_per_node(size), size.gpus or 0
    return [kind for kind in partition.kinds if kind.cpus >= cpus and kind.gpus >= gpus]


def _cpus_per_node(size: Size) -> int:
    return max(math.ceil(size.tasks / size.nodes), 1) * max(size.cpus, 1)


def _asked(need: Need) -> float:
    return need.amount * _MARGIN if need.amount else need.at_least * _AFTER_LIMIT


def rounded_up(amount: float) -> float:
    """To two digits, since more would be false precision."""
    step = 10.0 ** (math.floor(math.log10(amount)) - 1)
    return math.ceil(amount / step) * step


def _rounded_time(seconds: float) -> int:
    """Up to whole minutes, as Slurm counts, and more coarsely the longer it is."""
    step = next(step for step in (3600, 1800, 600, 300, 60) if step == 60 or seconds >= 12 * step)
    return math.ceil(seconds / step) * step
