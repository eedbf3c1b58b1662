"""A training file, read and checked."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from hpctune.errors import BadInput, blame
from hpctune.spec.decoding import at_key, decode
from hpctune.spec.files.reading import read_text
from hpctune.spec.schema import MAX_BUDGET
from hpctune.spec.trial.commands import Command, parse_command
from hpctune.spec.trial.placeholders import check_placeholders
from hpctune.spec.values import Name, Scalar
from hpctune.threads.training.trial import OWN_VARIABLES


class TrainingFile(Struct, frozen=True, kw_only=True):
    name: str | None = None
    shell: bool = False
    setup: str | None = None
    build: str | tuple[str, ...] | None = None
    sources: tuple[str, ...] | None = None
    seconds: Annotated[float, Meta(ge=0.1, le=3600)] = 1.0
    startup: Annotated[float, Meta(gt=0, le=86400)] = 60.0
    budget: Annotated[int, Meta(ge=1, le=MAX_BUDGET)] = 3000
    seed: Annotated[int, Meta(ge=0)] = 0
    env: dict[Name, Scalar] = {}
    programs: dict[str, str | tuple[str, ...]]
    workloads: dict[str, str | tuple[str, ...]]


@dataclass(frozen=True)
class Training:
    path: Path
    file: TrainingFile
    programs: dict[str, Command]
    workloads: dict[str, Command]


def load_training(path: Path) -> Training:
    with blame(str(path)):
        file = decode(read_text(path), TrainingFile)
        for variable in file.env.keys() & OWN_VARIABLES:
            raise BadInput(f"env.{variable}: training decides this for itself")
        return Training(path, file, _commands(file, "programs"), _commands(file, "workloads"))


def as_line(command: Command) -> str:
    """The command as one line. The trial splits it, and fills in the build's folder."""
    return shlex.join(command.arguments({"build_dir": "{build_dir}"}))


def _commands(file: TrainingFile, table: str) -> dict[str, Command]:
    commands = {}
    for name, written in getattr(file, table).items():
        with at_key(f"{table}.{name}", written):
            commands[name] = command = parse_command(written, file.shell)
            if "build_dir" in command.names and not file.build:
                raise BadInput("{build_dir} needs a build key")
            check_placeholders(command.needed, ["build_dir"])
    if not commands:
        raise BadInput(f"[{table}] needs at least one command")
    return commands
