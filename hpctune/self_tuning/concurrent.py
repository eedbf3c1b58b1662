"""Other programs of the same job script, beside which a trial would measure nothing of use."""

import os
import signal
import time
from collections.abc import Sequence
from pathlib import PurePath

from hpctune.launch.catching.caught import is_caught
from hpctune.self_tuning.processes import Process, own_processes, with_descendants, with_words
from hpctune.self_tuning.recipes.catalog import find_recipe
from hpctune.spec.scripts.launcher_line import LAUNCHER, QUEUEING

_BUSY_SECONDS, _BUSY_SHARE = 0.5, 0.2  # of CPU time, and of a process's life


def is_in_background() -> bool:
    """A script's shell makes the command before an `&` ignore the keyboard's signals."""
    return all(signal.getsignal(n) == signal.SIG_IGN for n in (signal.SIGINT, signal.SIGQUIT))


def other_program() -> str | None:
    """The name of one that runs now. Only a job's processes can be told from other work."""
    job, session = os.environ.get("SLURM_JOB_ID"), os.getsid(0)
    if not job and not is_caught():
        return None
    processes, pid = own_processes(), os.getpid()
    own = with_descendants([pid], processes)
    while pid in processes:
        own.add(pid := processes[pid].parent)
    for each in processes.values():
        if each.session == session and each.pid not in own:
            found = with_words(each)
            if found and (name := _program_of(*found)) and _is_of_job(each, job):
                return name
    return None


def _is_of_job(process: Process, job: str | None) -> bool:
    """A process shows no variables during an exec, or after `env -i`."""
    variables = process.environment()
    return not variables or variables.get("SLURM_JOB_ID") == job


def _program_of(process: Process, words: Sequence[str]) -> str | None:
    """None for a shell, a filter or a monitor."""
    names = [PurePath(word).name for word in words]
    if process.name.startswith("hpctune"):
        return "another tuned line" if "tune" in words else None
    at = next((n for n, name in enumerate(names[:3]) if name.startswith(process.name)), None)
    if at is not None and LAUNCHER.fullmatch(names[at]):
        return None if "--overlap" in words or names[at] in QUEUEING[1:] else names[at]
    if at is not None and find_recipe(names[at], tuple(words[at + 1 :])):
        return names[at]
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - process.began
    is_busy = process.state == "R" and process.cpu_seconds > max(_BUSY_SECONDS, _BUSY_SHARE * age)
    return process.name if is_busy else None
