"""The stand-in `stepper`, with its recipe."""

import shutil
import subprocess
from pathlib import Path

from hpctune.knowledge.history import load_history

SOURCES = Path(__file__).with_name("stepper")
HOURS = "10000000"  # steps: 11 hours untuned


def install(folder, compiler="cc", *sources):
    """Returns the variables with which a job finds the program and its recipe."""
    paths = [SOURCES / name for name in ("stepper.c", *sources)]
    subprocess.run([compiler, "-o", folder / "stepper", *paths], check=True)
    shutil.copy(SOURCES / "stepper.toml", folder)
    return {"HPCTUNE_RECIPE_PATH": str(folder), "REAL_STEPS": "5"}


def trials_in(kb):
    return [o for o in load_history(kb).all_observations() if o.origin == "campaign"]


def running(program):
    """The processes that execute this file."""
    found = []
    for link in Path("/proc").glob("[0-9]*/exe"):
        try:
            found += [int(link.parent.name)] * (link.readlink() == program)
        except OSError:
            continue
    return found
