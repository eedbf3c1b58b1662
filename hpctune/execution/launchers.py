"""Finds a way to start one MPI rank on each node of the allocation."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from hpctune.errors import HpctuneError
from hpctune.execution.world import NO_MPI
from hpctune.slurm.steps import on_every_node

PROBE_SECONDS = 60
_PROBE = """
import sys
from hpctune.errors import HpctuneError
from hpctune.execution.world import join_world
from hpctune.machine import host_name
try:
    names = join_world(int(sys.argv[1])).allgather(host_name())
except HpctuneError as error:
    sys.exit(str(error))
if len(set(names)) != int(sys.argv[2]):
    sys.exit(f"the ranks are not together, one on each node: this one sees {names}")
"""
_LIBRARY = """
import mpi4py
mpi4py.rc.initialize = False
from mpi4py import MPI
print(MPI.get_vendor()[0])
"""


def find_launcher(nodes: int) -> list[str]:
    """Tries each way for real: a wrong one may abort, hang, or leave each rank alone."""
    return _first_that_works(_candidates(nodes, mpi_library()), nodes, nodes)


def find_local_launcher() -> list[str]:
    """For two ranks on this machine."""
    return _first_that_works(([mpiexec, "-n", "2"] for mpiexec in _mpiexecs()), 2, 1)


def _first_that_works(launchers: Iterator[list[str]], ranks: int, nodes: int) -> list[str]:
    complaints = []
    for launcher in launchers:
        probe = [sys.executable, "-P", "-c", _PROBE, str(ranks), str(nodes)]
        complaint = _complaint([*launcher, *probe])
        if complaint is None:
            return launcher
        complaints.append(f"  {shlex.join(launcher)}\n    {complaint}")
    raise HpctuneError(
        f"found no way to start MPI ranks on {nodes} node(s). {NO_MPI}. Tried:\n"
        + "\n".join(complaints)
    )


def mpi_library() -> str:
    answer = subprocess.run([sys.executable, "-P", "-c", _LIBRARY], capture_output=True, text=True)
    if answer.returncode:
        raise HpctuneError(f"mpi4py finds no MPI library, which several nodes need. {NO_MPI}")
    return answer.stdout.strip()


def _candidates(nodes: int, library: str) -> Iterator[list[str]]:
    is_open_mpi = library == "Open MPI"
    srun = on_every_node("hpctune")
    for interface in ("pmix", "pmi2") if is_open_mpi else ("pmi2", "pmix"):
        yield [*srun, f"--mpi={interface}"]
    yield srun
    placement = ["--map-by", "ppr:1:node", "--bind-to", "none"] if is_open_mpi else ["-ppn", "1"]
    for mpiexec in _mpiexecs():
        yield [mpiexec, "-n", str(nodes), *placement]


def _mpiexecs() -> list[str]:
    folders = [str(Path(sys.executable).parent), *os.get_exec_path()]
    distinct: dict[str, str] = {}
    # Under its first name: started as /bin/mpiexec, Open MPI takes / for its prefix and refuses.
    for path in filter(None, (shutil.which("mpiexec", path=folder) for folder in folders)):
        distinct.setdefault(os.path.realpath(path), path)
    return list(distinct.values())


def _complaint(command: list[str]) -> str | None:
    try:
        probe = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    except OSError as error:
        return error.strerror
    try:
        output, _ = probe.communicate(timeout=PROBE_SECONDS)
    except subprocess.TimeoutExpired:
        probe.terminate()  # unlike SIGKILL, this lets the launcher end its tasks
        probe.communicate()
        return f"no answer in {PROBE_SECONDS} s"
    if probe.returncode == 0:
        return None
    lines = [line for line in output.decode(errors="replace").splitlines() if line.strip("-= ")]
    return lines[0] if lines else f"exit status {probe.returncode}"
