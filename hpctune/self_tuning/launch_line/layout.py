"""How many tasks a launcher would start, on which CPUs, and whether that may change."""

import math
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from hpctune.self_tuning.launch_line.parts import TASK_SCRIPT, LaunchLine, NotUnderstood, Part
from hpctune.self_tuning.launch_line.variables import program_environment
from hpctune.slurm.allocation import current_allocation, gpus_on_node
from hpctune.spec.trial.resources import mebibytes_per

OPEN_MPI, HYDRA = "Open MPI", "Hydra"
# With these, the user has said where each task goes.
_PLACING = {
    "srun": "--ntasks-per-core --ntasks-per-socket --ntasks-per-gpu --overcommit --extra-node-info "
    "--sockets-per-node --cores-per-socket --exclude --relative --nodefile",
    "mpirun": "--host --H --hosts --hostfile --machinefile --f --rankfile --rf --cpu-set --cpu-list"
    " --npersocket --pernode --cpus-per-proc --cpus-per-rank --configfile --grr --rr --nolocal",
    "numactl": "-C --physcpubind -N --cpunodebind",
}
_PLACING_VARIABLES = re.compile(
    r"SLURM_(NTASKS_PER_(CORE|SOCKET|GPU)|OVERCOMMIT|HOSTFILE)|I_MPI_PIN_PROCESSOR_LIST"
    r"|GOMP_CPU_AFFINITY"
)
_LISTS_PLACES = re.compile(r"(?i)(map|mask)_|arbitrary|plane|rankfile|pe-list|\bseq\b|user:")


@dataclass(frozen=True)
class Layout:
    cores: tuple[int, ...]  # that the line may use on each of its nodes
    allocated_cores: tuple[int, ...]
    threads_per_core: int
    tasks: int = 1
    cpus_per_task: int | None = None
    gpus: int = 0  # on a node
    memory: int | None = None  # bytes on a node
    why_fixed: str = ""
    mpi: str = ""  # whose launcher it is, if that is known


def read_layout(line: LaunchLine, env: Mapping[str, str], shares_job: bool = False) -> Layout:
    """If it `shares_job` with other programs, it keeps to the CPUs that it asks for."""
    allocation, here = current_allocation(), os.sched_getaffinity(0)
    cores = allocation.cpus if allocation else (len(here),)
    memory = allocation.memory if allocation else None
    layout = Layout(
        cores,
        cores,
        _threads_per_core(here),
        gpus=(allocation.gpus or gpus_on_node()) if allocation else _visible_gpus(env),
        memory=int(memory * 2**20) if memory else None,
    )
    if not (launcher := line.launcher):
        on_node = _count(env.get("SLURM_CPUS_ON_NODE")) if allocation else 0
        layout = replace(layout, cores=(min(len(here), on_node or len(here)),))
    elif launcher.name != "srun":
        layout = _under_mpirun(launcher, env, layout, is_in_job=bool(allocation))
    elif allocation:
        layout = _under_srun(launcher, env, layout)
    else:
        raise NotUnderstood("outside a job, srun would queue a job for each trial")
    is_exact = launcher and launcher.value("--exact", "--exclusive") is not None
    if shares_job or is_exact:
        threads = program_environment(line, env).get("OMP_NUM_THREADS")
        each = layout.cpus_per_task or _count(threads) or bool(launcher)
        asked = math.ceil(layout.tasks / len(layout.cores)) * each or math.inf
        layout = replace(layout, cores=tuple(int(min(n, asked)) for n in layout.cores))
    return replace(layout, why_fixed=layout.why_fixed or _why_fixed(line, env, layout))


def _under_srun(srun: Part, env: Mapping[str, str], layout: Layout) -> Layout:
    if srun.value("--multi-prog", "--het-group") is not None or "SLURM_HET_SIZE" in env:
        raise NotUnderstood("the command starts several programs")
    per_node = _count(srun.value("--ntasks-per-node") or env.get("SLURM_NTASKS_PER_NODE"))
    listed = srun.value("--nodelist")
    named_nodes = _count(srun.value("--nodes"))
    nodes = min(named_nodes or len(layout.cores), len(layout.cores))
    tasks = _count(srun.value("--ntasks"))
    if not tasks and srun.value("--ntasks-per-node"):
        tasks = nodes * per_node
    tasks = tasks or _count(env.get("SLURM_NTASKS")) or nodes * (per_node or 1)
    inherited = re.search(r"\bcpu[:=](\d+)", env.get("SLURM_TRES_PER_TASK", ""))
    cpus = srun.value("--cpus-per-task") or env.get("SRUN_CPUS_PER_TASK")
    layout = replace(
        layout,
        cores=layout.cores[: min(nodes, tasks)],
        tasks=tasks,
        cpus_per_task=_count(cpus or (inherited and inherited[1])) or None,
        why_fixed="srun names its nodes" * bool(listed and not named_nodes),
    )
    if (asked := re.fullmatch(r"(\d+)([KMGTkmgt]?)", srun.value("--mem") or "")) and int(asked[1]):
        memory = int(asked[1]) * mebibytes_per(asked[2] or "M") * 2**20
        layout = replace(layout, memory=int(memory))
    hint = srun.value("--hint") or env.get("SLURM_HINT")
    threads = srun.value("--threads-per-core") or env.get("SLURM_THREADS_PER_CORE")
    if hint in ("nomultithread", "memory_bound") or threads == "1":
        physical = len(os.sched_getaffinity(0)) // layout.threads_per_core
        cores = tuple(min(n, physical) for n in layout.cores)
        layout = replace(layout, cores=cores, threads_per_core=1)
    return layout


def _under_mpirun(mpirun: Part, env: Mapping[str, str], layout: Layout, is_in_job: bool) -> Layout:
    if mpirun.value("--app", "--configfile") is not None:
        raise NotUnderstood("the command starts several programs")
    mpi, nodes = _mpi_of(mpirun.head[0], env), len(layout.cores)
    mapping = mpirun.value("--map-by") or ""
    pattern = re.search(r"(?i)ppr:(\d+):(\w+)", mapping)
    per_node = _count(mpirun.value("--ntasks-per-node"))
    per_node = per_node or (int(pattern[1]) if pattern and pattern[2] == "node" else 0)
    slots = re.findall(r"(\d+)(?:\(x(\d+)\))?", env.get("SLURM_TASKS_PER_NODE", "") * is_in_job)
    usual = sum(int(count) * int(times or 1) for count, times in slots)
    usual = usual or (1 if mpi == HYDRA else layout.cores[0] // layout.threads_per_core)
    named = _count(mpirun.value("--ntasks")) or nodes * per_node
    tasks = named or usual
    if slots and tasks < usual and not per_node and "node" not in mapping:  # it fills node by node
        per_node = int(slots[0][0])
    used = min(math.ceil(tasks / per_node) if per_node else nodes, nodes, tasks)
    elements = re.search(r"(?i)\bpe=(\d+)", mapping)
    why = ""
    if not mpi:
        why = f"hpctune does not know the options of this {mpirun.name}"
    elif pattern and not (named or pattern[2] == "node"):
        why = "--map-by decides the number of tasks"
    return replace(
        layout,
        cores=layout.cores[:used],
        tasks=tasks,
        cpus_per_task=int(elements[1]) if elements else None,
        why_fixed=why,
        mpi=mpi,
    )


def _why_fixed(line: LaunchLine, env: Mapping[str, str], layout: Layout) -> str:
    if layout.gpus:
        return "a job with GPUs keeps its mapping of tasks to them"
    for part in line.parts:
        placing = _PLACING.get(part.name.replace("mpiexec", "mpirun"), "").split()
        for option in part.options:
            is_binding = option.name in ("--cpu-bind", "--distribution", "--map-by", "--bind-to")
            if option.name in placing or (is_binding and _LISTS_PLACES.search(option.value)):
                return f"{option.words[0]} places the tasks"
        if part.name in ("taskset", TASK_SCRIPT):
            return f"{PurePath(part.head[0]).name} places the tasks"
    for name, value in env.items():
        is_binding = name in ("SLURM_CPU_BIND", "SLURM_DISTRIBUTION")
        if _PLACING_VARIABLES.fullmatch(name) or (is_binding and _LISTS_PLACES.search(value)):
            return f"{name} places the tasks"
    if len(set(layout.cores)) > 1:
        return "the job has more CPUs on some nodes than on others"
    return ""


def _mpi_of(launcher: str, env: Mapping[str, str]) -> str:
    if not (found := shutil.which(launcher, path=env.get("PATH"))):
        return ""
    real = Path(found).resolve()
    if re.search("orterun|prte|openmpi", real.name):
        return OPEN_MPI
    if "hydra" in real.name or "mpich" in real.name:
        return HYDRA
    if real.with_name("ompi_info").exists():
        return OPEN_MPI
    return HYDRA if real.with_name("mpiexec.hydra").exists() else ""


def _threads_per_core(cpus: set[int]) -> int:
    """Of the CPUs that this process may use."""
    try:
        lists = (f"/sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list" for n in cpus)
        return max(len(cpus) // len({Path(path).read_text() for path in lists}), 1)
    except OSError:
        return 1


def _visible_gpus(env: Mapping[str, str]) -> int:
    listed = env.get("CUDA_VISIBLE_DEVICES") or env.get("ROCR_VISIBLE_DEVICES") or ""
    return len(re.findall(r"(?:^|,)(?:\d|GPU-|MIG-)", listed))


def _count(text: str | None) -> int:
    """The first number, as in a range of nodes or in nested teams of threads."""
    found = re.match(r"\d{1,9}", text or "")
    return int(found[0]) if found else 0
