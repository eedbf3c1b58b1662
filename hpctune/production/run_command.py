"""Tells a run's own command from that of the campaign file."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from hpctune.errors import BadInput
from hpctune.knowledge.production_data.command_groups import FILES_COMMAND, command_digest
from hpctune.spec.trial.commands import Command, ShellCommand, Words, shell_syntax
from hpctune.spec.trial.recipe import Recipe
from hpctune.spec.values import Input, Value


def identify(own: Words | None, files: Recipe, fields: Input, values: Mapping[str, Value]) -> str:
    """As an observation stores it. `values` fill the placeholders that the campaign lacks."""
    if not own or _is_the_files(own, files, {**values, **fields}):
        return FILES_COMMAND
    program, *arguments = _filled(own, values) or [""]
    tuned = {f"<{name}>" for name in own.names}  # which of them it passes on changes no work
    tuned |= {word.text for word in own.plain_words() if word.literals == ["", ""]}
    return command_digest([Path(program).name, *(word for word in arguments if word not in tuned)])


def _is_the_files(own: Words, files: Recipe, values: Mapping[str, Value]) -> bool:
    if files.runs_in_trial_dir or files.prepare:  # the trials had inputs that were made for them
        return False
    words, spellings = _filled(own, values), [files.command]
    if isinstance(files.command, ShellCommand) and not shell_syntax(files.command.text):
        with suppress(BadInput):  # only a shell can read it
            spellings.append(Words.split(files.command.text))
    return any(
        len(theirs) == len(words) and all(map(_is_same, words, theirs, [files.folder] * len(words)))
        for theirs in (_filled(command, values) for command in spellings)
    )


def _is_same(own: str, files: str, folder: Path) -> bool:
    """A path counts by the file that it names, since a job may run in another folder."""
    try:
        return Path(own).samefile(folder / files)
    except (OSError, ValueError):
        return own == files


def _filled(command: Command, values: Mapping[str, Value]) -> list[str]:
    return command.arguments({name: f"<{name}>" for name in command.needed} | dict(values))
