"""Follows the files that a program writes in its folder, whose names are not known beforehand."""

import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from hpctune.execution.progress.tails import Tail

_MOST_FILES, _MOST_ENTRIES, _MOST_BYTES = 20, 20_000, 2**17
_LOOK_SECONDS = 0.1


class GrowingFiles:
    def __init__(self, folder: Path, original: Path) -> None:
        """`folder` is the scratch view of `original`."""
        self._folder, self._original = folder, original
        self._tails: dict[str, Tail] = {}
        self._sizes = dict(self._files())
        self._next_look = 0.0

    def read(self, now: float) -> Iterator[tuple[str, float, bytes]]:
        """New lines, with their file's name and their time."""
        if now >= self._next_look:
            began = time.monotonic()
            yield from self._look(now)
            self._next_look = now + max(_LOOK_SECONDS, 5 * (time.monotonic() - began))
        for name, tail in self._tails.items():
            yield from ((name, lines.seconds, lines.text) for lines in tail.read(now))

    def _look(self, now: float) -> Iterator[tuple[str, float, bytes]]:
        """A file is followed once it has changed twice, which a numbered snapshot never does."""
        before, self._sizes = self._sizes, dict(self._files())
        for name, size in self._sizes.items():
            is_free = name not in self._tails and len(self._tails) < _MOST_FILES
            if is_free and before.get(name, size) != size:
                tail = self._tails[name] = Tail(self._folder / name)
                if tail.start < _MOST_BYTES and not (self._original / name).exists():
                    yield name, now, tail.text(0, tail.start).rpartition(b"\n")[0] + b"\n"

    def _files(self) -> Iterator[tuple[str, int]]:
        """A link leads to a file that the program has not written."""
        waiting, left = deque([""]), _MOST_ENTRIES
        while waiting and left > 0:
            parent = waiting.popleft()
            with suppress(OSError), os.scandir(self._folder / parent) as entries:
                for entry in islice(entries, left):
                    left -= 1
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(f"{parent}{entry.name}/")
                    elif entry.is_file(follow_symlinks=False):
                        yield parent + entry.name, entry.stat().st_size
