"""This user's processes on this node, as /proc shows them. Any of them may end at any time."""

import os
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

_LONGEST_EXEC = 2  # seconds, on a busy node


class Process(NamedTuple):
    pid: int
    name: str  # its first 15 bytes; of a script, not of its interpreter
    state: str
    parent: int
    session: int
    cpu_seconds: float
    began: float  # seconds since the node's start

    def words(self) -> list[str]:
        return read(f"{self.pid}/cmdline").split("\0")[:-1]

    def environment(self) -> dict[str, str]:
        items = (item.partition("=") for item in read(f"{self.pid}/environ").split("\0")[:-1])
        return {name: value for name, _, value in items}


def read(path: str) -> str:
    """Of a file under /proc. Empty if its process has gone."""
    try:
        return os.fsdecode(Path("/proc", path).read_bytes())
    except OSError:
        return ""


def process(pid: int) -> Process | None:
    """None once it has ended."""
    start, _, rest = read(f"{pid}/stat").rpartition(")")
    fields, tick = rest.split(), os.sysconf("SC_CLK_TCK")
    if len(fields) < 20 or fields[0] in "ZX":
        return None
    times = ((int(fields[11]) + int(fields[12])) / tick, int(fields[19]) / tick)
    return Process(pid, start.partition("(")[2], fields[0], int(fields[1]), int(fields[3]), *times)


def with_words(listed: Process) -> tuple[Process, list[str]] | None:
    """Both of the same program, although an exec changes the name and leaves no words for a moment.

    None once it has ended.
    """
    deadline = time.monotonic() + _LONGEST_EXEC
    while True:
        words, now = listed.words(), process(listed.pid)
        if not now:
            return None
        if (words and now.name == listed.name) or time.monotonic() > deadline:
            return now, words
        listed = now
        time.sleep(0.001)


def own_processes() -> dict[int, Process]:
    found = {}
    for entry in os.scandir("/proc"):
        try:
            is_own = entry.name.isdigit() and entry.stat().st_uid == os.getuid()
        except OSError:
            continue
        if is_own and (each := process(int(entry.name))):
            found[each.pid] = each
    return found


def with_descendants(roots: Collection[int], processes: Mapping[int, Process]) -> set[int]:
    found, newest = set(roots), set(roots)
    while newest := {pid for pid, each in processes.items() if each.parent in newest} - found:
        found |= newest
    return found
