"""The job's line with another layout, and the line as a trial runs it."""

import math
import re
from dataclasses import replace
from pathlib import Path

from hpctune.self_tuning.launch_line.layout import OPEN_MPI, Layout
from hpctune.self_tuning.launch_line.parts import (
    CONTAINER,
    TASK_SCRIPT,
    LaunchLine,
    NotUnderstood,
    Option,
    Part,
)

# They concern the output or the length of the real run.
_NOT_IN_TRIALS = ("time", "timeout", "nohup")
_OPTIONS_NOT_IN_TRIALS = (
    *("--output", "--error", "--open-mode", "--label", "--l", "--bcast", "--compress"),
    *("--output-filename", "--tag-output", "--timestamp-output", "--prepend-rank"),
    *("--prepend-pattern", "--outfile-pattern", "--errfile-pattern", "--chdir", "--time"),
)
# With these, a trial would do more than run its program, or could not be confined.
_UNSAFE = re.compile(r"--((task-)?(pro|epi)log|pty|container.*|jobid|xterm|test-only)")


def with_layout(
    line: LaunchLine, layout: Layout, tasks: int, threads: int
) -> tuple[LaunchLine, dict[str, str]]:
    """With the variables that the launcher needs for it. The nodes stay the same."""
    if not (launcher := line.launcher):
        return line, {}
    nodes, variables = len(layout.cores), {}
    per_node = math.ceil(tasks / nodes)
    kept = launcher.without("--ntasks", "--ntasks-per-node")
    if launcher.name == "srun":
        kept = kept.without("--nodes", "--cpus-per-task")
        sizes = {"nodes": nodes, "ntasks": tasks, "ntasks-per-node": per_node}
        sizes["cpus-per-task"] = threads
        added = [Option.of(f"--{name}={count}") for name, count in sizes.items()]
    elif layout.mpi == OPEN_MPI:
        kept, added = _mapped(kept, layout, per_node, threads)
        added.insert(0, Option.of("-n", str(tasks)))
        if len(layout.allocated_cores) > 1 or per_node * nodes > layout.tasks:
            slots = (str(count) for count in layout.allocated_cores)  # it counts Slurm's tasks
            variables["SLURM_TASKS_PER_NODE"] = ",".join(slots)
    else:
        added = [Option.of("-n", str(tasks)), Option.of("-ppn", str(per_node))]
        if unit := re.fullmatch(r"(core|hwthread)(:\d+)?", kept.value("--bind-to") or ""):
            kept = kept.without("--bind-to")
            added.append(Option.of("-bind-to", f"{unit[1]}:{threads}"))
    return line.replacing(launcher, replace(kept, options=(*added, *kept.options))), variables


def _mapped(mpirun: Part, layout: Layout, per_node: int, threads: int) -> tuple[Part, list[Option]]:
    """Open MPI binds each task to one core, unless it is told how many."""
    mapping, added = f"ppr:{per_node}:node", []
    if mpirun.value("--bind-to") != "none":
        mapping += f":PE={threads}"
        mpirun = mpirun.without("--bind-to")
    if "oversubscribe" in (mpirun.value("--map-by") or "").lower():
        added.append(Option.of("--oversubscribe"))
    needs_all = per_node * threads > layout.cores[0] // layout.threads_per_core
    if needs_all and layout.threads_per_core > 1 and mpirun.value("--use-hwthread-cpus") is None:
        added.append(Option.of("--use-hwthread-cpus"))
    return mpirun.without("--map-by"), [Option.of("--map-by", mapping), *added]


def for_trials(line: LaunchLine) -> LaunchLine:
    """Raises NotUnderstood if a trial of it would not be safe."""
    parts = []
    for part in line.parts:
        folder = part.value("--chdir", *["-C"] * (part.name == "env"))
        if folder is not None and Path(folder).resolve() != Path.cwd():
            raise NotUnderstood(f"{part.name} changes the folder; put a `cd` before the line")
        if part.name == "env" and part.value("-S", "--split-string") is not None:
            raise NotUnderstood("hpctune does not read `env -S`")
        if part is line.launcher:
            for option in (each for each in part.options if _UNSAFE.fullmatch(each.name)):
                raise NotUnderstood(f"a trial cannot run with {part.name}'s {option.name}")
            part = part.without(*_OPTIONS_NOT_IN_TRIALS)
        elif part.name == "env":
            part = part.without("-C", "--chdir")
        parts += [part] * (part.name not in _NOT_IN_TRIALS)
    return replace(line, parts=tuple(parts))


def task_start(line: LaunchLine) -> int:
    """How many of its parts run before each task does. A container or a script is its start."""
    for at, part in enumerate(line.parts):
        if part.name in (CONTAINER, TASK_SCRIPT):
            return at
    return len(line.parts)
