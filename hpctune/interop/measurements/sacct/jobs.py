"""What a job's lines say of its size and its memory."""

import math
from dataclasses import dataclass, field

from hpctune.interop.measurements.sacct.lines import Line

_SCRIPT = ("batch", "interactive")
_DAEMONS = ("orted", "prted", "hydra_", "pmi_proxy")  # mpirun's: one task a node holds its ranks
_NOT_ON_FIRST_NODE = ("orted", "prted")  # whose ranks there are part of the script


@dataclass
class Job:
    own: Line
    steps: list[Line] = field(default_factory=list)

    @property
    def launches(self) -> list[Line]:
        """The steps that srun started."""
        return [step for step in self.steps if step.step[0].isdecimal()]

    @property
    def main_launch(self) -> Line | None:
        """The one that took the most CPU time."""
        return max(self.launches, key=lambda s: (s.seconds + 1) * (s.cpus or s.tasks), default=None)

    def tasks_and_cpus(self) -> tuple[int, int]:
        """In all, and for each task. Slurm records tasks only for steps."""
        own, main = self.own, self.main_launch
        cpus = min(filter(None, (own.cpus, own.asked_cpus)), default=0)
        if main and main.name.startswith(_DAEMONS):
            return cpus, min(cpus, 1)
        if not (main and main.tasks):
            return own.nodes, math.ceil(cpus / own.nodes)
        each = max(min(main.cpus or cpus, cpus) // main.tasks, min(cpus, 1))
        has_whole_job = main.nodes == own.nodes and not 0 < main.cpus < cpus
        return main.tasks if has_whole_job or not cpus else cpus // each, each

    @property
    def known_memory(self) -> float:
        """What some node has held for certain."""
        shares = (
            max(s.largest_task, s.all_tasks / (s.nodes or self.own.nodes)) for s in self.steps
        )
        return max(shares, default=0.0)

    def node_memory(self) -> float:
        """The most that the fullest node can have held, or 0 if that is unknown."""
        script = sum(step.largest_task for step in self.steps if step.step in _SCRIPT)
        peaks = sorted(map(self._fullest_node, self.launches), reverse=True)
        main = self.main_launch
        if not self.known_memory or (main and not main.largest_task):
            return 0.0  # a short step ends before Slurm has looked at it
        launched = sum(peaks[: self._launches_at_once()])
        is_apart = main and main.name.startswith(_NOT_ON_FIRST_NODE)
        most = max(script, launched) if is_apart else script + launched
        # Shared pages count once for each task, but the job did fit.
        return max(min(most, self.own.memory_limit or most), self.known_memory)

    def _fullest_node(self, step: Line) -> float:
        tasks = step.tasks or step.cpus or self.own.cpus or 1
        here = math.ceil(tasks / (step.nodes or self.own.nodes))
        rest = step.all_tasks - (tasks - here) * step.smallest_task if step.all_tasks else math.inf
        return max(min(here * step.largest_task, rest), step.largest_task)

    def _launches_at_once(self) -> int:
        """On one node. Steps overlap if together they took longer than the job."""
        own, launches = self.own, self.launches
        busy = sum(max(step.seconds - 1, 0) * (step.nodes or own.nodes) for step in launches)
        if (mean := busy / max(own.seconds * own.nodes, 1)) <= 1:
            return 1
        narrowest = min(step.cpus / (step.nodes or own.nodes) for step in launches)
        return math.ceil(max(mean, own.cpus / own.nodes / max(narrowest, 1)))
