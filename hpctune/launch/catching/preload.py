"""The variables with which a job script's shell loads the library in `native/`."""

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from hpctune.errors import BadInput
from hpctune.guard.cache_folder import cache_folder, forget_old
from hpctune.guard.calling_shell import SHELLS
from hpctune.guard.handover import guard_words
from hpctune.launch.request import TuneRequest

LIBRARY = Path(__file__).with_name("native") / "libhpctune_catch.so"
# Neither a launcher nor an interpreter such as Python belongs here: it may be one of many tasks.
_FOLLOWED = (
    *(*SHELLS, "ash", "mksh", "ksh93", "bsd-csh"),
    *("env", "time", "timeout", "nohup", "nice", "ionice", "stdbuf", "setsid", "flock", "xargs"),
    *("numactl", "taskset", "prlimit", "chrt"),
)
_LAUNCHERS = (
    *("srun", "mpirun*", "mpiexec*", "orterun", "prterun", "aprun"),
    *("apptainer", "singularity"),
)
_SEPARATOR = "\x1f"
_NOTICE = (
    "hpctune: warning: no line was caught, so nothing was tuned. Only a program that has a recipe "
    "(see `hpctune recipes`), on a line that the script's shell runs, is caught. To tune any "
    "other, write in the script: hpctune tune --"
)

Patterns = Sequence[tuple[str, Sequence[str]]]  # a program's glob, and words of which one follows


def catching(request: TuneRequest, programs: Patterns, env: Mapping[str, str]) -> dict[str, str]:
    """`env` is that of the batch script. native/settings.h describes the fields."""
    if not LIBRARY.is_file():
        raise BadInput(
            "the library that catches a script's lines was not built; install hpctune again where "
            "there is make and a C compiler, or write `hpctune tune --` before the program's line"
        )
    folder = cache_folder()
    forget_old(folder)
    with tempfile.NamedTemporaryFile(prefix="uncaught-", dir=folder, delete=False) as marker:
        marker.write(b" srun ./program")
    library = _preloadable(Path(f"{marker.name}.so"))
    resubmit = ["sbatch", "--resubmit", msgspec.json.encode(request).decode(), "--"]
    fields = [
        *(f"e{library}", f"o{env.get('SLURM_TASK_PID', '')}", f"n{marker.name}", f"m{_NOTICE}"),
        *(f"f{name}" for name in _FOLLOWED),
        *(f"L{name}" for name in _LAUNCHERS),
        *(f for glob, steps in programs for f in (f"p{glob}", *(f"w{step}" for step in steps))),
        *(f"t{word}" for word in (*guard_words(), "tune", *request.options, "--")),
        *(f"s{word}" for word in (*guard_words(), *resubmit)),
    ]
    if any(_SEPARATOR in field for field in fields):
        raise BadInput("an option or a recipe's program has a control character")
    return {
        "HPCTUNE_CATCH": "".join(field + _SEPARATOR for field in fields),
        "LD_PRELOAD": f"{env['LD_PRELOAD']}:{library}" if "LD_PRELOAD" in env else library,
    }


def _preloadable(link: Path) -> str:
    """LD_PRELOAD has no quoting."""
    for path in (LIBRARY, link):
        if not re.search(r"[:$\s]", str(path)):
            if path == link:
                link.symlink_to(LIBRARY)
            return os.fspath(path)
    raise BadInput(f"{LIBRARY} cannot be preloaded from a path with a space, ':' or '$'")
