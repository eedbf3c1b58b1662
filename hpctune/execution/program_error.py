"""Finds the lines that tell why a command failed, among all that its launcher adds."""

import re
from collections.abc import Iterable, Sequence
from mmap import mmap

from hpctune.spec.files.decoration import undecorated

_START_BYTES, _END_BYTES = 2**16, 2**18  # of each stream, which are searched
_WIDTH, _LAST_LINES, _LAUNCHER_LINES = 300, 10, 3
_HEADLINE_WIDTH = 200
_BEFORE, _AFTER = 3, 5  # lines around the last error

_RANK_LABEL = re.compile(r"^(?: *\d+: (?=\D)|\[[^\]\s]+,\d+\]<std\w+>: ?|\[(?:rank)?\d+\]:? )")
_RANK = re.compile(r"(?i)(?<=rank|task|proc)\W{0,2}\d+|^\[\d+\]")
# Open MPI's messages stand between two lines of 74 dashes.
_BOX = re.compile(r"^-{74}\n((?:(?!-{74}$).*\n){1,60})-{74}$", re.MULTILINE)
_OF_OPEN_MPI = re.compile(r"mpirun|mpiexec|prte|ORTE|Open ?MPI|MPI_ABORT|Primary job|PMIx|slots")
_LAUNCHER = re.compile(
    r"(?:srun|salloc|slurmstepd[\w.-]*|aprun|mpirun|mpiexec[\w.]*): "
    r"|\[\d{4}-\d\d-\d\dT[\d:.]+\] ?error: "  # slurmstepd, from Slurm 24.11
    r"|\[[\w.-]+:\d+(?::\d+:\d+)?\] |\[(?:proxy|mpiexec)[:@]"
    r"|={80,83}$|= {3}[A-Z]{3}|YOUR APPLICATION TERMINATED|This typically refers to a problem"
    r"|Please see the FAQ page|\d+ total process|\d+ more process|MPICH (?:Notice|ERROR) \["
    r"|(?:Abort\(-?\d+\) on node .*: )?application called MPI_Abort"
    r"|forrtl: error \((?:78|69)\)"  # a rank that the launcher has ended
)
_STACK_FRAME = re.compile(
    r"\s*(?:#\d+ +0x|\d+ +0x[0-9a-f]{8}|\[ ?\d+\] .*\[0x|\S+ +[0-9A-F]{16} |Image +PC +Routine"
    r"|at \S+:\d+$|\S+\) ?\[0x[0-9a-f]+\]$)"
)
_CAUSE = re.compile(
    r"oom[-_]kill|out of memory|signal:? (?!code|15|2\b)\(?\w|segmentation|bus error"
    r"|illegal instr|time limit|unable to|not enough|execve|execvp|no such file|node failure"
    r"|invalid|unrecognized",
    re.IGNORECASE,
)
_ERROR = re.compile(
    r"(?<!\b0 )(?<!\bno )error(?!s?\s*[:=]?\s*[-+]?\d*(?:\.\d|\de[-+]\d)|_)"
    r"|fatal|exception|abort|assert|panic"
    r"|segmentation|sig(?:segv|fpe|bus|ill)|cannot|can't|could not|unable to|failed|not found"
    r"|no such file|out of memory|bad_alloc|terminate called|invalid|illegal|^ *STOP\b",
    re.IGNORECASE,
)
# How a program announces its error, as opposed to a line that only has such a word.
_ANNOUNCEMENT = re.compile(
    r"^\W*(?:fatal|error|panic|abort|assert)\b(?![^:]*\d\.\d[^:]*$)"
    r"|(?:error|exception|severe)\b[\w ()]{0,12}:"
    r"(?!\s*[-+]?[\d.]+(?:e[-+]?\d+)?$)|what\(\):|Assertion .* failed|received signal",
    re.IGNORECASE,
)


def program_error(streams: Sequence[bytes | mmap]) -> str:
    """At most about thirty lines, with what several ranks printed only once.

    The launcher is quoted only where it names a cause, such as a kill for lack of memory, or
    where the program has printed nothing.
    """
    launcher: list[str] = []
    own = [_own_lines(_searched(stream), launcher) for stream in streams]
    causes = list(_once(filter(_CAUSE.search, launcher)))[:_LAUNCHER_LINES]
    if around := [line for lines in own for line in _around_errors(lines)]:
        last_words = [] if _around_errors(own[-1]) else own[-1][-_BEFORE:]
        return "\n".join([*around, *last_words, *causes])
    last = [line for lines in own for line in lines[-(_BEFORE if causes else _LAST_LINES) :]]
    return "\n".join([*last, *causes] or launcher[:_LAUNCHER_LINES])


def headline(error: str) -> str:
    """The one line of a `program_error` that says the most."""
    lines = [" ".join(line.split()) for line in error.splitlines()] or [""]
    own = ["" if _LAUNCHER.match(line) else line for line in lines]
    ranked = ((_ANNOUNCEMENT, own), (_CAUSE, lines), (_ERROR, own))
    found = (at for kind, among in ranked for at, line in enumerate(among) if kind.search(line))
    at = next(found, len(lines) - 1)
    is_heading = lines[at].endswith(":")  # as in "Fatal error:"
    return " ".join(lines[at : at + 1 + is_heading])[:_HEADLINE_WIDTH]


def _searched(stream: bytes | mmap) -> str:
    if len(stream) > _START_BYTES + _END_BYTES:
        start, end = stream[:_START_BYTES], stream[-_END_BYTES:]
        stream = start.rpartition(b"\n")[0] + b"\n" + end.partition(b"\n")[2]  # whole lines
    return undecorated(stream[:]).decode(errors="replace").replace("\r\n", "\n")


def _own_lines(text: str, launcher: list[str]) -> list[str]:
    """Adds the others to `launcher`."""

    def take_box(box: re.Match[str]) -> str:
        if not _OF_OPEN_MPI.search(box[1]):
            return box[0]
        launcher.append(" ".join(box[1].split())[:_WIDTH])
        return ""

    own = []
    for written in dict.fromkeys(_BOX.sub(take_box, text).splitlines()):
        line = _RANK_LABEL.sub("", written[: 2 * _WIDTH].rstrip())[:_WIDTH]
        if _LAUNCHER.match(line):
            launcher.append(line)
        elif re.search(r"\w", line) and not _STACK_FRAME.match(line):
            own.append(line)
    return list(_once(own))


def _once(lines: Iterable[str]) -> Iterable[str]:
    distinct: dict[str, str] = {}
    for line in lines:
        distinct.setdefault(_RANK.sub("", line), line)
    return distinct.values()


def _around_errors(lines: list[str]) -> list[str]:
    """The first error is often the cause, as with a compiler, and the last is the verdict."""
    errors = [at for at, line in enumerate(lines) if _ERROR.search(line)]
    if not errors:
        return []
    first, last = errors[0], errors[-1]
    wanted = {*range(first, first + _BEFORE), *range(last - _BEFORE, last + _AFTER + 1)}
    shown: list[str] = []
    for at in sorted(wanted & set(range(len(lines)))):
        shown += ["..."] * bool(shown and at - 1 not in wanted) + [lines[at]]
    return shown
