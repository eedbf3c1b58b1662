"""Makes programs write their lines when they print them, and not when a buffer is full."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from hpctune.slurm.exporting import exporting
from hpctune.spec.trial.containers import forwarded

LIBRARY = Path(__file__).with_name("native") / "libhpctune_lines.so"
_LINK_ORDER = "verify_asan_link_order=0"


def unbuffered(
    env: Mapping[str, str],
    files: Collection[Path] = (),
    output: bool = True,
    is_real_run: bool = False,
) -> dict[str, str]:
    """The environment in which these files, and the `output`, are written line by line.

    A user's real run does without what would change its output or slow its other files.
    """
    changes = {"PYTHONUNBUFFERED": "1", "GFORTRAN_UNBUFFERED_PRECONNECTED": "y"}
    if output and not is_real_run:
        changes["SLURM_UNBUFFEREDIO"] = "1"  # srun would hold back lines that end in a CR
    if files and not is_real_run:
        changes["GFORTRAN_UNBUFFERED_ALL"] = "y"
    changes |= forwarded(changes, env)
    if LIBRARY.is_file() and not re.search(r"[:;$ ]", str(LIBRARY)):
        # By last names, since a container may have the folder at another path.
        names = {path.name for file in files for path in (file, file.resolve())}
        changes["HPCTUNE_WATCHED"] = "".join(f"{name}/" for name in [*sorted(names), *"." * output])
        for name, item in (("LD_PRELOAD", str(LIBRARY)), ("ASAN_OPTIONS", _LINK_ORDER)):
            changes[name] = ":".join(filter(None, [env.get(name), item]))
    return {**env, **changes, **exporting(changes, env)}
