"""Samples the memory of one task, since Slurm limits that of all tasks on a node together.

    gauge.py FOLDER COMMAND...

It becomes the command, and leaves a process beside it that appends to a file in FOLDER. This file
runs as a script, once for each task, so it imports little.
"""

import _signal as signal  # type: ignore[import-not-found]  # without the enums of `signal`
import os
import select
import sys
import time

TYPE_CHECKING = False
if __name__ == "__main__" and not TYPE_CHECKING:
    sys.path.append(os.path.dirname(__file__))
    from memory import Sampler, node_name
else:
    from hpctune.execution.processes.memory import Sampler, node_name

SUFFIX = ".memory"
_LONGEST_WAIT = 0.1  # to notice that the task has ended


def _follow(folder: str, pid: int, started: int) -> None:
    os.read(started, 1)  # until the command has replaced Python
    os.makedirs(folder, exist_ok=True)
    sampler = Sampler(pid)
    sampler.due = 0
    with open(os.path.join(folder, f"{node_name()} {pid}{SUFFIX}"), "ab", buffering=0) as file:
        while os.path.exists(f"/proc/{pid}/exe"):  # which a zombie lacks
            if sample := sampler.sample():
                file.write(b"%.3f %d %d %d\n" % sample)
            select.select([], [], [], min(max(sampler.due - time.monotonic(), 0), _LONGEST_WAIT))
        file.write(b"%.3f 0 0 0\n" % time.monotonic())


def main(folder: str, command: list[str]) -> None:
    pid, (started, _) = os.getpid(), os.pipe()
    if (child := os.fork()) == 0:
        try:
            if os.fork() == 0:  # so that the program finds no child of which it knows nothing
                os.closerange(0, started)
                os.closerange(started + 1, os.sysconf("SC_OPEN_MAX"))
                _follow(folder, pid, started)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    with open("/proc/self/environ", "rb") as original:  # without the locale that Python adds
        env = dict(item.split(b"=", 1) for item in original.read().split(b"\0") if b"=" in item)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, env)
    except OSError as error:
        os.write(2, os.fsencode(f"cannot run {command[0]}: {error.strerror}\n"))
        os._exit(127)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
