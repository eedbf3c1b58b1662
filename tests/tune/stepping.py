"""The stand-in `stepper`, with its recipe."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from hpctune.knowledge.history import load_history

SOURCES = Path(__file__).with_name("stepper")
HOURS = "10000000"  # steps: 11 hours untuned


def install(folder, with_mpi=False):
    """Returns the variables with which a job finds the program and its recipe."""
    mpi = [SOURCES / "peers.c", "-l:libmpi.so.40"] * with_mpi
    subprocess.run(["cc", "-o", folder / "stepper", SOURCES / "stepper.c", *mpi], check=True)
    shutil.copy(SOURCES / "stepper.toml", folder)
    return {"HPCTUNE_RECIPE_PATH": str(folder), "REAL_STEPS": "5"}


def trials_in(kb):
    return [o for o in load_history(kb).all_observations() if o.origin == "campaign"]


def running(kb):
    """The stand-ins of the jobs that have this default knowledge base."""
    found, own = [], os.fsencode(f"XDG_DATA_HOME={kb.parents[1]}\0")
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_stepper = (process / "comm").read_text() == "stepper\n"
            found += [process.name] * (is_stepper and own in (process / "environ").read_bytes())
    return found
