"""What this job holds of each of its nodes."""

import logging
import os
import re
from contextlib import suppress
from dataclasses import replace
from functools import cache

from hpctune.slurm.allocation import current_allocation, current_job, is_on_allocated_node
from hpctune.slurm.backend import Unanswered, with_retries
from hpctune.slurm.commands import ask
from hpctune.spec.trial.resources import Allocation, NodeResources, Size

_NODE_LINE = re.compile(r"(?m)^\s+Nodes=\S+ CPU_IDs=(\S+) Mem=(\d+) GRES(?:_IDX)?=(.*)$")
_GPUS = re.compile(r"(?:^|,)gpu(?::([^:(,]+))?(?::|\(CNT:)(\d+)")  # as in gpu:a100:2(IDX:0-1)
_ASKING_SECONDS = 60.0
_log = logging.getLogger(__name__)


def in_production(size: Size) -> Size:
    """With what its trial had, as far as that takes nothing from the job or its other launches."""
    if not (allocation := current_allocation()):
        return size
    resources, gpus = _from_variables(), {allocation.gpus}
    if allocation.gpus != 0 and (len(allocation.cpus) > 1 or not is_on_allocated_node()):
        gpus = {count for _, count in _gpus_by_node()}  # the variables tell of one node only
    # A launch of a fixed size may be one of several side by side, each with its share.
    has_share = "gpu" in os.environ.get("SLURM_TRES_PER_TASK", "")
    has_share |= "SLURM_GPUS_PER_TASK" in os.environ
    takes_gpus = len(gpus) == 1 and (size.is_tuned or not has_share)
    resources = replace(resources, gpus=(gpus.pop() or None) if takes_gpus else None)
    if not size.is_tuned:
        resources = replace(resources, memory=0, most_memory=0)
    return replace(size.given(resources), gpu_binding=resources.gpu_binding * (size.gpus != 0))


@cache
def job_resources() -> NodeResources | None:
    """None outside a job."""
    if not current_allocation():
        return None
    resources = _from_variables()
    if not (nodes := _NODE_LINE.findall(_job_details())):
        return resources
    types, counts = zip(*_gpus_by_node(), strict=True)
    names, memory = set[str]().union(*types), [int(memory) for _, memory, _ in nodes]
    if any(memory):
        most = max(memory) if len(set(memory)) > 1 else 0
        resources = replace(resources, memory=min(memory), most_memory=most)
    return replace(
        resources,
        gpus=min(counts) if any(counts) else None,
        gpu_type=names.pop() if len(names) == 1 else "",
        is_whole=_is_exclusive() or _holds_all([ids for ids, _, _ in nodes], min(counts)),
    )


def job_nodes() -> dict[str, int]:
    """Each node's name, with the CPUs that the job's tasks may have there."""
    allocation = current_allocation()
    names = ask("scontrol", "show", "hostnames", os.environ["SLURM_JOB_NODELIST"]).split()
    return dict(zip(names, allocation.cpus if allocation else [1] * len(names), strict=False))


def _from_variables() -> NodeResources:
    allocation = current_allocation()
    assert allocation
    threads = os.environ.get("SLURM_THREADS_PER_CORE", "")
    return NodeResources(
        cpus=min(allocation.cpus),
        gpus=allocation.gpus or None,
        gpu_binding=gpu_binding(),
        memory=int(allocation.memory or 0),
        most_memory=_most_memory(allocation),
        threads_per_core=int(threads) if threads.isdecimal() else 0,
    )


def _most_memory(allocation: Allocation) -> int:
    is_uneven = len(set(allocation.cpus)) > 1 and "SLURM_MEM_PER_NODE" not in os.environ
    return int((allocation.memory or 0) * max(allocation.cpus) / min(allocation.cpus)) * is_uneven


@cache
def _job_details() -> str:
    job = current_job()
    assert job
    try:
        listed = with_retries(lambda: ask("scontrol", "-d", "show", "job", job.id), _ASKING_SECONDS)
    except Unanswered as error:
        if error.is_transient:
            _log.warning("Slurm did not tell of this job's GPUs and whole nodes: %s", error)
        return ""
    # An array's own id lists its other tasks too.
    return next((text for text in listed.split("\n\n") if text.startswith(f"JobId={job.id} ")), "")


def _gpus_by_node() -> list[tuple[set[str], int]]:
    """Their types and their number."""
    listed = (_GPUS.findall(generic) for _, _, generic in _NODE_LINE.findall(_job_details()))
    return [({name for name, n in node if int(n)}, sum(int(n) for _, n in node)) for node in listed]


def _is_exclusive() -> bool:
    """Newer releases tell it apart from oversubscription."""
    found = re.search(r"(?m)^\s+OverSubscribe=(\S+)(?: Exclusive=(\S+))?", _job_details())
    return found is not None and (found[2] == "NODE" if found[2] else found[1] == "NO")


def _holds_all(cpu_ids: list[str], gpus: int) -> bool:
    """All CPUs of its nodes, and all GPUs or none: --exclusive would give it the others."""
    nodes = f"--nodes={os.environ.get('SLURM_JOB_NODELIST', '')}"
    spans = [re.findall(r"(\d+)(?:-(\d+))?", ids) for ids in cpu_ids]
    held = {sum(int(last or first) - int(first) + 1 for first, last in node) for node in spans}
    with suppress(Unanswered):
        listed = ask("sinfo", "--all", "--noheader", "--Node", nodes, "--format=%c %G").splitlines()
        rows = [line.partition(" ")[::2] for line in listed]
        most_gpus = max((gpus_in(gres) for _, gres in rows), default=0)
        return held == {int(cpus) for cpus, _ in rows} and gpus in (0, most_gpus)
    return False


def gpus_in(generic_resources: str) -> int:
    return sum(int(count) for _, count in _GPUS.findall(generic_resources))


def gpu_binding() -> str:
    """What the job asked for with --gpu-bind, or what its other options imply."""
    env = os.environ
    if named := re.search(r"gres[/:]gpu:([^+]+)", env.get("SLURM_TRES_BIND", "")):
        return named[1]
    if "SLURM_GPU_BIND" in env:
        return env["SLURM_GPU_BIND"]
    if per_task := env.get("SLURM_GPUS_PER_TASK"):
        return f"per_task:{per_task.rpartition(':')[2]}"
    return f"single:{tasks}" if (tasks := env.get("SLURM_NTASKS_PER_GPU")) else ""
