"""A trial's `{launch}`: its words and variables, and what its tasks used."""

import os
import re
import shutil
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hpctune.execution.processes import meter
from hpctune.execution.processes.commands import Ended
from hpctune.execution.processes.ending import command_line
from hpctune.execution.processes.supervisor import children_by_parent
from hpctune.execution.trial import Assignment, Trial
from hpctune.folder_access import make_folder
from hpctune.shared_storage import names_in
from hpctune.slurm.allocation import TASK_VARIABLES, launcher_variables, node_variables
from hpctune.spec.trial.launch_placeholder import launch_variables, launch_words
from hpctune.spec.trial.resources import Size
from hpctune.spec.values import Value

_RECORDING_SECONDS, _POLL_SECONDS = 1.0, 0.01
_PASSING_ON = re.compile(rb"(^|/)(srun|mpirun|mpiexec|orterun|prterun)[^/]*$")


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
        self.launcher: tuple[str, ...] = ()  # without the words that measure its tasks
        self.tasks: list[list[meter.Task]] = []  # of each launch of the latest command
        self.missed_tasks = self._was_ended = False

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
        self.launcher = tuple(launcher)
        folders = str(self.records), str(self._recipe.folder)
        return meter.launch_words(*folders, launcher, is_short=bool(self._recipe.progress))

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

    def record_tasks(self, processes: Iterable[int]) -> None:
        """Before they are ended early: has their meters write down what they have used."""
        self._was_ended = True
        folder, commands = os.fsencode(self.records), {p: command_line(p) for p in processes}
        metered = {
            pid: words
            for pid, words in commands.items()
            if b"short-task" in words and words[words.index(b"short-task") + 1].startswith(folder)
        }
        # Neither the meter nor srun expects its own forked helper to get the signal.
        children = children_by_parent()
        helpers = {c for p in metered for c in children.get(p, []) if commands.get(c) == metered[p]}
        local = [p for p, words in metered.items() if words[4:5] == [b"short-task"]]
        launchers = [p for p, words in metered.items() if _PASSING_ON.search(words[0])]
        is_all_local = len(set(local) - helpers) >= self.size.tasks
        if not (targets := set(local if is_all_local else local + launchers) - helpers):
            return
        folders = {Path(os.fsdecode(w[w.index(b"short-task") + 1])) for w in metered.values()}
        with suppress(OSError):
            for pid in targets:
                os.kill(pid, meter.RECORD_SIGNAL)
            deadline = time.monotonic() + _RECORDING_SECONDS
            while time.monotonic() < deadline and any(map(self._lacks_records, folders)):
                time.sleep(_POLL_SECONDS)

    def _lacks_records(self, folder: Path) -> bool:
        has_ended = Path(f"{folder}{meter.SUMMARY}").exists()
        return not has_ended and len(names_in(folder)) < self.size.tasks

    def of_tasks(self, ended: Ended) -> Ended:
        """What a command used, with the launcher's part of it replaced by that of the tasks."""
        was_ended, self._was_ended = self._was_ended, False
        records = self.take_records()
        self.tasks = [record.tasks for record in records]
        seen = [record for record in records if record.tasks]
        self.missed_tasks = len(seen) < len(records)
        if ended.timed_out:
            ended = replace(ended, seconds=ended.seconds - ended.queued)
            self.missed_tasks = False
        if not seen or (ended.timed_out and not was_ended):
            return replace(ended, memory=()) if records or ended.code else ended
        tasks = [task for record in seen for task in record.tasks]
        lengths, cpu_times, peaks, _, suspensions, memory, *_ = zip(*tasks, strict=True)
        is_whole = all(memory) and ended.memory and not self.missed_tasks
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
            memory=(*ended.memory, *memory) if is_whole else (),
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
