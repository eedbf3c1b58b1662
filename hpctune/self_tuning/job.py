"""What the job was about to run, and on what."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from hpctune.spec.trial.resources import Size


@dataclass(frozen=True, kw_only=True)
class Job:
    program: str  # as written, behind any launcher, wrapper and container
    arguments: tuple[str, ...] = ()
    executable: Path | None = None  # None if it is not found here, as in a container
    env: Mapping[str, str] = field(default_factory=dict)  # with what the line itself sets
    folder: Path = Path()  # in which the program starts
    stdin: Path | None = None  # a file with all of its standard input
    launcher: str = ""  # "srun", "mpirun", "mpiexec" or none
    mpi: str = ""  # whose mpirun or mpiexec that is, "Open MPI" or "Hydra", if that is known
    launcher_options: tuple[tuple[str, ...], ...] = ()  # each with its values, as written
    wrappers: tuple[str, ...] = ()  # the names of such programs as `time` and `numactl`
    container: tuple[str, ...] = ()  # the words of `apptainer exec ... IMAGE`

    is_in_slurm: bool = False
    cores: tuple[int, ...] = (1,)  # the CPUs that the line may use, on each of its nodes
    allocated_cores: tuple[int, ...] = (1,)  # the CPUs of the whole job, on each of its nodes
    threads_per_core: int = 1  # how many of those CPUs share a physical core
    tasks: int = 1  # on all nodes together
    cpus_per_task: int | None = None  # None if the launcher is not told
    threads: int | None = None  # OMP_NUM_THREADS, if it is set
    gpus: int = 0  # on a node
    memory: int | None = None  # the limit in bytes on a node
    seconds_left: float = math.inf  # until the time limit

    # Why the tasks and their threads must stay as they are. Empty if they may change.
    why_layout_is_fixed: str = ""

    @property
    def name(self) -> str:
        return PurePath(self.program).name

    @property
    def nodes(self) -> int:
        return len(self.cores)

    @property
    def tasks_per_node(self) -> int:
        """On the fullest node."""
        return math.ceil(self.tasks / self.nodes)

    @property
    def size(self) -> Size:
        """Of a job that gives the line what it has here."""
        cpus = self.cpus_per_task or max(max(self.cores) // self.tasks_per_node, 1)
        return Size(self.tasks, cpus, self.nodes, self.gpus or None)

    @property
    def may_change_layout(self) -> bool:
        return not self.why_layout_is_fixed
