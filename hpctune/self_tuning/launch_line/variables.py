"""The variables that a command sets itself, and how tuned ones get past them to every task."""

import re
from collections.abc import Mapping
from dataclasses import replace

from hpctune.self_tuning.launch_line.parts import ASSIGNED, CONTAINER, LaunchLine, Option, Part
from hpctune.slurm.exporting import exporting, exporting_command
from hpctune.spec.trial.containers import forwarded

_SETTING_OPTIONS = {
    "env": (ASSIGNED,),
    "srun": ("--export",),
    "mpirun": ("--x", "--genv", "--env"),
    "mpiexec": ("--x", "--genv", "--env"),
    CONTAINER: ("--env",),
}
_CLEARING = ("-i", "-", "--ignore-environment")


def program_environment(line: LaunchLine, inherited: Mapping[str, str]) -> dict[str, str]:
    env = dict(inherited)
    for part in line.parts:
        if part.name == "env":
            if part.value(*_CLEARING) is not None:
                env.clear()
            for name in (each.value for each in part.options if each.name in ("-u", "--unset")):
                env.pop(name, None)
        for option in part.options:
            env |= _settings(part, option)
    return env


def with_variables(
    line: LaunchLine, tuned: Mapping[str, str], inherited: Mapping[str, str], must_name: bool
) -> tuple[LaunchLine, dict[str, str]]:
    """The line, and the variables to start it with. If it `must_name` them, the launcher passes on
    only the variables in its options, as Open MPI's does to other nodes."""
    variables = dict(tuned) | (forwarded(tuned, inherited) if line.container else {})
    parts = []
    for part in line.parts:
        part = replace(part, options=tuple(_rewritten(part, o, tuned) for o in part.options))
        named = {name for option in part.options for name in _settings(part, option)}
        lacking = [name for name in variables if name not in named]
        if part.name == "env":
            unset = {each.value for each in part.options if each.name in ("-u", "--unset")}
            lost = [n for n in lacking if n in unset or part.value(*_CLEARING) is not None]
            words = (f"{name}={variables[name]}" for name in lost)
            part = part.adding(Option(ASSIGNED, word, (word,)) for word in words)
        elif part.name == "srun":
            part = replace(part, options=tuple(_exporting(o, lacking) for o in part.options))
        elif part.name.startswith("mpi") and must_name:
            part = part.adding(Option.of("-x", name) for name in lacking)
        parts.append(part)
    return replace(line, parts=tuple(parts)), variables | exporting(variables, inherited)


def _settings(part: Part, option: Option) -> dict[str, str]:
    if option.name not in _SETTING_OPTIONS.get(part.name, ()):
        return {}
    if len(option.words) == 3:  # as in -genv NAME VALUE
        return {option.words[1]: option.words[2]}
    entries = option.value.split(",") if part.name in ("srun", CONTAINER) else [option.value]
    return {name: value for name, equals, value in (e.partition("=") for e in entries) if equals}


def _rewritten(part: Part, option: Option, tuned: Mapping[str, str]) -> Option:
    for name in _settings(part, option).keys() & tuned.keys():
        *first, last = option.words
        end = "[^,]*" if part.name in ("srun", CONTAINER) else ".*"
        if len(option.words) == 3:
            last = tuned[name]
        else:
            setting = rf"(?<![^,=]){re.escape(name)}={end}"
            last = re.sub(setting, f"{name}={tuned[name]}".replace("\\", r"\\"), last, count=1)
        value = last.removeprefix(f"{option.name}=")
        option = Option(option.name, value, (*first, last))
    return option


def _exporting(option: Option, names: list[str]) -> Option:
    if option.name != "--export":
        return option
    return replace(option, words=tuple(exporting_command(names, ["srun", *option.words])[1:]))
