"""Measures the tasks of a launch, since from outside only the launcher can be seen.

    meter.py launch|production|short FOLDER HOME COUNT LAUNCHER... COMMAND...
    meter.py task|short-task FOLDER COMMAND...

The first is what `{launch}` starts. It runs the launcher, which has COUNT words, with the second
around each task, and sums up their records in FOLDER. Signals and the exit status pass through. In
`production` the work is the user's, so what cannot be measured safely runs unmeasured. A `short`
launch is ended early, so its tasks are recorded beforehand, on RECORD_SIGNAL. This file runs as a
script, once for each task, so it imports little.
"""

import _signal as signal  # type: ignore[import-not-found]  # without the enums of `signal`
import ctypes
import marshal
import os
import resource
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn
if __name__ == "__main__" and not TYPE_CHECKING:
    sys.path.append(os.path.dirname(__file__))
    from energy_counters import TaskEnergy
    from memory import METER_NAME, Sampler, Series, node_name
    from sentinel import Sentinel
    from stopwatch import TICK_SECONDS, Stopwatch
else:
    from hpctune.execution.processes.energy_counters import TaskEnergy
    from hpctune.execution.processes.memory import METER_NAME, Sampler, Series, node_name
    from hpctune.execution.processes.sentinel import Sentinel
    from hpctune.execution.processes.stopwatch import TICK_SECONDS, Stopwatch

SUMMARY = ".launch"
QUEUED = ".queued"  # a file that exists while a launch waits for its job to start
RECORD_SIGNAL = signal.SIGUSR1  # launchers pass it on, whereas on SIGTERM srun kills the meters too
_METER = (sys.executable, "-I", "-S", __file__)
# Drops the meter's $0 words where it cannot start, as on a node or in a container without hpctune.
_IF_IT_STARTS = '{ "${@:1:4}"; } </dev/null &>/dev/null || shift "$0"; exec "$@"'
_JOB_CONTROL = {signal.SIGTTIN, signal.SIGTTOU}
# On SIGTSTP, the meter stays awake to see whether the command stops.
_NOT_PASSED_ON = (signal.SIGCHLD, signal.SIGTSTP)
_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15

# Seconds, CPU seconds, peak bytes, the Slurm step or -1, seconds of suspension, and its memory,
# unless some of its processes could not be seen. Then its node, and what `TaskEnergy` gives.
Task = tuple[float, float, int, int, float, Series | None, str, tuple[float, float] | str]


def launch_words(
    folder: str, home: str, launcher: list[str], in_production: bool = False, is_short: bool = False
) -> tuple[str, ...]:
    role = "production" if in_production else "short" if is_short else "launch"
    return (*_meter([role, folder, home, str(len(launcher))], in_production), *launcher)


def task_words(records: str, is_optional: bool, is_short: bool = False) -> list[str]:
    return _meter(["short-task" if is_short else "task", records], is_optional)


def read(folder: str, suffix: str = "") -> list[tuple]:  # type: ignore[type-arg]
    records = []
    for name in next(os.walk(folder), ("", [], []))[2]:
        try:
            with open(os.path.join(folder, name), "rb") as file:
                records += [marshal.load(file)] if name.endswith(suffix) else []
        except (OSError, EOFError, ValueError):  # its writer was killed, or the disk is full
            continue
    return records


def launch(
    folder: str,
    home: str,
    launcher: list[str],
    command: list[str],
    is_job: bool,
    began: float,
    is_short: bool = False,
) -> int:
    records = os.path.join(folder, os.urandom(8).hex())
    starts = [0, *(at + 1 for at, word in enumerate(command) if word == ":")]  # of each program
    try:
        os.makedirs(records)
    except OSError:
        starts = []
    if is_job and any(word.startswith("--bcast") for word in launcher + command):
        starts = []  # srun would copy the meter to the nodes, in the program's place
    for start in reversed(starts):
        if (at := start + _program_position(command[start:], home, is_job)) < len(command):
            around = task_words(records, is_job, is_short)
            command[at : at + 1] = [*around, _located(command[at], home)]
    name = os.path.basename(launcher[0])
    queues = name == "salloc" or (name == "srun" and "SLURM_JOB_ID" not in os.environ)
    if queues and records in command:
        _write(records + QUEUED, ())
    status, _, stopwatch = _run([_located(launcher[0], home), *launcher[1:], *command])
    _leave_queue(records)
    tasks = read(records)
    summarise(records, began, time.monotonic() - stopwatch.suspended, tasks)
    return status


def summarise(records: str, began: float, ended: float, tasks: list[Task]) -> None:
    _write(records + SUMMARY, (began, ended, _cpu_seconds(), tasks))


def task(folder: str, command: list[str], is_short: bool = False) -> int:
    for path in (folder, command[0]):
        if "/" in path and not os.path.exists(path):
            _look_again(path)
    if os.environ.get("SLURM_PROCID", "0") == "0":
        _leave_queue(folder)
    step, is_recorded = os.environ.get("SLURM_STEP_ID", ""), False
    sampler, energy = Sampler(os.getpid(), counts_root=False), TaskEnergy()

    def record(stopwatch: Stopwatch, cpu_seconds: float, peak_bytes: int) -> None:
        nonlocal is_recorded
        if not is_recorded:
            used = (stopwatch.seconds, cpu_seconds, peak_bytes, int(step) if step.isdigit() else -1)
            memory = None if sampler.has_missed_tasks else sampler.series(peak_bytes)
            whole = (*used, stopwatch.suspended, memory, node_name(), energy.used())
            _write(os.path.join(folder, os.urandom(8).hex()), whole)
        is_recorded = True

    def record_early(stopwatch: Stopwatch) -> None:
        import supervisor  # type: ignore[import-not-found]

        supervisor.unlink_shared_memory(pids := supervisor.descendants(os.getpid()))
        record(stopwatch, *_used_so_far(pids))

    status, usage, stopwatch = _run(
        command, record_early if is_short else None, sampler.sample, energy.poll
    )
    record(stopwatch, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
    return status


def _used_so_far(pids: list[int]) -> tuple[float, int]:
    """CPU seconds and peak bytes, of processes that still run."""
    ticks, peak = 0, 0
    for pid in pids:
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:
                ticks += sum(map(int, stat.read().rpartition(b")")[2].split()[11:15]))
            with open(f"/proc/{pid}/status", "rb") as status:
                peak = max(peak, int(status.read().partition(b"VmHWM:")[2].split()[0]))
        except (OSError, IndexError):
            continue
    return ticks / os.sysconf("SC_CLK_TCK"), peak * 1024


def _meter(words: list[str], is_optional: bool) -> list[str]:
    words = [*_METER, *words]
    guard = ["/bin/bash", "--norc", "-pc", _IF_IT_STARTS, str(len(words))]
    return guard + words if is_optional else words


def _leave_queue(records: str) -> None:
    try:
        os.unlink(records + QUEUED)
    except OSError:
        return


def _cpu_seconds() -> float:
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _write(path: str, record: tuple[object, ...]) -> None:
    try:
        with open(path, "wb") as file:
            marshal.dump(record, file)  # type: ignore[arg-type]
    except OSError:
        return


def _look_again(path: str) -> None:
    """Another node has made it, and this one may remember that it was missing."""
    from pathlib import Path

    sys.path.append(str(Path(__file__).parents[3]))
    from hpctune.shared_storage import fresh

    fresh(Path(path))


def _run(
    command: list[str],
    record: "Callable[[Stopwatch], None] | None" = None,
    *samplers: "Callable[[], object]",
) -> tuple[int, resource.struct_rusage, Stopwatch]:
    stopwatch = Stopwatch()
    with open("/proc/self/environ", "rb") as original:  # without the locale that Python adds
        env = dict(item.split(b"=", 1) for item in original.read().split(b"\0") if b"=" in item)
    prctl, awaited = ctypes.CDLL(None).prctl, signal.valid_signals() - _JOB_CONTROL
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    prctl(_PR_SET_NAME, METER_NAME, 0, 0, 0)
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if (child := os.fork()) == 0:
        try:
            prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
            signal.signal(signal.SIGCHLD, on_child)
            for number in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            if record:  # or one rank would die of it, and MPI end the others unrecorded
                signal.signal(RECORD_SIGNAL, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            os.execvpe(command[0], command, env)
        except OSError as error:
            os.write(2, os.fsencode(f"cannot run {command[0]}: {error.strerror}\n"))
            os._exit(127 if isinstance(error, FileNotFoundError) else 126)
        finally:
            os._exit(127)
    sentinel = Sentinel(prctl)
    signal.setitimer(signal.ITIMER_REAL, TICK_SECONDS, TICK_SECONDS)  # its signal has no sender
    while True:
        received = signal.sigwaitinfo(awaited)
        stopwatch.tick(signal.SIGCONT in {received.si_signo, *signal.sigpending()})
        is_sent = received.si_pid > 0 and received.si_signo not in _NOT_PASSED_ON
        if record and received.si_signo == RECORD_SIGNAL:
            record(stopwatch)
        elif is_sent and not sentinel.got(received.si_signo):
            os.kill(child, received.si_signo)
        changed, status, usage = os.wait4(child, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
        if changed and stopwatch.note(status):
            signal.setitimer(signal.ITIMER_REAL, 0)
            sentinel.end()
            return os.waitstatus_to_exitcode(status), usage, stopwatch
        for sample in samplers:
            sample()


def exit_like(code: int) -> "NoReturn":
    """As a child did. A negative code is a signal."""
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-code])
        os.kill(os.getpid(), -code)
    sys.exit(code if code >= 0 else 128 - code)


def _program_position(command: list[str], home: str, must_be_sure: bool) -> int:
    """Further options for the launcher may come first, with values of their own."""
    words = command[: command.index(":")] if ":" in command else command
    at, *others = [
        at
        for at, word in enumerate(words)
        if not word.startswith("-") and (at == 0 or _is_program(_located(word, home)))
    ] or [len(command)]
    may_be_value = others and at > 0 and "=" not in words[at - 1]  # as in `-J test ./solver`
    return len(command) if must_be_sure and may_be_value else at


def _is_program(word: str) -> bool:
    paths = [word] if "/" in word else [os.path.join(f, word) for f in os.get_exec_path()]
    return any(os.path.isfile(path) and os.access(path, os.X_OK) for path in paths)


def _located(program: str, home: str) -> str:
    """`./program` is found beside the campaign file, unless the trial has its own."""
    if "/" in program:
        return program if os.path.exists(program) else os.path.join(home, program)
    # Launchers look in the current folder too.
    return f"./{program}" if not _is_program(program) and _is_program(f"./{program}") else program


if __name__ == "__main__" and sys.argv[1:]:
    role, place, *words = sys.argv[1:]
    if role in ("task", "short-task"):
        exit_like(task(place, words, role == "short-task"))
    end = 2 + int(words[1])
    start = time.monotonic() - _cpu_seconds()
    is_job, is_short = role == "production", role == "short"
    exit_like(launch(place, words[0], words[2:end], words[end:], is_job, start, is_short))
