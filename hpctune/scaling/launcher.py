"""Makes a launch line follow the size of the job that it runs in."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hpctune.errors import BadInput
from hpctune.machine import inherited_environment
from hpctune.self_tuning.launch_line.parts import LaunchLine
from hpctune.self_tuning.launch_line.reading import read_line
from hpctune.self_tuning.launch_line.rewriting import for_trials
from hpctune.self_tuning.options import NoTrials
from hpctune.spec.scripts.invocations import Invocations
from hpctune.spec.trial.commands import Words
from hpctune.spec.trial.placeholders import escaped

_NAMING_NODES = ("--nodelist", "--nodefile", "--host", "--H", "--hosts", "--hostfile")


class Unsized(NamedTuple):
    words: list[str]
    sbatch_options: list[str]  # that give each node the tasks which the line had named
    notes: list[str]


def unsized(words: Sequence[str]) -> Unsized:
    """Raises BadInput for a line that cannot be measured."""
    words = ["srun" if word == "{launch}" else word for word in words]
    try:
        for_trials(line := read_line(words))
    except NoTrials as reason:
        raise BadInput(f"cannot measure this line: {reason}") from None
    if not (launcher := line.launcher):
        if starts_own_tasks(line):
            return Unsized(words, [], [])
        return Unsized(["srun", *words], [], ["the line has no launcher, so srun starts it"])
    if launcher.value(*_NAMING_NODES) is not None:
        raise BadInput(f"{launcher.name} names its hosts, and each job will have other nodes")
    tasks, nodes = launcher.value("--ntasks"), launcher.value("--nodes")
    per_node = launcher.value("--ntasks-per-node")
    if "{nodes}" in f"{tasks} {nodes}":
        return Unsized(words, [], [])
    for count in filter(None, (tasks, nodes, per_node)):
        if not (count.isascii() and count.isdecimal() and int(count)):
            raise BadInput(f"{launcher.name}'s count '{count}' is not a whole number from 1")
    notes = []
    if tasks and not per_node:
        per_node = str(math.ceil(int(tasks) / int(nodes or 1)))
        notes.append(f"each node runs {per_node} task(s), as the line's {nodes or 1} node(s) would")
    line = line.replacing(launcher, launcher.without("--ntasks", "--nodes"))
    return Unsized(line.words, [f"--ntasks-per-node={per_node}"] * bool(per_node), notes)


def starts_own_tasks(line: LaunchLine) -> bool:
    """Whether its program is a script that runs a launcher."""
    words = Words([escaped(word) for word in (line.program, *line.arguments)])
    return bool(Invocations([words], Path.cwd(), inherited_environment()).launchers)
