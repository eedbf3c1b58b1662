"""Runs a job as it was written, after hpctune has failed. It needs neither numpy nor HDF5."""

import shlex
import tomllib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NoReturn

from hpctune.errors import BadInput, HpctuneError, blame
from hpctune.launch.exec_command import exec_command
from hpctune.launch.request import Request
from hpctune.spec.files.reading import read_text
from hpctune.spec.trial.commands import BASH, Command, ShellCommand, Words, parse_command
from hpctune.spec.trial.placeholders import Template
from hpctune.spec.values import Value, as_text, from_text, knob_variables


def untuned_values(
    request: Request, names: Collection[str], others: dict[str, Value] | None = None
) -> dict[str, Value]:
    if request.strict:
        raise HpctuneError("the job could not be tuned (--strict)")
    lists = {
        n: v for n, text in request.defaults.items() if isinstance(v := from_text(text), tuple)
    }
    values: dict[str, Value] = {**(others or {}), **request.defaults, **lists, **request.fields}
    if "launch" in names and "launch" not in values:
        from hpctune.launch.allocation_fit import launch_value

        values["launch"] = launch_value(request.launcher, None, values)
    for name in sorted(set(names) - values.keys()):
        raise BadInput(f"the placeholder {{{name}}} has no value; give --default {name}=...")
    return values


def run_untuned(request: Request, words: Sequence[str]) -> NoReturn:
    command = Words(words)
    exec_command(command.arguments(untuned_values(request, command.needed)), {})


def run_baseline(path: Path, request: Request, words: Sequence[str]) -> NoReturn:
    """For `run --learn`, with what the file says that needs no build and no folder."""
    table = _table(path, is_needed=not words)
    command = Words(words) if words else _files_command(path, table)
    setup = ShellCommand(table.get("setup", ""))
    baseline, fields = (
        {name: tuple(v) if isinstance(v, list) else v for name, v in pairs.items()}
        for pairs in (table.get("baseline", {}), _common(table.get("inputs") or [{}]))
    )
    values = untuned_values(request, command.needed | setup.needed, baseline | fields)
    entries = {name: Template(as_text(text)) for name, text in table.get("env", {}).items()}
    env = {name: each.fill(values) for name, each in entries.items() if each.names <= values.keys()}
    env |= knob_variables({name: values[name] for name in baseline})
    arguments, folder = command.arguments(values), "" if words else str(path.absolute().parent)
    if setup.text:  # in the campaign's folder, and before [env]
        script = [
            f"_hpctune_folder=$PWD; cd {shlex.quote(str(path.absolute().parent))}",
            f"{{ {setup.script(values)}\n}} >&2 </dev/null || exit 1",
            *(f"export {name}={shlex.quote(value)}" for name, value in env.items()),
            f'cd "$_hpctune_folder"; exec {shlex.join(arguments)}',
        ]
        arguments = [*BASH, "\n".join(script)]
    exec_command(arguments, env | ({"PWD": folder} if folder else {}), folder)


def _table(path: Path, is_needed: bool) -> dict[str, Any]:
    try:
        with blame(str(path)):
            return tomllib.loads(read_text(path))
    except (BadInput, ValueError) as error:
        if is_needed:
            raise BadInput(str(error)) from None
        return {}


def _files_command(path: Path, table: dict[str, Any]) -> Command:
    if "command" not in table:
        raise BadInput(f"{path.name} has no command; give one after --")
    for key in sorted({"copy", "templates", "prepare"} & table.get("trial", {}).keys()):
        raise HpctuneError(f"the command needs trial.{key}, which could not be carried out")
    return parse_command(table["command"], table.get("shell", False))


def _common(inputs: list[dict[str, Any]]) -> dict[str, Any]:
    return {n: v for n, v in inputs[0].items() if all(each.get(n) == v for each in inputs)}
