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

SUFFIX = ".memory"
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 0.25
_OWN = (b"RssAnon:", b"HugetlbPages:", b"VmSwap:")


def _family(pid: int) -> list[int]:
    found = [pid]
    for each in found:
        try:
            for thread in os.listdir(f"/proc/{each}/task"):
                with open(f"/proc/{each}/task/{thread}/children", "rb") as children:
                    found += map(int, children.read().split())
        except OSError:
            continue
    return found


def _sample(pid: int) -> tuple[int, int] | None:
    """Its own KiB and those that it shares, with its descendants'. None once it has ended."""
    own, shared = [], [0]
    for each in _family(pid):
        try:
            with open(f"/proc/{each}/status", "rb") as status:
                lines = status.readlines()
        except OSError:
            continue
        own += [int(line.split()[1]) for line in lines if line.startswith(_OWN)]
        shared += [int(line.split()[1]) for line in lines if line.startswith(b"RssShmem:")]
    return (sum(own), max(shared)) if own else None


def _follow(folder: str, pid: int, started: int) -> None:
    os.read(started, 1)  # until the command has replaced Python
    os.makedirs(folder, exist_ok=True)
    node = os.environ.get("SLURMD_NODENAME") or os.uname().nodename
    path, pause = os.path.join(folder, f"{node} {pid}{SUFFIX}"), _FIRST_PAUSE
    with open(path, "ab", buffering=0) as file:
        while sample := _sample(pid):
            file.write(b"%.3f %d %d\n" % (time.monotonic(), *sample))
            select.select([], [], [], pause)
            pause = min(1.1 * pause, _LONGEST_PAUSE)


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
