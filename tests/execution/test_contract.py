"""Every executor passes every scenario of contract_driver.py."""

import os
import subprocess
import sys

import pytest

from execution import contract_driver
from support import ROOT, mpi_flavour


@pytest.mark.parametrize("scenario", contract_driver.SCENARIOS)
@pytest.mark.parametrize("executor", ["local", "mpich", "openmpi"])
def test_contract(executor, scenario, tmp_path):
    launcher, env = [], {}
    if executor != "local":
        launcher, env = mpi_flavour(executor)
        # Two ranks for three workers, so that one rank has several; Open MPI binds each to a core.
        launcher += ["-n", "2"]
    cpus = str(len(os.sched_getaffinity(0)))
    result = subprocess.run(
        [*launcher, sys.executable, contract_driver.__file__, scenario, cpus],
        cwd=tmp_path,
        env=os.environ | env | {"PYTHONPATH": str(ROOT / "tests")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (result.returncode, result.stdout) == (0, "kept the contract\n"), result.stderr
