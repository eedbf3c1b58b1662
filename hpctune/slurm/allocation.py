"""What Slurm's environment says about the job that this process is in."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from hpctune.spec.trial.gpus import VISIBLE_DEVICES
from hpctune.spec.trial.resources import Allocation, Size, mebibytes_per

# Describes one step. A program that inherited it would take itself for a task of that step.
STEP_VARIABLES = re.compile(
    r"SLURM_(STEP.*|PROCID|LOCALID|NODEID|GTIDS|TASK_PID|CPU_BIND.*|MEM_BIND.*|DISTRIBUTION"
    r"|SRUN_COMM_.*|LAUNCH_NODE_IPADDR|MPI_TYPE|PMI.*|KILL_BAD_EXIT|NTASKS|NPROCS)"
)
# Tells srun how many GPUs to take, and how to share them out. It refuses two ways at once.
GPU_VARIABLES = re.compile(
    r"SLURM_(GPUS|GPUS_PER_.*|(NTASKS|CPUS|MEM)_PER_GPU|GRES|GPU_BIND|TRES_(BIND|PER_TASK))"
)
# Sizes the job's tasks. srun would apply it to a step of another size too.
TASK_VARIABLES = re.compile(
    rf"SLURM_(NTASKS.*|NPROCS|CPUS_PER_.*|EXACT|EXCLUSIVE)|SRUN_CPUS_PER_TASK|{GPU_VARIABLES.pattern}"
)
# Slurm sets them for each node, so they must not be carried from one to another.
NODE_VARIABLES = (*VISIBLE_DEVICES, "SLURMD_NODENAME", "SLURM_CPUS_ON_NODE", "SLURM_GPUS_ON_NODE")
_COUNT = "[0-9]{1,18}"
_LAST_NUMBERED_STEP = 0xFFFFFFF0  # higher ids stand for the batch, extern and interactive steps


@dataclass(frozen=True)
class Job:
    id: str
    step: str | None = None
    restarts: int = 0
    cluster: str = ""  # clusters may share storage, and each counts its jobs from 1


def current_job() -> Job | None:
    if not (job := os.environ.get("SLURM_JOB_ID")):
        return None
    step = os.environ.get("SLURM_STEP_ID", "")
    numbered = re.fullmatch(_COUNT, step) and int(step) <= _LAST_NUMBERED_STEP
    cluster = os.environ.get("SLURM_CLUSTER_NAME", "")
    return Job(job, step if numbered else None, _number("SLURM_RESTART_COUNT"), cluster)


def allocated_nodes() -> int:
    """1 outside a job."""
    return _number("SLURM_JOB_NUM_NODES") or 1


def nodes_held() -> int:
    """By this process's step, or else by its job."""
    job = current_job()
    return (_number("SLURM_STEP_NUM_NODES") if job and job.step else 0) or allocated_nodes()


def is_on_allocated_node() -> bool:
    """Not so in the shell of salloc, or in an srun that asked for its own allocation."""
    return "SLURMD_NODENAME" in os.environ


def step_tasks() -> int:
    """How many copies of this process srun started. Under `srun --pty` only one has a terminal."""
    if "SLURM_PTY_PORT" in os.environ:
        return 1
    return _number("SLURM_STEP_NUM_TASKS") or 1


def current_allocation() -> Allocation | None:
    """None outside a job."""
    if not (current_job() and (listed := os.environ.get("SLURM_JOB_CPUS_PER_NODE"))):
        return None
    runs = re.findall(r"\b(\d{1,6})\b(?:\(x(\d{1,6})\))?", listed)  # as in 24(x2),8
    cpus = tuple(int(count) for count, times in runs for _ in range(int(times or 1)))
    if not cpus:
        return None
    memory = _mebibytes("SLURM_MEM_PER_NODE") or _mebibytes("SLURM_MEM_PER_CPU") * min(cpus)
    return Allocation(cpus, _gpus_per_node(len(cpus)), memory or None)


def gpus_on_node() -> int:
    """Of this step, or else of the job."""
    return _number("SLURM_GPUS_ON_NODE")


def named_tasks() -> int:
    """0 if the job did not say. The plugin notes the count, since srun replaces it."""
    per_node = _number("SLURM_NTASKS_PER_NODE")
    return _number("SLURM_HPCTUNE_TASKS") or _number("SLURM_NTASKS") or per_node * allocated_nodes()


def allocated_size() -> Size:
    """What a plain `srun` would start. `cpus` is 0 if the job did not say."""
    nodes = allocated_nodes() if current_job() else 0
    cpus = _number("SRUN_CPUS_PER_TASK") or _number("SLURM_CPUS_PER_TASK")
    return Size(tasks=named_tasks() or nodes, cpus=cpus, nodes=nodes) if nodes else Size()


def script_size() -> Size | None:
    """What a line of a job's script may use. None outside a job, and in a step."""
    if not (job := current_job()) or job.step:
        return None
    return replace(allocated_size(), gpus=gpus_on_node() or None)


def node_variables(nodes: Mapping[str, int]) -> dict[str, str]:
    """Those of a job that had only these nodes, each with its CPUs."""
    hosts, count = ",".join(nodes), str(len(nodes))
    return {
        "SLURM_JOB_NODELIST": hosts,
        "SLURM_NODELIST": hosts,
        "SLURM_JOB_NUM_NODES": count,
        "SLURM_NNODES": count,
        "SLURM_JOB_CPUS_PER_NODE": ",".join(map(str, nodes.values())),
    }


def launcher_variables(size: Size, cpus: Sequence[int]) -> dict[str, str]:
    """The size of a launch on nodes with these CPUs, for a launcher that reads the allocation
    itself, as mpirun does, and for the srun that starts its daemons."""
    widest = sorted(range(len(cpus)), key=lambda at: -cpus[at])[: size.nodes or None]
    tasks, left = [1] * len(cpus), size.tasks  # launchers fill the first nodes, and spare the rest
    for done, at in enumerate(reversed(widest)):  # as evenly as the CPUs allow
        tasks[at] = min(cpus[at] // (size.cpus or 1), left // (len(widest) - done))
        left -= tasks[at]
    variables = {"SLURM_TASKS_PER_NODE": ",".join(map(str, tasks))}
    if size.gpus is not None:
        variables |= (
            {"SLURM_GPUS_PER_NODE": str(size.gpus)} if size.gpus else {"SLURM_GRES": "none"}
        )
    return variables


def _number(variable: str) -> int:
    """The sum of the counts in a value such as `4` or `a100:2,v100:1`."""
    counts = (item.rpartition(":")[2] for item in os.environ.get(variable, "").split(","))
    return sum(int(count) for count in counts if re.fullmatch(_COUNT, count))


def _mebibytes(variable: str) -> float:
    written = re.fullmatch(f"({_COUNT})([KMGT]?)", os.environ.get(variable, ""))
    return int(written[1]) * mebibytes_per(written[2] or "M") if written else 0


def _gpus_per_node(nodes: int) -> int | None:
    count = gpus_on_node() or _number("SLURM_GPUS_PER_NODE")
    count = count or _number("SLURM_GPUS") // nodes
    # Only on a compute node does Slurm tell of GPUs that were asked for with --gres.
    return count if count or is_on_allocated_node() else None
