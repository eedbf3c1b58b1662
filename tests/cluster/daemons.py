import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import require, wait_until

SCRIPT = Path(__file__).with_name("slurm-cluster.sh")


class Cluster:
    def __init__(self, folder):
        self.launcher = [str(SCRIPT), folder, "run"]

    def __call__(self, *command):
        run = subprocess.run([*self.launcher, *command], capture_output=True, text=True, timeout=60)
        assert run.returncode == 0, run.stderr
        return run.stdout.strip()

    def wait_for(self, job):
        """The state in which the job ended."""
        wait_until(lambda: job not in self("squeue", "-h", "-o%i").split(), seconds=180)
        return self("squeue", "-h", "--states=all", "-o%T", "-j", job)


@pytest.fixture(scope="package")
def running_cluster():
    path = os.environ["PATH"] + ":/usr/sbin"
    missing = [
        p
        for p in ("slurmctld", "slurmd", "sbatch", "munged", "ip")
        if not shutil.which(p, path=path)
    ]
    require(not missing, f"the test cluster needs {', '.join(missing)}")
    may_isolate = not subprocess.run(
        ["unshare", "--net", "--mount", "true"], capture_output=True
    ).returncode
    require(os.geteuid() == 0 and may_isolate, "the test cluster needs root, to make namespaces")
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as folder:
        try:
            subprocess.run([SCRIPT, folder, "up"], check=True)
            yield Cluster(folder)
        finally:
            subprocess.run([SCRIPT, folder, "down"], check=True)


@pytest.fixture
def cluster(running_cluster):
    yield running_cluster
    running_cluster("scancel", "--partition=main")
    wait_until(lambda: not running_cluster("squeue", "-h"))
