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
    has_terminal: bool = True,
    is_real_run: bool = False,
) -> dict[str, str]:
    """The environment in which these files, and the `output`, are written line by line."""
    changes = {"PYTHONUNBUFFERED": "1", "GFORTRAN_UNBUFFERED_PRECONNECTED": "y"}
    if has_terminal:
        changes["SLURM_UNBUFFEREDIO"] = "1"  # gives each task one, and passes on lines ending in CR
    if files and not is_real_run:  # it may slow the writing of all other files
        changes["GFORTRAN_UNBUFFERED_ALL"] = "y"
    changes |= forwarded(changes, env)
    if LIBRARY.is_file() and not re.search(r"[:;$]", str(LIBRARY)):
        # By last names, since a container may have the folder at another path.
        names = {path.name for file in files for path in (file, file.resolve())}
        changes["HPCTUNE_WATCHED"] = "".join(f"{name}/" for name in [*sorted(names), *"." * output])
        added = {"LD_PRELOAD": str(LIBRARY), "ASAN_OPTIONS": _LINK_ORDER}
        if " " in str(LIBRARY):  # which separates entries in LD_PRELOAD
            added |= {"LD_PRELOAD": LIBRARY.name, "LD_LIBRARY_PATH": str(LIBRARY.parent)}
        changes |= {name: ":".join(filter(None, [env.get(name), added[name]])) for name in added}
    return {**env, **changes, **exporting(changes, env)}
