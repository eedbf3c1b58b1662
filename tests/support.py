"""Helpers for tests that use hpctune as its users do."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from hpctune.cli import hpctune as command_line

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
HPCTUNE = str(BIN / "hpctune")
NASTY = """a b; $(touch x) 'q" `touch x` \\ * ${HOME} {a}"""

# A bowl with its lowest point at a = 3, b = 2. Each trial notes itself in calls.log.
BOWL = r"""
command = "echo {a} {b} >> calls.log; %s echo cost $(( ({a} - 3) ** 2 + ({b} - 2) ** 2 ))"
shell = true
[knobs]
a = { min = 1, max = 4 }
b = { min = 1, max = 3 }
[metrics]
cost = 'cost (\S+)'
[goal]
minimize = "cost"
[search]
repeats = 1
"""


def bowl(before=""):
    return BOWL % before


class Project:
    """A user's folder, with `app.toml` as the campaign and `app.h5` as the knowledge base."""

    def __init__(self, folder, hpctune=(HPCTUNE,)):
        self.folder, self.hpctune = folder, hpctune
        self.kb = folder / "app.h5"
        self.started = []

    def write(self, text, name="app.toml", executable=False):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        if executable:
            path.chmod(0o755)
        return path

    def edit(self, old, new, name="app.toml"):
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new))

    def start(self, *arguments, env=None, launcher=(), **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen(
            [*launcher, *self.hpctune, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | (env or {}),
            **{"stdin": subprocess.DEVNULL} | pipes | options,
        )
        self.started.append(process)
        return process

    def __call__(self, *arguments, status=0, **options):
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate(timeout=120)
        assert "Traceback" not in str(stderr), stderr
        assert status is None or process.returncode == status, stderr
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def explore(self, text=None, *arguments, **options):
        if text:
            self.write(text)
        return self("campaign", "run", "app.toml", *arguments, **options)

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def observations(self, *arguments):
        return self._read("export", *arguments)

    def best(self, *arguments):
        return self._read("best", *arguments)

    def _read(self, command, *arguments):
        """In this process, since starting one for each look would take long."""
        words = [command, str(self.kb), *map(str, arguments), "--json"]
        done = CliRunner().invoke(command_line, words, catch_exceptions=False)
        assert done.exit_code == 0, done.stderr
        return json.loads(done.stdout)

    def lines(self, name="calls.log"):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []


def wait_until(condition, seconds=60, pause=0.01):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return result


def process_fields(pid):
    """Those of /proc/PID/stat from the state on, or none."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []


def is_alive(pid):
    return process_fields(pid)[:1] not in ([], ["Z"])


def require(available, reason):
    """Skip on a laptop that lacks something; CI installs everything, so there it fails."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def mpi_flavour(name):
    """The launcher, and the variables that make mpi4py load the matching library."""
    if name == "mpich":
        require((BIN / "mpiexec.hydra").exists(), "the mpich extra is not installed")
        return [str(BIN / "mpiexec.hydra"), "-launcher", "fork"], {}
    library = next(Path("/usr/lib").glob("*/libmpi.so.40"), None)
    require(library and Path("/usr/bin/mpiexec.openmpi").exists(), "Open MPI is not installed")
    env = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    env |= {"MPI4PY_LIBMPI": str(library), "OMPI_MCA_btl": "self,vader,tcp"}
    return ["/usr/bin/mpiexec.openmpi", "--oversubscribe"], env
