"""Puts the guard in the place of a Python that was started without it."""

import os
import sys

from hpctune.machine import inherited_environment

_FOLDER = os.path.dirname(os.path.abspath(__file__))
GUARD = os.path.join(_FOLDER, "native", "hpctune_guard")
_OF_JOBS = ("run", "env", "render", "sbatch", "tune", "plugin")


def guard_words() -> list[str]:
    """What stands for `hpctune` in a command, wherever that is installed."""
    options = [f"-X{name}" if v is True else f"-X{name}={v}" for name, v in sys._xoptions.items()]
    script = os.path.join(os.path.dirname(_FOLDER), "start.py")
    return [GUARD, "--python", sys.executable, *options, script, "--"]


def hand_over() -> None:
    """Returns if the command is not a job's, or if the guard was not built."""
    if not (sys.argv[1:] and sys.argv[1] in _OF_JOBS):
        return
    import _signal as signal  # type: ignore[import-not-found]  # without the enums of `signal`

    # Python ignores these two, and does not tell whether the job did.
    own = {n: signal.signal(n, signal.SIG_DFL) for n in (signal.SIGPIPE, signal.SIGXFSZ)}
    try:
        os.execve(GUARD, [*guard_words(), *sys.argv[1:]], inherited_environment())
    except OSError:
        for number, handler in own.items():
            signal.signal(number, handler)
