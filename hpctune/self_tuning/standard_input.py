"""The job's standard input, for trials to read too. None of it is consumed."""

import ctypes
import fcntl
import os
import select
import stat
from contextlib import suppress
from pathlib import Path

from hpctune.self_tuning.launch_line.parts import NotUnderstood

_MOST_PIPE_BYTES = 2**20  # what Linux lets any user's pipe hold
_MOST_COPIED_BYTES = 2**26
_WRITER_MILLISECONDS = 200  # for a writer such as `cat` to finish


def replayable_input() -> Path | bytes | None:
    """Its file, or its content, or None if there is nothing to read."""
    try:
        status = os.fstat(0)
    except OSError:
        return None
    if stat.S_ISREG(status.st_mode):
        return _of_file(status)
    if stat.S_ISFIFO(status.st_mode):
        return _of_pipe()
    return None


def _of_file(status: os.stat_result) -> Path | bytes | None:
    start = os.lseek(0, 0, os.SEEK_CUR)
    with suppress(OSError):  # a here-document has no name
        path = Path("/proc/self/fd/0").readlink()
        if not start and status.st_size and os.path.samestat(path.stat(), status):
            return path
    if status.st_size - start > _MOST_COPIED_BYTES:
        raise NotUnderstood("its standard input is too long to copy for trials")
    return os.pread(0, max(status.st_size - start, 0), start) or None


def _of_pipe() -> bytes | None:
    outlet, inlet = os.pipe()
    try:
        for end in (inlet, 0) if not _has_ended(0) else (inlet,):
            with suppress(OSError):  # past the user's limit for pipes
                fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, _MOST_PIPE_BYTES)
        has_ended = _has_ended(_WRITER_MILLISECONDS)
        size = ctypes.c_size_t(_MOST_PIPE_BYTES)
        count = ctypes.CDLL(None).tee(0, inlet, size, os.SPLICE_F_NONBLOCK)
        if count > 0 and not has_ended:
            raise NotUnderstood("trials cannot repeat its standard input, a pipe that is still fed")
        return os.read(outlet, count) if count > 0 else None
    finally:
        os.close(outlet)
        os.close(inlet)


def _has_ended(milliseconds: int) -> bool:
    """Whether the pipe has no writer left."""
    watched = select.poll()
    watched.register(0, select.POLLHUP)
    return bool(watched.poll(milliseconds))
