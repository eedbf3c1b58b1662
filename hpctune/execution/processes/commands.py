"""Runs commands through a supervisor, and gives access to their output."""

import fcntl
import marshal
import math
import mmap
import os
import resource
import select
import signal
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from hpctune.errors import HpctuneError
from hpctune.execution.processes.ending import PROGRAM_GRACE_SECONDS, kill_programs
from hpctune.execution.processes.memory import Sampler, Series
from hpctune.execution.processes.stopwatch import TICK_SECONDS
from hpctune.execution.processes.supervisor import (
    GRACE_SECONDS,
    descendants,
    unlink_shared_memory,
)
from hpctune.execution.processes.terminal import terminal_into
from hpctune.execution.program_error import program_error
from hpctune.execution.trial import Interrupted
from hpctune.machine import host_name
from hpctune.spec.files.limits import MAX_OUTPUT_BYTES, over

LOG_BYTES = 2000  # kept of each stream when a command fails
KEPT_BYTES = 16 * 2**20  # of each stream of a command that had to be ended
_WATCH_SECONDS, _CLOCK_WAIT_SECONDS = 0.25, 0.005
_CUTOFF, _CLOCK = struct.Struct("d"), struct.Struct("dd")


@dataclass(frozen=True)
class Ended:
    code: int  # -N after signal N
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    timed_out: bool
    suspended: float = 0.0  # seconds, which are not in `seconds`
    queued: float = 0.0  # seconds of `seconds` in Slurm's queue
    printed_too_much: bool = False
    # Empty if some of its processes could not be seen.
    memory: tuple[Series, ...] = field(default=(), compare=False)

    @property
    def exit_status(self) -> int:
        """As in a shell."""
        return 128 - self.code if self.code < 0 else self.code

    def __str__(self) -> str:
        if self.printed_too_much:
            return f"printed {over(MAX_OUTPUT_BYTES)}; have it print less, or into a file"
        if self.code < 0:
            return f"was ended by signal {-self.code} ({signal.strsignal(-self.code)})"
        return f"exited with status {self.exit_status}"


@dataclass(frozen=True)
class Watch:
    """Follows a command while it runs, and may end it, which then counts as a timeout."""

    # Takes the command's run time. Returns the seconds until its next call, or None for the end.
    poll: Callable[[float], float | None]
    has_terminal: bool = False  # as its stdout
    before_end: Callable[[list[int]], None] | None = None  # given the command's processes
    spent: float = 0.0  # seconds of the cutoff, by an earlier attempt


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
        self._sampler = Sampler(self._supervisor.pid, counts_root=False)
        self.on_sample: Callable[[int], None] | None = None  # given the command's bytes

    def run(
        self,
        arguments: Sequence[str],
        folder: Path,
        env: Mapping[str, str],
        timeout: float | None = None,
        may_cut: bool = False,
        launches: Path | None = None,
        watch: Watch | None = None,
    ) -> Ended:
        self.stdout.truncate(0)
        self.stderr.truncate(0)
        request = (
            [os.fsencode(word) for word in arguments or [""]],
            os.fsencode(folder),
            {os.fsencode(name): os.fsencode(value) for name, value in env.items()},
            timeout,
            may_cut or bool(watch),
            str(launches or ""),
        )
        os.pwrite(self._cutoff.fileno(), bytes(_CLOCK.size), _CUTOFF.size)
        sampler = self._sampler = Sampler(self._supervisor.pid, counts_root=False)
        has_terminal = watch and watch.has_terminal
        with terminal_into(self.stdout) if has_terminal else nullcontext("") as terminal:
            with suppress(OSError, ValueError):  # there is then no reply either
                self._requests.write(marshal.dumps((*request, terminal)))
                self._requests.flush()
            ended_at = self._follow(watch, may_cut) if watch else None
            ended = self._take_reply()
        ended = replace(ended, memory=memory_of(sampler, ended.peak_bytes))
        if ended_at is not None:
            self._write_cutoff(self._cut_at)
            ended = replace(ended, timed_out=True, seconds=ended_at + ended.queued)
        if self.has_too_much_output():
            ended = replace(ended, code=ended.code or 1, timed_out=False, printed_too_much=True)
        if ended.timed_out or ended.printed_too_much:  # each failed trial's folder gets a copy
            for stream in (self.stdout, self.stderr):
                _keep_end(stream)
        return ended

    def _take_reply(self) -> Ended:
        try:
            self._await_reply()
            reply = marshal.load(self._replies)
        except (EOFError, OSError, ValueError):
            if not self.interrupted:
                raise HpctuneError(
                    f"the supervisor of trials on {host_name()} was killed"
                ) from None
            reply = None
        if reply is None:
            raise Interrupted(f"a trial on {host_name()} was interrupted")
        return Ended(os.waitstatus_to_exitcode(reply[0]), *reply[1:])

    def _has_reply(self, seconds: float) -> bool:
        replies = select.poll()
        replies.register(self._replies, select.POLLIN)
        deadline = time.monotonic() + seconds
        while not replies.poll(1000 * max(min(deadline, self._sampler.due) - time.monotonic(), 0)):
            if (sample := self._sampler.sample()) and self.on_sample:
                self.on_sample(1024 * (sample[1] + sample[2]))
            if time.monotonic() >= deadline:
                return False
        return True

    def _follow(self, watch: Watch, may_cut: bool) -> float | None:
        """Returns the command's run time if it was ended here."""
        pause, now = _CLOCK_WAIT_SECONDS, 0.0
        while not (self._has_reply(pause) or self.has_too_much_output()):
            ticked, seconds = _CLOCK.unpack(
                os.pread(self._cutoff.fileno(), _CLOCK.size, _CUTOFF.size)
            )
            # After a suspension, this thread may wake before the supervisor has seen it.
            if (since := time.monotonic() - ticked) > 2 * TICK_SECONDS:
                pause = _CLOCK_WAIT_SECONDS
                continue
            now = max(now, seconds + since)
            # A little early, or the supervisor would end it in the slow way.
            is_cut = may_cut and now + watch.spent + TICK_SECONDS >= self._cut_at
            if (wanted := watch.poll(now)) is None or is_cut:
                self._end(watch)
                return now
            pause = wanted
        return None

    def _end(self, watch: Watch) -> None:
        unlink_shared_memory(pids := descendants(self._supervisor.pid))
        if watch.before_end:
            watch.before_end(pids)
        self._write_cutoff(0)
        self._supervisor.send_signal(signal.SIGCHLD)
        if not self._has_reply(PROGRAM_GRACE_SECONDS):
            kill_programs(self._supervisor.pid)

    def _await_reply(self) -> None:
        """Meanwhile, a command that prints without end must not fill the disk."""
        number, seconds = signal.SIGTERM, _WATCH_SECONDS
        while not self._has_reply(seconds):
            if self.has_too_much_output():
                for pid in descendants(self._supervisor.pid):
                    with suppress(OSError):
                        os.kill(pid, number)
                number, seconds = signal.SIGKILL, GRACE_SECONDS

    def set_soft_limits(self, limits: Sequence[int]) -> None:
        """Of later commands, by resource."""
        for kind, soft in enumerate(limits):
            resource.prlimit(self._supervisor.pid, kind, (soft, resource.getrlimit(kind)[1]))

    def has_too_much_output(self) -> bool:
        return size_of(self.stdout) + size_of(self.stderr) > MAX_OUTPUT_BYTES

    def reset_cutoff(self) -> None:
        self._cut_at = math.inf
        self._write_cutoff(math.inf)

    def cut(self, seconds: float) -> None:
        """A further timeout for commands that `may_cut`, also one that is running."""
        self._cut_at = seconds
        self._write_cutoff(seconds)
        self._supervisor.send_signal(signal.SIGCHLD)

    def _write_cutoff(self, seconds: float) -> None:
        os.pwrite(self._cutoff.fileno(), _CUTOFF.pack(seconds), 0)

    def log(self) -> str:
        """The end of what the latest command wrote, stderr last."""
        ends = (mapped(stream)[-LOG_BYTES:].rstrip() for stream in (self.stdout, self.stderr))
        return b"\n".join(filter(None, ends)).decode(errors="replace")

    def error(self) -> str:
        """The lines that tell why the latest command failed."""
        return program_error([mapped(self.stdout), mapped(self.stderr)])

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


def memory_of(sampler: Sampler, peak_bytes: int) -> tuple[Series, ...]:
    return () if sampler.has_missed_tasks else (sampler.series(peak_bytes),)


def size_of(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _keep_end(stream: IO[bytes]) -> None:
    if size_of(stream) > KEPT_BYTES:
        end = mapped(stream)[-KEPT_BYTES:]
        stream.truncate(0)
        stream.write(end)


def mapped(file: IO[bytes]) -> bytes | mmap.mmap:
    """A file's content, without loading it."""
    size = size_of(file)
    return mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) if size else b""
