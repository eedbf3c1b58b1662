"""Runs the user's command, and lets its input, output, signals and exit status pass through."""

import fcntl
import logging
import math
import os
import select
import signal
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import IO, NoReturn

from hpctune.execution.processes.commands import Ended, Watch, memory_of, size_of
from hpctune.execution.processes.memory import Sampler
from hpctune.execution.processes.stopwatch import TICK_SECONDS, Stopwatch
from hpctune.execution.processes.supervisor import GRACE_SECONDS, descendants, may_be_cancelled
from hpctune.guard.channel import state
from hpctune.launch.exec_command import CannotRun
from hpctune.production.children import GuardsChild, OwnChild, Usage
from hpctune.spec.files.limits import MAX_OUTPUT_BYTES

TIMED_OUT = 124  # as from `timeout`
# After SIGCONT, it has been suspended, or Slurm is about to end it.
_PASSED_ON = ("TERM", "INT", "QUIT", "HUP", "USR1", "USR2", "ALRM", "URG", "CONT")
_log = logging.getLogger(__name__)
_ORDERED_WRITES, _ORDERED_WRITES_PER_SECOND = 2000, 200


class ForegroundProcess:
    def __init__(self, copies: Sequence[IO[bytes]], timeout: float | None) -> None:
        """`copies` receive stdout and stderr. With none, the command has hpctune's own."""
        self._copies, self._timeout = copies, timeout
        self._child = GuardsChild(state.guard) if state.guard else OwnChild()
        self.was_signalled = self.timed_out = False
        self._has_ended, self._code = threading.Event(), 0
        self._suspended, self._continued = 0.0, 0.0
        self._sampler: Sampler | None = None

    def run(
        self,
        arguments: Sequence[str],
        folder: Path,
        env: Mapping[str, str],
        watch: Watch | None = None,
    ) -> Ended:
        """A `watch` only looks, and never ends the command."""
        self._poll = watch.poll if watch else None
        before = {
            number: signal.signal(number, self._note_signal)
            for number in (getattr(signal, f"SIG{name}") for name in _PASSED_ON)
            if signal.getsignal(number) != signal.SIG_IGN
        }
        try:
            status, seconds, cpu_seconds, peak = self._run(arguments, folder, env)
            # Slurm signals a job's processes one by one, and may have reached the command first.
            if may_be_cancelled(status) and not (self.was_signalled or self.timed_out):
                time.sleep(0.25)
        finally:
            for number, handler in before.items():
                signal.signal(number, signal.SIG_DFL if number == signal.SIGINT else handler)
        self.was_signalled |= self._code in (-signal.SIGPIPE, 128 + signal.SIGPIPE)  # by its reader
        if self._continued:
            is_recent = time.monotonic() - self._continued < GRACE_SECONDS
            self.was_signalled |= is_recent or not self._suspended
        seconds = max(seconds - self._suspended, 0)
        memory = memory_of(self._sampler or Sampler(os.getpid()), peak)
        used = (seconds, cpu_seconds, peak)
        return Ended(self._code, *used, self.timed_out, self._suspended, memory=memory)

    def exit_like_command(self) -> NoReturn:
        self._child.exit_like(TIMED_OUT if self.timed_out else self._code)

    def _run(self, arguments: Sequence[str], folder: Path, env: Mapping[str, str]) -> Usage:
        tee, helpers = _Tee(self._copies, self._child.close_stream), []
        try:
            # Before the command, since a limit may deny a thread.
            for job in [tee.run] * bool(self._copies) + [self._watch]:
                helper = threading.Thread(target=self._child.assist, args=[job], daemon=True)
                with nullcontext() if self._copies or self._timeout else suppress(RuntimeError):
                    helper.start()
                    helpers.append(helper)
            try:
                self._child.start(arguments, folder, env, tee.pipes)
            except OSError as cause:
                raise CannotRun(arguments[0], cause) from None
            usage = self._child.wait()
            self._code = os.waitstatus_to_exitcode(usage[0])
            return usage
        finally:
            self._has_ended.set()
            tee.finish()
            for helper in helpers:
                helper.join()

    def _note_signal(self, number: int, _: object) -> None:
        if number == signal.SIGCONT:
            self._continued = time.monotonic()
        else:
            self.was_signalled = True
        self._child.pass_on(number)

    def _watch(self) -> None:
        while not (pid := self._child.pid):
            if self._has_ended.wait(0.01):
                return
        sampler = self._sampler = Sampler(pid)
        stopwatch, limit = Stopwatch(), self._timeout or math.inf
        due = 0.0 if self._poll else math.inf
        while stopwatch.seconds < limit:
            has_ended = self._has_ended.wait(min(min(limit, due) - stopwatch.seconds, TICK_SECONDS))
            stopwatch.tick()
            if stopwatch.suspended > self._suspended:
                # Any thread may have taken SIGCONT, and its handler waits until the main one wakes.
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGCONT)
            self._suspended = stopwatch.suspended
            if has_ended:
                return
            sampler.sample()
            if self._poll and stopwatch.seconds >= due:
                due = stopwatch.seconds + (self._poll(stopwatch.seconds) or math.inf)
        if not (child := self._child.pid):
            return
        self.timed_out, tree = True, [child, *descendants(child)]
        self._child.time_out()
        _log.warning(
            "ending the command, which is still running at the campaign file's [trial] timeout "
            "(%g s); it was exploring a configuration that may be slow",
            self._timeout,
        )
        for number in (signal.SIGTERM, signal.SIGKILL):
            for pid in tree:
                with suppress(OSError):
                    os.kill(pid, number)
            deadline = time.monotonic() + GRACE_SECONDS
            while (
                tree := [pid for pid in tree if Path(f"/proc/{pid}").exists()]
            ) and time.monotonic() < deadline:
                time.sleep(0.02)


class _Tee:
    """Passes stdout and stderr on, and copies each by itself, as a campaign's trial has them.

    Both may go to one file, so their order is kept: each pipe holds a single write, and epoll tells
    which filled first. That would slow a command that prints very often, which gets plain pipes.
    """

    def __init__(self, copies: Sequence[IO[bytes]], on_close: Callable[[int], None]) -> None:
        self._on_close = on_close
        self.inlets: list[int] = []
        self._outlets: dict[int, tuple[int, IO[bytes]]] = {}
        self._ready, (self._finished, self._finish) = select.epoll(), os.pipe()
        self._ready.register(self._finished, select.EPOLLIN)
        for target, copy in enumerate(copies, 1):
            outlet, inlet = os.pipe2(os.O_DIRECT | os.O_CLOEXEC)
            fcntl.fcntl(outlet, fcntl.F_SETPIPE_SZ, select.PIPE_BUF)
            os.set_blocking(outlet, False)
            self._ready.register(outlet, select.EPOLLIN | select.EPOLLET)
            self._outlets[outlet] = target, copy
            self.inlets.append(inlet)
        self.pipes = [*self.inlets, *self._outlets]

    def finish(self) -> None:
        os.close(self._finish)

    def run(self) -> None:
        began, writes, is_ordered = time.monotonic(), 0, True
        last_passes = 2  # a daemon that the command left may write for ever
        while last_passes:
            for ready, _ in self._ready.poll():
                last_passes -= ready == self._finished
                writes += 1
                if ready in self._outlets:
                    self._copy(ready)
            allowed = _ORDERED_WRITES + _ORDERED_WRITES_PER_SECOND * (time.monotonic() - began)
            if is_ordered and writes > allowed:
                is_ordered = False
                self._widen()
        for descriptor in (*self._outlets, *self.inlets, self._finished):
            os.close(descriptor)

    def _widen(self) -> None:
        for outlet, (target, _) in self._outlets.items():
            self._ready.modify(outlet, select.EPOLLIN)
            inlet = self.inlets[target - 1]
            fcntl.fcntl(inlet, fcntl.F_SETFL, fcntl.fcntl(inlet, fcntl.F_GETFL) & ~os.O_DIRECT)
            with suppress(OSError):  # past the user's limit for pipes
                fcntl.fcntl(inlet, fcntl.F_SETPIPE_SZ, 1 << 16)

    def _copy(self, outlet: int) -> None:
        target, copy = self._outlets[outlet]
        try:
            chunk = os.read(outlet, 1 << 20)
        except BlockingIOError:
            return
        with suppress(OSError):  # a full /tmp costs the metrics, and not the output
            if size_of(copy) <= MAX_OUTPUT_BYTES:
                copy.write(chunk)
        try:
            while chunk:
                select.select([], [target], [])
                chunk = chunk[os.write(target, chunk) :]
        except OSError:  # the command gets the broken pipe that it would have had
            del self._outlets[outlet]
            self._ready.unregister(outlet)
            os.close(outlet)
            self._on_close(target)
