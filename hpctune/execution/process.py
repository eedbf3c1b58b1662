"""Runs commands through a supervisor, and gives access to their output."""

import fcntl
import marshal
import math
import mmap
import os
import signal
import struct
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from hpctune.errors import HpctuneError
from hpctune.execution.trial import Interrupted
from hpctune.machine import host_name

LOG_BYTES = 2000  # kept of each stream when a command fails


@dataclass(frozen=True)
class Ended:
    exit_status: int  # 128 + N after signal N, as in a shell
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    timed_out: bool
    signal: int | None

    def __str__(self) -> str:
        if self.signal:
            return f"was ended by signal {self.signal} ({signal.strsignal(self.signal)})"
        return f"exited with status {self.exit_status}"


class Processes:
    """One command at a time. `stdout` and `stderr` hold the output of the latest."""

    def __init__(self) -> None:
        # Files, not pipes: nothing has to read while the trial is timed. Having no name, they
        # leave nothing behind after a kill.
        self.stdout = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self.stderr = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        descriptors = [self.stdout.fileno(), self.stderr.fileno()]
        for descriptor in descriptors:
            fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_APPEND)
        self._cutoff = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self.reset_cutoff()
        descriptors.append(self._cutoff.fileno())
        script = Path(__file__).with_name("supervisor.py")
        self._supervisor = subprocess.Popen(
            [sys.executable, "-I", "-S", script, *map(str, descriptors)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=descriptors,
            start_new_session=True,
        )
        assert self._supervisor.stdin and self._supervisor.stdout
        self._requests, self._replies = self._supervisor.stdin, self._supervisor.stdout
        self.interrupted = False

    def run(
        self,
        arguments: Sequence[str],
        folder: Path,
        env: Mapping[str, str],
        timeout: float | None = None,
        may_cut: bool = False,
    ) -> Ended:
        self.stdout.truncate(0)
        self.stderr.truncate(0)
        request = (
            [os.fsencode(word) for word in arguments or [""]],
            os.fsencode(folder),
            {os.fsencode(name): os.fsencode(value) for name, value in env.items()},
            timeout,
            may_cut,
        )
        try:
            self._requests.write(marshal.dumps(request))
            self._requests.flush()
            reply = marshal.load(self._replies)
        except (EOFError, OSError, ValueError):
            if not self.interrupted:
                raise HpctuneError(
                    f"the supervisor of trials on {host_name()} was killed"
                ) from None
            reply = None
        if reply is None:
            raise Interrupted(f"a trial on {host_name()} was interrupted")
        code = os.waitstatus_to_exitcode(reply[0])
        _, seconds, cpu_seconds, peak_bytes, timed_out = reply
        killer = -code if code < 0 else None
        return Ended(
            128 + killer if killer else code, seconds, cpu_seconds, peak_bytes, timed_out, killer
        )

    def reset_cutoff(self) -> None:
        self._write_cutoff(math.inf)

    def cut(self, seconds: float) -> None:
        """A further timeout for commands that `may_cut`, also one that is running."""
        self._write_cutoff(seconds)
        self._supervisor.send_signal(signal.SIGCHLD)

    def _write_cutoff(self, seconds: float) -> None:
        os.pwrite(self._cutoff.fileno(), struct.pack("d", seconds), 0)

    def log(self) -> str:
        """The end of what the latest command wrote, stderr last."""
        ends = (mapped(stream)[-LOG_BYTES:].rstrip() for stream in (self.stdout, self.stderr))
        return b"\n".join(filter(None, ends)).decode(errors="replace")

    def interrupt(self) -> None:
        """End the running command and refuse further ones. Any thread may call this."""
        self.interrupted = True
        with suppress(OSError):
            self._requests.close()

    def close(self) -> None:
        self.interrupt()
        self._supervisor.wait()
        for file in (self._replies, self.stdout, self.stderr, self._cutoff):
            file.close()


def mapped(file: IO[bytes]) -> bytes | mmap.mmap:
    """A file's content, without loading it."""
    size = os.fstat(file.fileno()).st_size
    return mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) if size else b""
