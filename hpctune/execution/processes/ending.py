"""Ends a trial that has shown its speed, without waiting for a checkpoint or a summary."""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path

from hpctune.execution.processes.supervisor import children_by_parent

PROGRAM_GRACE_SECONDS = 0.25  # between SIGTERM and SIGKILL, for a script's trap
# These need the whole grace, to end their tasks on other nodes and to remove shared memory.
_LAUNCHER = re.compile(
    rb"srun|salloc|sbatch|scancel|mpi(run|exec).*|orte(run|d)|prte.*|hydra_.*|ssh"
    rb"|apptainer|singularity|starter.*|hpctune\.execution\.processes\.queued"
)


def kill_programs(root: int) -> None:
    """All under `root` but the launchers, and the processes that wait for one."""
    children = children_by_parent()

    def kill_or_spare(pid: int) -> bool:
        spared = [kill_or_spare(child) for child in children.pop(pid, [])]
        if pid == root or any(spared) or _is_launcher(pid):
            return True
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)
        return False

    kill_or_spare(root)


def command_line(pid: int) -> list[bytes]:
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
    except OSError:
        return []


def _is_launcher(pid: int) -> bool:
    words = command_line(pid)
    names = [word.rpartition(b"/")[2] for word in words[:1]] + words[4:5]  # or Python's module
    return any(map(_LAUNCHER.fullmatch, names))
