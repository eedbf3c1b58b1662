"""Finds the program of a command, behind its wrappers, its launcher and its container."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hpctune.launch.delivery.overrides import read_script
from hpctune.self_tuning.launch_line.parts import (
    ASSIGNED,
    CONTAINER,
    LAUNCHERS,
    TASK_SCRIPT,
    LaunchLine,
    NotUnderstood,
    Option,
    Part,
    name_of,
)
from hpctune.spec.scripts.launcher_line import is_launcher, split_options
from hpctune.spec.values import NAME


class _Syntax(NamedTuple):
    valued: str = ""  # the options that take the next word
    operands: int = 0


_WRAPPERS = {
    "env": _Syntax("-u --unset -C --chdir -S --split-string"),
    "time": _Syntax("-f --format -o --output"),
    "timeout": _Syntax("-s --signal -k --kill-after", 1),
    "nice": _Syntax("-n --adjustment"),
    "ionice": _Syntax("-c --class -n --classdata"),
    "stdbuf": _Syntax("-i --input -o --output -e --error"),
    "nohup": _Syntax(),
    "taskset": _Syntax(operands=1),
    "numactl": _Syntax(
        "-i --interleave -p --preferred -P --preferred-many -m --membind -N --cpunodebind "
        "-C --physcpubind"
    ),
    CONTAINER: _Syntax(
        "-B --bind -H --home -o --overlay -S --scratch -W --workdir --add-caps --app --cdi-dirs "
        "--apply-cgroups --authfile --cpus --cpuset-cpus --cpuset-mems --cwd --device --dns "
        "--drop-caps --env --env-file --fusemount --hostname --memory --mount --network "
        "--network-args --no-mount --pem-path --pwd --security",
        1,
    ),
}
# Each starts its program where no trial could be confined.
_OTHER_STARTERS = re.compile(
    r"jsrun|flux|ssh|pdsh|docker|podman(-hpc)?|shifter|ch-run|enroot|sarus"
)
_RUNS_ARGUMENTS = re.compile(
    r"""(?m)^\s*(exec\s+)?((numactl|taskset)\s.*\s)?"?\$\{?[@*]\}?"?\s*$"""
)
_SRUN_LETTERS = {
    **{"-n": "--ntasks", "-N": "--nodes", "-c": "--cpus-per-task", "-G": "--gpus"},
    **{"-o": "--output", "-e": "--error", "-i": "--input", "-l": "--label", "-D": "--chdir"},
    **{"-m": "--distribution", "-w": "--nodelist", "-x": "--exclude", "-r": "--relative"},
    **{"-O": "--overcommit", "-B": "--extra-node-info", "-t": "--time", "-F": "--nodefile"},
}
# srun takes any clear abbreviation. These are the options that matter here.
_SRUN_NAMES = (
    *_SRUN_LETTERS.values(),
    *("--ntasks-per-node", "--cpu-bind", "--multi-prog", "--export", "--threads-per-core"),
)
_SRUN_ALIASES = {"--tasks-per-node": "--ntasks-per-node", "--cpu_bind": "--cpu-bind"}
_MPI_ALIASES = {
    **dict.fromkeys(("-n", "-np", "-c"), "--ntasks"),
    **dict.fromkeys(("-N", "-npernode", "-ppn", "-perhost"), "--ntasks-per-node"),
    **dict.fromkeys(("-wd", "-wdir", "-gwdir"), "--chdir"),
}


def read_line(words: Sequence[str]) -> LaunchLine:
    """Raises NotUnderstood."""
    parts: list[Part] = []
    rest = list(words)
    while rest:
        name = name_of(rest[0])
        is_own = "/" in rest[0] and not rest[0].startswith("/")  # whatever its name
        if is_assignment(rest[0]):
            part, rest = _wrapper("env", ["env", *rest])
        elif name in LAUNCHERS and is_launcher(rest[0]):
            part, rest = _launcher(name, rest)
        elif name in _WRAPPERS and not is_own:
            part, rest = _wrapper(name, rest)
        elif is_launcher(rest[0]) or (_OTHER_STARTERS.fullmatch(name) and not is_own):
            raise NotUnderstood(f"hpctune cannot run trials through {name}")
        elif any(part.name in LAUNCHERS for part in parts) and _runs_its_arguments(rest):
            part, rest = Part(TASK_SCRIPT, (rest[0],)), rest[1:]
        else:
            break
        parts.append(part)
    if not rest:
        raise NotUnderstood("the command names no program")
    if sum(part.name in LAUNCHERS for part in parts) > 1:
        raise NotUnderstood("the command has two launchers")
    line = LaunchLine(tuple(parts), rest[0], tuple(rest[1:]))
    if line.launcher and ":" in rest:
        raise NotUnderstood("the command starts several programs")
    return line


def is_assignment(word: str) -> bool:
    return bool(re.match(f"{NAME}=", word))


def _runs_its_arguments(words: list[str]) -> bool:
    script = len(words) > 1 and shutil.which(words[1]) and shutil.which(words[0])
    return bool(script and _RUNS_ARGUMENTS.search(read_script(Path(script))))


def _launcher(name: str, words: list[str]) -> tuple[Part, list[str]]:
    written, rest = split_options(words[0], words[1:])
    options = map(_srun_option if name == "srun" else _mpi_option, written)
    return Part(name, (words[0],), tuple(options)), rest


def _srun_option(words: list[str]) -> Option:
    first, *values = words
    if first.startswith("--"):
        name, _, value = first.partition("=")
        longer = [each for each in _SRUN_NAMES if each.startswith(name)]
        is_short = len(longer) == 1 and name not in ("--gpus", "--mem", "--threads")
        name = longer[0] if is_short else _SRUN_ALIASES.get(name, name)
    else:
        name, value = _SRUN_LETTERS.get(first[:2], first[:2]), first[2:]
        if re.match(r"-[EHIKOQVXZhklsuv]+(?![\dv]*$)[A-Za-z]", first):
            raise NotUnderstood(f"srun's options {first} are written as one word")
    return Option(name, " ".join(values) or value, tuple(words))


def _mpi_option(words: list[str]) -> Option:
    """One dash means the same as two."""
    name, _, value = re.sub("^--", "-", words[0]).partition("=")
    return Option(_MPI_ALIASES.get(name, f"-{name}"), " ".join(words[1:]) or value, tuple(words))


def _wrapper(name: str, words: list[str]) -> tuple[Part, list[str]]:
    syntax, at, options = _WRAPPERS[name], 1, []
    if name == CONTAINER:
        at += next((n for n, word in enumerate(words[1:]) if not word.startswith("-")), 0) + 1
        if words[at - 1 : at] not in (["exec"], ["run"]):
            raise NotUnderstood(f"hpctune reads only `{words[0]} exec` and `{words[0]} run`")
    head = tuple(words[:at])
    while at < len(words) and words[at].startswith("-"):
        count = 1 + (words[at] in syntax.valued.split())
        options.append(Option.of(*words[at : at + count]))
        at += count
        if options[-1].name == "--":
            break
    while name == "env" and at < len(words) and "=" in words[at]:
        options.append(Option(ASSIGNED, words[at], (words[at],)))
        at += 1
    end = at + syntax.operands
    return Part(name, head, tuple(options), tuple(words[at:end])), words[end:]
