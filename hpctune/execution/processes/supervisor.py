"""A small process that starts, times and cleans up after one command at a time.

It is a process of its own for three reasons. It outlives a killed campaign, sees its input
close, and ends the trial. As a subreaper it inherits the trial's daemons, so none escapes. And
Linux counts a parent's memory in its child's `max_rss`, so the parent has to be small: this file
runs as a script, and imports little.

Requests and replies are marshalled over stdin and stdout. The arguments are three file
descriptors: two receive a command's output, and the third holds its cutoff in seconds. That may
change while the command runs, which SIGCHLD announces. After the cutoff, the supervisor writes when
it last looked at the command, and for how long that had run.
"""

import ctypes
import marshal
import os
import select
import signal
import struct
import sys
import time

TYPE_CHECKING = False
if not __package__ and not TYPE_CHECKING:  # as a script, or in the meter
    sys.path.append(os.path.dirname(__file__))
    from stopwatch import TICK_SECONDS, Stopwatch
else:
    from hpctune.execution.processes.stopwatch import TICK_SECONDS, Stopwatch

GRACE_SECONDS = 2.0  # between SIGTERM and SIGKILL, in which a launcher can end its remote tasks
_UNKILLABLE_SECONDS = 30.0
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
# Of MPICH, Open MPI, Intel MPI, Omni-Path and LLVM's OpenMP, which remove them only as they finish.
_SHARED_MEMORY = (b"mpich_", b"vader_segment.", b"sm_segment.", b"Intel_MPI_", b"psm", b"__KMP_")
_prctl = ctypes.CDLL(None).prctl

# Wait status, seconds, CPU seconds, peak bytes, whether it timed out, and the seconds for which it
# was suspended and in Slurm's queue; None if interrupted.
Reply = tuple[int, float, float, int, bool, float, float] | None


class Supervisor:
    def __init__(self, stdout: int, stderr: int, cutoff: int) -> None:
        self._cutoff = cutoff
        self._streams = (os.open(os.devnull, os.O_RDONLY), stdout, stderr)
        for descriptor in (*self._streams, cutoff):
            os.set_inheritable(descriptor, False)
        self._stopped = False
        self._statuses: dict[int, int] = {}
        self._cpu_seconds, self._peak_bytes = 0.0, 0
        self._wakeups, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: setattr(self, "_stopped", True))
        self._continued = float("-inf")
        signal.signal(signal.SIGCONT, lambda *_: setattr(self, "_continued", time.monotonic()))
        _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def run(
        self,
        arguments: list[bytes],
        folder: bytes,
        env: dict[bytes, bytes],
        timeout: float | None,
        may_cut: bool,
        launches: str,
        terminal: str,
    ) -> Reply:
        """`launches` is the meter's folder. Limits leave out the time that it shows as queued."""
        self._statuses, self._cpu_seconds, self._peak_bytes = {}, 0.0, 0
        stopwatch, continued, timed_out = Stopwatch(), self._continued, True
        child, queued = os.fork(), 0.0
        if child == 0:
            self._become(arguments, folder, env, terminal)
        while timed_out and not self._stopped:
            cutoff = self._read_cutoff() if may_cut else float("inf")
            if (left := min(timeout or cutoff, cutoff) - (stopwatch.seconds - queued)) <= 0:
                break
            running = stopwatch.running - queued
            os.pwrite(self._cutoff, struct.pack("dd", stopwatch.ticked, running), 8)
            before, is_queued = stopwatch.seconds, bool(launches and _is_queued(launches))
            self._pause(min(left, TICK_SECONDS))
            stopwatch.tick(continued != (continued := self._continued))
            queued += (stopwatch.seconds - before) * is_queued
            if child in self._statuses and stopwatch.note(self._statuses[child]):
                timed_out = False
        self._end_descendants()
        status = self._statuses.get(child, signal.SIGKILL)
        status = status if _has_ended(status) else signal.SIGKILL
        # Slurm signals a job's processes one by one, and may have reached the trial first. It
        # sends SIGCONT to all beforehand, which gives away a trial that exits as if it were done.
        if time.monotonic() - self._continued < GRACE_SECONDS:
            self._pause_until_stopped(GRACE_SECONDS)
        elif not timed_out and may_be_cancelled(status):
            self._pause_until_stopped(0.25)
        if self._stopped:
            return None
        used = (stopwatch.seconds, self._cpu_seconds, self._peak_bytes)
        return int(status), *used, timed_out, stopwatch.suspended, queued

    def _read_cutoff(self) -> float:
        return memoryview(os.pread(self._cutoff, 8, 0)).cast("d")[0]

    def _become(
        self, arguments: list[bytes], folder: bytes, env: dict[bytes, bytes], terminal: str
    ) -> None:
        try:
            signal.set_wakeup_fd(-1)
            for number in (*_STOP_SIGNALS, signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            os.setsid()
            _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
            for target, descriptor in enumerate(self._streams):
                os.dup2(descriptor, target)
            if terminal:
                os.dup2(os.open(terminal, os.O_WRONLY | os.O_NOCTTY), 1)
            os.chdir(folder)
            os.execvpe(arguments[0], arguments, env)
        except OSError as error:
            os.write(2, b"cannot run %s: %s\n" % (arguments[0], os.fsencode(str(error.strerror))))
        finally:
            os._exit(127)

    def _pause(self, seconds: float) -> None:
        """Sleep until a signal arrives or the campaign goes away, then reap."""
        watched = [self._wakeups] if self._stopped else [self._wakeups, 0]
        ready, _, _ = select.select(watched, [], [], max(seconds, 0))
        if 0 in ready:
            self._stopped = True
        if self._wakeups in ready:
            os.read(self._wakeups, 4096)
        self._reap()

    def _pause_until_stopped(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self._stopped and time.monotonic() < deadline:
            self._pause(deadline - time.monotonic())

    def _reap(self) -> bool:
        """Collect the children that have ended, and say whether any are left."""
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            self._statuses[pid] = status
            if _has_ended(status):
                self._cpu_seconds += usage.ru_utime + usage.ru_stime
                self._peak_bytes = max(self._peak_bytes, usage.ru_maxrss * 1024)

    def _end_descendants(self) -> None:
        began, warned = time.monotonic(), set[int]()
        while self._reap() and (waited := time.monotonic() - began) < _UNKILLABLE_SECONDS:
            for pid in descendants(os.getpid()):
                if waited > GRACE_SECONDS or pid not in warned:
                    warned.add(pid)
                    try:
                        os.kill(pid, signal.SIGKILL if waited > GRACE_SECONDS else signal.SIGTERM)
                    except OSError:
                        continue
            self._pause(0.05)


def _is_queued(launches: str) -> bool:
    return any(name.endswith(".queued") for name in next(os.walk(launches), ("", [], []))[2])


def _has_ended(status: int) -> bool:
    return os.WIFEXITED(status) or os.WIFSIGNALED(status)


def may_be_cancelled(status: int) -> bool:
    code = os.waitstatus_to_exitcode(status)
    return any(code in (-number, 128 + number) for number in (*_STOP_SIGNALS, signal.SIGKILL))


def children_by_parent() -> dict[int, list[int]]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:
                parent = int(stat.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
        children.setdefault(parent, []).append(int(name))
    return children


def descendants(root: int) -> list[int]:
    children, found = children_by_parent(), [root]
    for pid in found:
        found += children.pop(pid, [])
    return found[1:]


def unlink_shared_memory(pids: list[int]) -> None:
    """Of processes that are about to be ended, or each trial would leave some on the node."""
    for pid in pids:
        try:
            with open(f"/proc/{pid}/maps", "rb") as maps:
                names = {line.partition(b" /dev/shm/")[2].strip() for line in maps}
            for name in names:
                if name.startswith(_SHARED_MEMORY) and not name.endswith(b" (deleted)"):
                    os.unlink(b"/dev/shm/" + name)
        except OSError:
            continue


def main() -> None:
    supervisor = Supervisor(*map(int, sys.argv[1:]))
    try:
        while True:
            os.write(1, marshal.dumps(supervisor.run(*marshal.load(sys.stdin.buffer))))
    except (EOFError, BrokenPipeError):
        return


if __name__ == "__main__":
    main()
