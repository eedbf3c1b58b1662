"""Reads the whole lines that a running program adds to a file, with the time of their arrival."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from hpctune.shared_storage import fresh

_FILE_CLOCK_TICK = 0.011
_COMPARED_BYTES, _MOST_BYTES, _LONGEST_LINE = 256, 2**24, 2**16
_LINE_ENDS = bytes.maketrans(b"\r", b"\n")


class Lines(NamedTuple):
    seconds: float
    offset: int
    text: bytes  # each carriage return has become a newline


class Tail:
    """Made before the program starts, so that it can leave out what an earlier run wrote."""

    def __init__(self, source: Path | IO[bytes]) -> None:
        self.source = source
        self.start = 0  # where this run's lines begin
        self.rewrites = 0
        self._offset, self._recent, self._partial = 0, b"", b""
        self._polled = self._written = 0.0
        self._old_inode = 0
        if isinstance(source, Path):
            with suppress(OSError), _opened(source) as file:
                status = os.fstat(file.fileno())
                self.start = self._offset = status.st_size
                self._old_inode = status.st_ino
                self._recent = self._read_recent(file.fileno())

    def read(self, now: float) -> list[Lines]:
        """`now` is in seconds of the program's run. A half-written line is left for later."""
        found: list[Lines] = []
        if isinstance(self.source, Path):
            # Opened each time, since it may have been replaced, and for NFS to fetch its size.
            with suppress(OSError), _opened(self.source) as file:
                found = self._read(file.fileno(), now)
        else:
            found = self._read(self.source.fileno(), now)
        self._polled = now
        return found

    def _read(self, descriptor: int, now: float) -> list[Lines]:
        status = os.fstat(descriptor)
        age = time.time() - status.st_mtime
        if isinstance(self.source, Path) and self._is_rewritten(descriptor, status):
            self.start, self._offset, self._recent, self._partial = 0, 0, b"", b""
            self._old_inode = 0
            self.rewrites += 1
        # The file's own time is finer than the polling, unless it is from a server's clock.
        is_credible = 0 <= age <= now - self._polled + _FILE_CLOCK_TICK
        written = max(now - age, self._polled) if is_credible else now
        found = []
        while (size := min(status.st_size - self._offset, _MOST_BYTES)) > 0:
            if not (new := os.pread(descriptor, size, self._offset)):
                break
            found += self._split(new, written)
        return found

    def _split(self, new: bytes, written: float) -> list[Lines]:
        offset, found = self._offset - len(self._partial), []
        self._offset += len(new)
        self._recent = (self._recent + new[-_COMPARED_BYTES:])[-_COMPARED_BYTES:]
        if self._partial and new.startswith(b"\r"):  # as in "\rstep 5", which was whole before
            found.append(Lines(self._written, offset, self._partial + b"\n"))
            offset, self._partial, new = offset + len(self._partial) + 1, b"", new[1:]
        text = self._partial + (new.translate(_LINE_ENDS) if b"\r" in new else new)
        end = text.rfind(b"\n") + 1
        self._partial, self._written = text[end:][-_LONGEST_LINE:], written
        return [*found, Lines(written, offset, text[:end])] if end else found

    def _is_rewritten(self, descriptor: int, status: os.stat_result) -> bool:
        is_replaced = self._old_inode not in (0, status.st_ino)
        return is_replaced or self._read_recent(descriptor) != self._recent

    def _read_recent(self, descriptor: int) -> bytes:
        count = min(self._offset, _COMPARED_BYTES)
        return os.pread(descriptor, count, self._offset - count)

    def text(self, begin: int, end: int) -> bytes:
        """Of lines that it has read before."""
        if not isinstance(self.source, Path):
            return os.pread(self.source.fileno(), end - begin, begin).translate(_LINE_ENDS)
        with suppress(OSError), _opened(self.source) as file:
            return os.pread(file.fileno(), end - begin, begin).translate(_LINE_ENDS)
        return b""


def _opened(path: Path) -> IO[bytes]:
    return open(fresh(path), "rb", 0, opener=lambda name, how: os.open(name, how | os.O_NONBLOCK))
