"""A command as the programs that start each other, each with its options."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from hpctune.self_tuning.options import NoTrials


class NotUnderstood(NoTrials):
    """Why a command can only run as it is."""


@dataclass(frozen=True)
class Option:
    name: str  # its usual spelling, such as --ntasks for -n. `=` is a variable's assignment
    value: str
    words: tuple[str, ...]  # as written

    @classmethod
    def of(cls, *words: str) -> "Option":
        name, _, value = words[0].partition("=")
        return cls(name, " ".join(words[1:]) or value, words)


@dataclass(frozen=True)
class Part:
    """A wrapper, a container or a launcher."""

    name: str  # such as env, apptainer or mpirun, whatever its path and suffix
    head: tuple[str, ...]
    options: tuple[Option, ...] = ()
    operands: tuple[str, ...] = ()  # such as an image

    @property
    def words(self) -> list[str]:
        return [*self.head, *(word for each in self.options for word in each.words), *self.operands]

    def value(self, *names: str) -> str | None:
        """Of the last of these options."""
        return next((each.value for each in reversed(self.options) if each.name in names), None)

    def without(self, *names: str) -> "Part":
        return replace(self, options=tuple(o for o in self.options if o.name not in names))

    def adding(self, options: Iterable[Option]) -> "Part":
        return replace(self, options=(*self.options, *options))


@dataclass(frozen=True)
class LaunchLine:
    parts: tuple[Part, ...]
    program: str
    arguments: tuple[str, ...]

    @property
    def launcher(self) -> Part | None:
        return next((part for part in self.parts if part.name in LAUNCHERS), None)

    @property
    def container(self) -> Part | None:
        return next((part for part in self.parts if part.name == CONTAINER), None)

    @property
    def words(self) -> list[str]:
        return [*words_of(self.parts), self.program, *self.arguments]

    def replacing(self, old: Part, new: Part) -> "LaunchLine":
        return replace(self, parts=tuple(new if part is old else part for part in self.parts))


LAUNCHERS = ("srun", "mpirun", "mpiexec")
CONTAINER = "apptainer"
TASK_SCRIPT = "script"  # which prepares each task, as by choosing its GPU, and runs its arguments
ASSIGNED = "="


def words_of(parts: Sequence[Part]) -> list[str]:
    return [word for part in parts for word in part.words]


def name_of(word: str) -> str:
    """Without its folder, and without a suffix such as that of mpirun.openmpi."""
    name = PurePath(word).name
    launcher = re.match(r"mpirun|mpiexec", name)
    aliases = {"singularity": CONTAINER, "orterun": "mpirun", "prterun": "mpirun"}
    return launcher[0] if launcher else aliases.get(name, name)
