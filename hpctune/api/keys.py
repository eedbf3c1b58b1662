"""The keys of a campaign file, given as keyword arguments."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypedDict

import numpy as np
from msgspec.structs import replace

from hpctune.errors import BadInput
from hpctune.spec.decoding import decode_table
from hpctune.spec.schema import FUNCTION, CampaignFile

StrPath: TypeAlias = str | os.PathLike[str]
_Table: TypeAlias = Mapping[str, Any]
_OF_COMMANDS = ("shell", "setup", "build", "parallel_builds", "env", "metrics", "trial")


class Keys(TypedDict, total=False):
    """docs/campaign-file.md describes each."""

    name: str
    shell: bool
    setup: str
    build: str | Sequence[str]
    parallel_builds: bool
    sources: Sequence[StrPath]
    restrictions: Sequence[str]
    configurations: StrPath
    baseline: _Table
    input_keys: Sequence[str]
    input_comparisons: _Table
    input_distance: str
    knobs: Mapping[str, Iterable[Any] | _Table]
    env: _Table
    inputs: Iterable[_Table]
    small_inputs: Iterable[_Table]
    metrics: _Table
    goal: _Table
    states: Mapping[str, _Table]
    search: _Table
    learn: _Table
    model: _Table
    trial: _Table


def path_of(path: StrPath) -> Path:
    """Expands `~`, since a notebook has no shell to do so."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def file_for_command(command: str | Sequence[StrPath], keys: Keys) -> CampaignFile:
    if "command" in keys:
        raise BadInput("the command is the first argument, and no keyword")
    table: dict[str, Any] = {"command": command, **keys}
    if isinstance(knobs := table.get("knobs"), Mapping):
        table["knobs"] = {name: _knob(name, knob) for name, knob in knobs.items()}
    for key in ("inputs", "small_inputs"):
        if hasattr(inputs := table.get(key, ()), "columns"):  # a DataFrame
            table[key] = inputs.to_dict("records")
    return decode_table(_plain(table), CampaignFile)


def file_for_function(keys: Keys) -> CampaignFile:
    for key in (key for key in _OF_COMMANDS if key in keys):
        raise BadInput(f"{key} goes with a command; a function gets its knobs and returns metrics")
    return file_for_command(FUNCTION, keys)


def with_progress(file: CampaignFile, table: _Table) -> CampaignFile:
    decoded = decode_table(_plain({"command": file.command, "progress": table}), CampaignFile)
    return replace(file, progress=decoded.progress)


def _knob(name: str, knob: object) -> object:
    """A range is never listed, since it may be huge."""
    if isinstance(knob, range) and knob:
        low, high = sorted((knob[0], knob[-1]))
        return {"min": low, "max": high, "step": abs(knob.step)}
    if isinstance(values := _plain(knob), list):
        for value in (value for value in values if not isinstance(value, int | float | str | list)):
            raise BadInput(
                f"the knob '{name}' has the value {value!r}, but only numbers, text and lists can "
                "be stored. Give each a name, and look that up in the function"
            )
    return values


def _plain(value: Any) -> Any:
    """As TOML would give it. It has no None, so such an entry counts as left out."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return list(map(_plain, value))
    return value
