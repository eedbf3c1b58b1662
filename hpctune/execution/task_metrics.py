"""A trial's `{launch}`: its words and variables, and what its tasks used."""

import os
import shutil
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from hpctune.execution.processes import meter
from hpctune.execution.processes.commands import Ended
from hpctune.execution.processes.ending import command_line
from hpctune.execution.trial import Assignment, Trial
from hpctune.folder_access import make_folder
from hpctune.shared_storage import names_in
from hpctune.slurm.allocation import TASK_VARIABLES, launcher_variables, node_variables
from hpctune.spec.trial.launch_placeholder import launch_variables, launch_words
from hpctune.spec.trial.resources import Size
from hpctune.spec.values import Value

_ENDING_SECONDS, _ENDING_POLL_SECONDS = 1.0, 0.01


class _Record(NamedTuple):
    began: float
    ended: float
    cpu_seconds: float
    tasks: list[meter.Task]


class Launch:
    missed = (
        "the tasks of a launch could not be measured, so the metrics are the launcher's; name the "
        "program right after {launch}"
    )

    def __init__(self, assignment: Assignment, trial: Trial) -> None:
        self._recipe, self._nodes = assignment.recipe, trial.nodes
        self.records = assignment.trials / f"{trial.id}.launches"
        with suppress(OSError):  # or the meter would make it, closed to the group
            make_folder(assignment.trials)
        self.size = self._size(assignment, trial)
        self.count, self.last_step = 0, -1
        self.missed_tasks = False

    def _size(self, assignment: Assignment, trial: Trial) -> Size:
        assert self._recipe.sizing
        size = self._recipe.sizing.size({**trial.knobs, **trial.input}, len(trial.nodes))
        return size.given(assignment.resources)

    def words(self, values: Mapping[str, Value], env: Mapping[str, str]) -> tuple[str, ...]:
        launcher = launch_words(
            self._recipe.launcher,
            self.size,
            values,
            in_slurm=bool(self._nodes or self._recipe.launcher),  # srun may ask for a job
            hosts=list(self._nodes),
            search_path=env.get("PATH"),
        )
        return meter.launch_words(str(self.records), str(self._recipe.folder), launcher)

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """To a launcher that reads the allocation itself, the trial's nodes are all there is."""
        env = {**env, **launch_variables(self.size, env)}
        if not self._nodes:
            return env
        env = {name: value for name, value in env.items() if not TASK_VARIABLES.fullmatch(name)}
        env |= node_variables(self._nodes) | {"SLURM_OVERLAP": "1"}
        return env | launcher_variables(self.size, list(self._nodes.values()))

    def intercept(
        self, arguments: list[str], env: dict[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        """The timed command and its environment, as they must be for its tasks to be measured."""
        return arguments, env

    def end_tasks(self, processes: Iterable[int]) -> None:
        """Has the meters kill the tasks, and waits a moment for their records."""
        words = [b"launch", os.fsencode(self.records)]
        if not (launches := [pid for pid in processes if command_line(pid)[4:6] == words]):
            return
        with suppress(OSError):
            (self.records / meter.END).touch()
            for pid in launches:
                os.kill(pid, meter.END_SIGNAL)
            deadline = time.monotonic() + _ENDING_SECONDS
            while time.monotonic() < deadline and not self._has_all_records():
                time.sleep(_ENDING_POLL_SECONDS)

    def _has_all_records(self) -> bool:
        names = names_in(self.records)
        return all(
            name + meter.SUMMARY in names or len(names_in(self.records / name)) >= self.size.tasks
            for name in names
            if (self.records / name).is_dir()
        )

    def of_tasks(self, ended: Ended) -> Ended:
        """What a command used, with the launcher's part of it replaced by that of the tasks."""
        was_ended = (self.records / meter.END).exists()
        records = self.take_records()
        seen = [record for record in records if record.tasks]
        self.missed_tasks = len(seen) < len(records)
        if ended.timed_out:
            ended = replace(ended, seconds=ended.seconds - ended.queued)
            self.missed_tasks = False
        if not seen or (ended.timed_out and not was_ended):
            return ended
        tasks = [task for record in seen for task in record.tasks]
        lengths, cpu_times, peaks, _, suspensions = zip(*tasks, strict=True)
        launching = _covered((r.began, r.ended) for r in seen)
        working = _covered((r.ended - max(t[0] for t in r.tasks), r.ended) for r in seen)
        rest = ended.cpu_seconds - sum(record.cpu_seconds for record in seen)
        seconds = max(ended.seconds - launching + working, *lengths)
        return replace(
            ended,
            seconds=ended.seconds if ended.timed_out else seconds,
            cpu_seconds=max(rest, 0) + sum(cpu_times),
            peak_bytes=max(peaks),
            suspended=max(ended.suspended, *suspensions),
        )

    def take_records(self) -> list[_Record]:
        """Of each launch since the last call."""
        records = [_Record(*each) for each in meter.read(str(self.records), meter.SUMMARY)]
        self.clear()
        self.count += len(records)
        self.last_step = max([self.last_step, *(t[3] for r in records for t in r.tasks)])
        return records

    def clear(self) -> None:
        shutil.rmtree(self.records, ignore_errors=True)


def _covered(spans: Iterable[tuple[float, float]]) -> float:
    """The time within any of them: a script may run launches side by side."""
    total = reached = 0.0
    for start, end in sorted(spans):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total
