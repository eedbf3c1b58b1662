"""A trial's `{launch}`: its words and variables, and what its tasks used."""

import marshal
import shutil
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from hpctune.execution import meter
from hpctune.execution.process import Ended
from hpctune.execution.trial import Trial
from hpctune.slurm.allocation import TASK_VARIABLES
from hpctune.spec.launcher import launch_variables, launch_words
from hpctune.spec.recipe import Recipe
from hpctune.spec.values import Value


class Launch:
    def __init__(self, recipe: Recipe, trial: Trial, trials: Path) -> None:
        assert recipe.sizing
        self._recipe, self._nodes = recipe, trial.nodes
        self._records = trials / f"{trial.id}.launches"
        self.size = recipe.sizing.size({**trial.knobs, **trial.input}, len(trial.nodes))
        self.count, self.last_step = 0, -1

    def words(self, values: Mapping[str, Value], env: Mapping[str, str]) -> tuple[str, ...]:
        launcher = launch_words(
            self._recipe.launcher,
            self.size,
            values,
            in_slurm=bool(self._nodes),
            hosts=list(self._nodes),
            search_path=env.get("PATH"),
        )
        places = (str(self._records), str(self._recipe.folder), str(len(launcher)))
        return (sys.executable, "-I", "-S", meter.__file__, "launch", *places, *launcher)

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """To a launcher that reads the allocation itself, the trial's nodes are all there is."""
        env = {**env, **launch_variables(self.size, env)}
        if not self._nodes:
            return env
        hosts, count = ",".join(self._nodes), str(len(self._nodes))
        return {name: v for name, v in env.items() if not TASK_VARIABLES.fullmatch(name)} | {
            "SLURM_JOB_NODELIST": hosts,
            "SLURM_NODELIST": hosts,
            "SLURM_JOB_NUM_NODES": count,
            "SLURM_NNODES": count,
            "SLURM_JOB_CPUS_PER_NODE": ",".join(map(str, self._nodes.values())),
            "SLURM_TASKS_PER_NODE": ",".join(map(str, self._tasks_per_node())),
            "SLURM_OVERLAP": "1",
        }

    def of_tasks(self, ended: Ended) -> Ended:
        """What a command used, with the launcher's part of it replaced by that of the tasks."""
        seconds, cpu_seconds, everyone = ended.seconds, ended.cpu_seconds, list[meter.Task]()
        for whole, launcher_cpu, tasks in self.take_records():
            if tasks:
                seconds -= whole - max(task[0] for task in tasks)
                cpu_seconds -= launcher_cpu
                everyone += tasks
        if ended.timed_out or not everyone:
            return ended
        lengths, cpu_times, peaks, _ = zip(*everyone, strict=True)
        return replace(
            ended,
            seconds=max(seconds, *lengths),
            cpu_seconds=max(cpu_seconds, 0) + sum(cpu_times),
            peak_bytes=max(peaks),
        )

    def take_records(self) -> list[tuple[float, float, list[meter.Task]]]:
        """For each launch since the last call: its seconds, its CPU seconds, and its tasks."""
        contents = [path.read_bytes() for path in self._records.glob(f"*{meter.SUMMARY}")]
        records = [marshal.loads(content) for content in contents if content]
        self.clear()
        self.count += len(records)
        self.last_step = max([self.last_step, *(t[3] for *_, tasks in records for t in tasks)])
        return records

    def clear(self) -> None:
        shutil.rmtree(self._records, ignore_errors=True)

    def _tasks_per_node(self) -> list[int]:
        """As evenly as the nodes' CPUs allow."""
        seats = [cpus // self.size.cpus for cpus in self._nodes.values()]
        counts, left = [0] * len(seats), self.size.tasks
        for done, at in enumerate(sorted(range(len(seats)), key=seats.__getitem__)):
            counts[at] = min(seats[at], left // (len(seats) - done))
            left -= counts[at]
        return counts
