"""What the job's line and its program's file tell. Where they leave a doubt, nothing is said."""

import math
import re
import shutil
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from hpctune.guard.channel import state
from hpctune.self_tuning.concurrent import is_in_background
from hpctune.self_tuning.job import Job
from hpctune.self_tuning.misuse import messages
from hpctune.self_tuning.misuse.linking import Linking
from hpctune.self_tuning.misuse.messages import ALONE, CROWDED, IDLE, counted
from hpctune.self_tuning.misuse.mpi_pairing import PMI, PMIX, protocol_of, remedy
from hpctune.self_tuning.recipes.catalog import find_recipe
from hpctune.slurm.backend import Unanswered
from hpctune.slurm.commands import ask, configuration

_SLURM_SECONDS = 2
_said: set[str] = set()


def warnings(job: Job) -> list[str]:
    line = _Line(job)
    found = {ALONE: line.alone(), CROWDED: line.one_core() or line.more_threads()}
    found[IDLE] = None if any(found.values()) else line.idle()
    _said.update(kind for kind, message in found.items() if message)
    return list(filter(None, found.values()))


def watch_real_run(job: Job) -> None:
    """Has the guard start a look at the running tasks, for what only they can tell."""
    if not state.guard:
        return
    is_paid_for = job.is_in_slurm and not job.gpus and not is_in_background()
    facts = {
        "name": job.name,
        "launcher": job.launcher,
        "tasks": job.tasks,
        "cpus": job.allocated_cores[0],
        "skipped": sorted(_said | ({IDLE} if _said or not is_paid_for else set())),
    }
    root = str(Path(__file__).parents[3])
    start = f"import sys; sys.path.append({root!r}); import {__package__}.tasks as t; t.main()"
    state.guard.start_beside([sys.executable, "-ISc", start, msgspec.json.encode(facts).decode()])


class _Line:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.linking = Linking(None if job.container else job.executable, job.env)
        self.options = " ".join(word for option in job.launcher_options for word in option)

    def alone(self) -> str | None:
        job, linking = self.job, self.linking
        if job.tasks < 2 or not job.launcher or not linking.libraries:
            return None
        if not linking.has_mpi:
            may_know_its_rank = linking.has("dlopen|exec|system") and not self._has_recipe
            if may_know_its_rank or (job.launcher == "srun" and not self._has_recipe):
                return None
            if not self._has_recipe and (
                linking.has("getenv") or not linking.has_only_mpi_and_openmp
            ):
                return None
            cause = f"{job.name} was built without MPI"
            return messages.alone(job.tasks, cause, "Name its MPI build, or start one task")
        spoken = protocol_of(linking.libraries) if linking.calls_mpi or self._has_recipe else None
        if not spoken or "I_MPI_PMI_LIBRARY" in job.env or "I_MPI_PMI" in job.env:
            return None
        mpi, protocol = spoken
        if job.launcher != "srun":
            offered = {"Open MPI": PMIX, "Hydra": PMI}.get(job.mpi, protocol)
            if offered == protocol:
                return None
            cause = f"{job.name} uses {mpi}, and this {job.launcher} is {job.mpi}'s"
        else:
            # Before release 5, Open MPI may load Slurm's PMI later, or stops with its own message.
            is_old = protocol == PMIX and any("open-rte" in name for name in linking.libraries)
            if is_old or self._sruns_mpi not in ("none", *["pmi2"] * (protocol == PMIX)):
                return None
            cause = f"{job.name} uses {mpi}, and srun's --mpi is {self._sruns_mpi}"
        return messages.alone(job.tasks, cause, remedy(job.launcher, protocol))

    def one_core(self) -> str | None:
        job, threads = self.job, self.job.threads or 0
        if threads <= job.threads_per_core or "-pin" in job.arguments:  # GROMACS binds anew
            return None
        if threads * job.tasks_per_node > max(job.allocated_cores):
            return None  # a wider binding would not help
        found = self._openmp_binding() or self._launchers_binding(threads)
        return messages.one_core(threads, *found) if found and self._may_use_openmp else None

    def more_threads(self) -> str | None:
        job, threads, tasks = self.job, self.job.threads, self.job.tasks_per_node
        cpus = max(job.cores)
        if tasks > max(job.allocated_cores):
            fact = f"a node has {tasks} tasks and {counted(max(job.allocated_cores), 'CPU')}"
            advice = f"Start at most {counted(sum(job.allocated_cores), 'task')}"
            return messages.more_threads(fact, advice)
        if job.cpus_per_task:  # Slurm rounds up to whole cores, and Open MPI counts them
            whole = job.cpus_per_task / (job.threads_per_core if job.launcher == "srun" else 1)
            cpus = min(cpus, tasks * math.ceil(whole) * job.threads_per_core)
        advice = f"Write `export OMP_NUM_THREADS={max(cpus // tasks, 1)}` before its line"
        if threads and threads > 1 and tasks * threads > cpus and self._may_use_openmp:
            fact = f"OMP_NUM_THREADS={threads} makes {tasks * threads} threads on a node"
            if tasks * threads <= max(job.allocated_cores):
                advice = messages.wider_binding(job.launcher, threads)
            return messages.more_threads(f"{fact}, for {counted(cpus, 'CPU')}", advice)
        is_unbound = re.search(r"-(cpu.bind|bind-to)[= ]no", self.options) and not job.cpus_per_task
        takes_all = not threads and is_unbound and self.linking.has("GOMP_parallel|__kmpc_fork")
        if (
            tasks > 1
            and takes_all
            and not self.linking.has(".*set_num_threads")
            and not self._has_recipe
        ):
            fact = f"without OMP_NUM_THREADS, each of a node's {tasks} tasks takes all {cpus} CPUs"
            return messages.more_threads(fact, advice)
        return None

    def idle(self) -> str | None:
        job, linking = self.job, self.linking
        if not job.is_in_slurm or is_in_background():
            return None
        # Any other program may start more by itself.
        is_plain = linking.calls_mpi or linking.has_only_mpi_and_openmp
        nodes = len(job.allocated_cores)
        if job.nodes < nodes and (job.launcher or is_plain or self._has_recipe):
            fact = f"{job.name} runs on {job.nodes} of the job's {nodes} nodes"
            more = "start tasks on all nodes" if job.launcher else "start it with srun or mpirun"
            return messages.idle(fact, f"{more}, or write `#SBATCH --nodes={job.nodes}`")
        if job.gpus or 2 * job.tasks > sum(job.allocated_cores):
            return None
        if not (is_plain or (self._has_recipe and linking.has_mpi)) or not (
            threads := self._threads
        ):
            return None
        used = job.tasks * threads
        if 2 * used > sum(job.allocated_cores) or 2 * used > (cores := self._physical_cores):
            return None
        how = f"{counted(job.tasks, 'task')} of {counted(threads, 'thread')}"
        remedies = []
        if linking.has_openmp and job.threads:
            remedies.append(f"write `export OMP_NUM_THREADS={cores // job.tasks}`")
        if linking.has_mpi:
            remedies.append(f"start it with `{job.launcher or 'srun'} -n {cores // threads}`")
        remedies.append(f"ask for only {counted(used, 'core')} in the #SBATCH lines")
        fact = f"{job.name} uses {used} of the job's {cores} cores, with {how}"
        return messages.idle(fact, ", or ".join(remedies))

    def _openmp_binding(self) -> tuple[str, str] | None:
        env = self.job.env
        places = env.get("OMP_PLACES", "cores")
        binding = env.get("OMP_PROC_BIND", "").lower()
        if binding in ("master", "primary") and places in ("cores", "threads"):
            return f"by OMP_PROC_BIND={binding}", "Write `export OMP_PROC_BIND=close`"
        for name in ("OMP_PLACES", "GOMP_CPU_AFFINITY") if binding != "false" else ():
            if re.fullmatch(r"\{?\d+\}?|(cores|threads)\(1\)", env.get(name, "")):
                return f"by {name}={env[name]}", "Write `export OMP_PLACES=cores` in its place"
        return None

    def _launchers_binding(self, threads: int) -> tuple[str, str] | None:
        job, wider = self.job, messages.wider_binding(self.job.launcher, threads)
        if not job.launcher:
            return ("by the CPUs that it is started with", wider) if job.cores == (1,) else None
        if job.launcher == "srun":
            asked = f"{self.options} --cpu-bind={job.env.get('SLURM_CPU_BIND', '')}"
            binding = re.search(r"--cpu.bind[= ](?:(?:v|verbose|q|quiet),)?(\w*)", asked)
            if job.cpus_per_task or not binding or not re.fullmatch("(core|thread)s?", binding[1]):
                return None
            if "SLURM_CPUS_PER_TASK" not in job.env:
                return f"by srun's --cpu-bind={binding[1]}", wider
            if self._sruns_release >= (22, 5):
                return "since this srun does not inherit the job's --cpus-per-task", wider
            return None
        if job.cpus_per_task or re.search(
            "(?i)pe=|cpus-per-|rank-?file|cpu-(set|list)", self.options
        ):
            return None
        if binding := re.search(r"-bind-to[= -](core|hwthread)(?!:\d)", self.options):
            return f"by {job.launcher}'s --bind-to {binding[1]}", wider
        is_default = not re.search("bind|map|-mca|npersocket|-by", self.options)
        if is_default and job.tasks <= 2 and job.mpi == "Open MPI" and not self._sets_binding:
            return "which is Open MPI's default for one or two ranks", wider
        return None

    @property
    def _may_use_openmp(self) -> bool:
        return not self.linking.lacks_openmp

    @property
    def _threads(self) -> int | None:
        """Of a task, if they are known."""
        job = self.job
        if self.linking.has_only_mpi_and_openmp and self.linking.lacks_openmp:
            return 1
        if not job.threads or (self.linking.has(".*set_num_threads") and not self._has_recipe):
            return None
        counts = [value for name, value in job.env.items() if name.endswith("_NUM_THREADS")]
        return max(
            math.prod(map(int, re.findall(r"\d{1,6}", each)))
            for each in ["1", *counts, str(job.threads)]
        )

    @cached_property
    def _has_recipe(self) -> bool:
        return bool(find_recipe(self.job.name, self.job.arguments))

    @cached_property
    def _physical_cores(self) -> int:
        """Slurm counts both threads of a core as CPUs, even if the job asked for one of them."""
        sharing = self.job.threads_per_core
        with suppress(Unanswered):
            nodes = self.job.env.get("SLURMD_NODENAME") or self.job.env.get(
                "SLURM_JOB_NODELIST", ""
            )
            shown = ask("scontrol", "show", "node", nodes, seconds=_SLURM_SECONDS)
            sharing = max([sharing, *map(int, re.findall(r"ThreadsPerCore=(\d+)", shown))])
        return sum(self.job.allocated_cores) // sharing

    @cached_property
    def _sruns_mpi(self) -> str:
        """Empty if it is not known."""
        named = re.findall(r"--mpi[= ](\w+)", self.options)
        with suppress(Unanswered):
            chosen = named[-1] if named else self.job.env.get("SLURM_MPI_TYPE")
            return (chosen or configuration().get("MpiDefault", "")).replace("(null)", "none")
        return ""

    @property
    def _sruns_release(self) -> tuple[int, ...]:
        with suppress(Unanswered):
            shown = ask("srun", "--version", seconds=_SLURM_SECONDS)
            return tuple(map(int, re.findall(r"\d+", shown)[:2]))
        return ()

    @property
    def _sets_binding(self) -> bool:
        """Whether the site or the user has changed Open MPI's default."""
        setting = re.compile(r"(?m)^[^#\n]*(binding_policy|mapping_policy|bind_to|map_by|rankfile)")
        mpirun = Path(shutil.which(self.job.launcher, path=self.job.env.get("PATH")) or "/")
        home = Path(self.job.env.get("HOME", "/"))
        own = mpirun.resolve().parent.parent / "etc"
        folders = (own, Path("/etc/openmpi"), home / ".openmpi", home / ".prte")
        texts = [name for name in self.job.env if "_MCA_" in name]
        for path in (path for folder in folders for path in folder.glob("*mca-params*.conf")):
            with suppress(OSError):
                texts.append(path.read_text(errors="replace"))
        return any(map(setting.search, texts))
