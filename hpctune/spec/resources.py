"""What one launch needs, and what nodes offer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Room:
    """Nodes that a launch may use. None stands for no known limit."""

    cpus: tuple[int, ...]  # of each node
    gpus: int | None = None  # per node
    memory: float | None = None  # MiB per node

    def __str__(self) -> str:
        cpus = " or ".join(map(str, sorted(set(self.cpus))))
        limits = [f"{cpus} CPUs", *([f"{self.gpus} GPUs"] if self.gpus else [])]
        limits += [f"{self.memory:.0f} MiB"] if self.memory else []
        return f"{len(self.cpus)} node(s) of {', '.join(limits)}"


@dataclass(frozen=True)
class Size:
    """One launch. 0 stands for no demand."""

    tasks: int = 0
    cpus: int = 0  # per task
    nodes: int = 0
    gpus: int = 0  # per node
    memory: int = 0  # MiB per node

    def slurm_options(self) -> list[str]:
        is_even = self.nodes and self.tasks % self.nodes == 0
        amounts = {
            "--nodes={}": self.nodes,
            "--ntasks={}": self.tasks,
            "--ntasks-per-node={}": self.tasks // self.nodes if is_even else 0,
            "--cpus-per-task={}": self.cpus,
            "--gpus-per-node={}": self.gpus,
            "--mem={}M": self.memory,
        }
        return [option.format(amount) for option, amount in amounts.items() if amount]


def mebibytes_per(unit: str) -> float:
    return 1024.0 ** ("KMGT".index(unit.upper()) - 1)
