"""Finds the options with which a job fixes its program's threads, whatever OMP_NUM_THREADS says.

GROMACS stops if the two disagree, and LAMMPS ignores the variable.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hpctune.guard.calling_shell import SHELLS
from hpctune.launch.delivery.overrides import OverrideFinder, calls_of_env

VARIABLE = "OMP_NUM_THREADS"
_TUNED = "{tuned}"  # stands for the variable's value, which is not chosen yet
_FOLLOWS = re.compile(rf"\{{[A-Za-z_]\w*\}}|{VARIABLE}|HPCTUNE_KNOB_")
_VALUE = r"\s+(\$\(.*?\)+|[^\s;&|)]+)"
_THREADS = re.compile(rf"\s(?:--?ntomp|-(?:pk|package)\s+omp|-(?:k|kokkos)\s+on\s+t){_VALUE}")
_TOTAL, _RANKS = (re.compile(rf"mdrun.*\s--?{option}{_VALUE}") for option in ("nt", "ntmpi"))
_MOST_WORDS = 40


class ThreadOption(NamedTuple):
    written: str  # with its place
    counts: frozenset[str]  # the values of the variable that agree with it
    is_fatal: bool  # whether any other is certain to end the job


class _Finder(OverrideFinder):
    def __init__(self, env: Mapping[str, str], restores: bool) -> None:
        super().__init__({}, {**env, VARIABLE: _TUNED})
        self._restores = restores
        self.options: list[ThreadOption] = []

    def _note(self, line: str, place: str) -> None:
        super()._note(line, place)
        is_restored = self._restores and re.search(r"\bsrun\b", line)
        if self._values[VARIABLE] == _TUNED or is_restored:  # else the script's own value holds
            self.options += _options(" " + self._expanded(line), place)


def thread_options(
    command: Sequence[str] = (), script: str = "", restores: bool = False
) -> list[ThreadOption]:
    """Those of a command and the scripts that it names, or of a script. With `restores`, the tasks
    of srun get the tuned value back where the script has replaced it."""
    finder = _Finder(os.environ, restores)
    lines = (f"{VARIABLE}={_TUNED}" if calls_of_env(line) else line for line in script.split("\n"))
    finder.scan("\n".join(lines), "the job script")
    for at, word in enumerate(command[:_MOST_WORDS]):
        is_script = any(Path(each).name in SHELLS for each in command[:at][-4:])
        if (is_script or os.access(word, os.X_OK)) and os.path.isfile(word):  # noqa: PTH113
            finder.scan_file(Path(word))
        elif is_script:
            finder.scan(word, "the command")
    finder.scan(" ".join(word for word in command if " " not in word), "the command")
    return finder.options


def _options(line: str, place: str) -> Iterator[ThreadOption]:
    def option(value: str, counts: Sequence[int]) -> Iterator[ThreadOption]:
        if value != "0" and not _FOLLOWS.search(re.sub(r"\$\{", "$", value)):
            is_fatal = bool(counts) and "mdrun" in line
            written = f"{place} fixes the threads at {value}"
            yield ThreadOption(written, frozenset(map(str, counts)), is_fatal)

    for value in _THREADS.findall(line):
        yield from option(value, [int(value)] if _is_count(value) else [])
    for value in _TOTAL.findall(line):
        total, ranks = int(value) if _is_count(value) else 0, "".join(_RANKS.findall(line)[-1:])
        counts = [n for n in range(1, total + 1) if total % n == 0]
        if _is_count(ranks):
            counts = [n for n in counts if n * int(ranks) == total]
        yield from option(value, counts)


def _is_count(text: str) -> bool:
    return bool(re.fullmatch(r"[1-9][0-9]{0,4}", text))
