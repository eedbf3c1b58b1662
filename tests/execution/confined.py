"""What the tests of confinement share."""

import os
import subprocess
from pathlib import Path


def without(features, folder):
    """Words that run a command as on a kernel without namespaces (n) or seccomp filters (f)."""
    program = Path(folder, "without")
    if not program.exists():
        subprocess.run(["gcc", Path(__file__).with_name("without.c"), "-o", program], check=True)
    return [str(program), features]


def state_of(folder, ignored=("app.h5", "trials", "written-elsewhere")):
    """Any change to a file shows in its ctime."""
    state = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(ignored)]
        for path in (Path(parent, n) for n in (*folders, *files) if not n.startswith(ignored)):
            status = path.lstat()
            state[path] = (status.st_mode, path.is_dir() or (status.st_ctime_ns, status.st_size))
    return state
