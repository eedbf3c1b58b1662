import subprocess
import tempfile
from pathlib import Path

import pytest

from cluster.daemons import new_cluster
from cluster.user import User, install_for_everyone
from support import ROOT, require


@pytest.fixture(scope="session")
def running_cluster():
    with new_cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(running_cluster):
    yield running_cluster
    (running_cluster.folder / "plugstack.conf").write_text("")
    for partition in ("main", "urgent"):
        running_cluster("scancel", f"--partition={partition}")
    running_cluster.wait_until(lambda: not running_cluster("squeue", "-h"))
    assert "drain" not in running_cluster("sinfo", "-hN", "-o%T")


@pytest.fixture(scope="session")
def site(running_cluster):
    """hpctune and its plugin, installed where every user can read them and none can write."""
    require(Path("/usr/include/slurm/spank.h").exists(), "Slurm's headers are not installed")
    folder = running_cluster.folder / "site"
    install_for_everyone(folder)
    plugin = f"OUTPUT={folder}/hpctune.so"
    subprocess.run(["make", "-sC", ROOT / "spank_plugin", "EXTRA=-Werror", plugin], check=True)
    return folder


@pytest.fixture
def user(cluster, site):
    with tempfile.TemporaryDirectory(prefix="job folder ", dir=cluster.folder) as folder:
        yield User(Path(folder), cluster, site)
