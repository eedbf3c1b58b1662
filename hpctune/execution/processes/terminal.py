"""A pseudo-terminal for a command's output, to which any program writes each line at once."""

import os
import subprocess
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

_ROWS_AND_COLUMNS = (50, 200)
_DRAINING_SECONDS = 2.0


@contextmanager
def terminal_into(file: IO[bytes]) -> Iterator[str]:
    """Yields the terminal's path. What is written there goes to the file, unchanged."""
    master, slave = os.openpty()
    try:
        tty.setraw(slave)
        termios.tcsetwinsize(slave, _ROWS_AND_COLUMNS)
        # Not a thread, which would hold up the command whenever this process computes.
        relay = subprocess.Popen(
            ["/bin/cat"], stdin=master, stdout=file, stderr=subprocess.DEVNULL, process_group=0
        )
    except BaseException:
        os.close(slave)
        raise
    finally:
        os.close(master)
    try:
        yield os.ttyname(slave)
    finally:
        os.close(slave)
        try:
            relay.wait(_DRAINING_SECONDS)
        except subprocess.TimeoutExpired:  # a process that cannot be killed still has it open
            relay.kill()
            relay.wait()
