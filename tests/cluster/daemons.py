"""Starts and asks the real Slurm cluster of slurm-cluster.sh."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from support import require, wait_until

SCRIPT = Path(__file__).with_name("slurm-cluster.sh")


class Cluster:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.launcher = [str(SCRIPT), folder, "run"]

    def __call__(self, *command):
        run = subprocess.run([*self.launcher, *command], capture_output=True, text=True, timeout=60)
        assert run.returncode == 0, run.stderr
        return run.stdout.strip()

    def signal_node(self, node, name):
        """KILL is a node that has crashed, and STOP one that has fallen silent."""
        subprocess.run([SCRIPT, self.folder, "signal-node", node, name], check=True)

    def start_node(self, node):
        subprocess.run([SCRIPT, self.folder, "start-node", node], check=True)

    def wait_until(self, condition, seconds=60):
        """For a condition that asks Slurm, which without a pause would keep a CPU busy."""
        wait_until(condition, seconds, pause=0.4)

    def start_again(self, job):
        """A requeued job would wait for two minutes."""
        self.wait_until(lambda: self("squeue", "-h", "-o%T", "-j", job) == "PENDING")
        time.sleep(2)  # nodes refuse a job whose credential was revoked in the same second
        self("scontrol", "update", f"jobid={job}", "StartTime=now")

    def wait_for(self, job):
        """The state in which the job ended."""
        self.wait_until(lambda: job not in self("squeue", "-h", "-o%i").split(), seconds=180)
        return self("squeue", "-h", "--states=all", "-o%T", "-j", job)


@contextmanager
def new_cluster(settings="", topology="", gpus="", nodes=2, preload=None):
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
        env = os.environ | {"MORE_SETTINGS": settings, "TOPOLOGY": topology, "GPU_TYPES": gpus}
        env["NODES"] = str(nodes)
        if preload:
            env["LD_PRELOAD"] = str(preload)
        try:
            subprocess.run([SCRIPT, folder, "up"], check=True, env=env)
            yield Cluster(folder)
        finally:
            subprocess.run([SCRIPT, folder, "down"], check=True)
