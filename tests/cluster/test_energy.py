"""`joules` from a real Slurm's accounting, which reads a simulated counter."""

import os
import subprocess
from pathlib import Path

import pytest

from cluster.daemons import new_cluster

WATTS = 300
SETTINGS = """
AcctGatherEnergyType=acct_gather_energy/pm_counters
JobAcctGatherType=jobacct_gather/linux
"""
CAMPAIGN = "\nknobs = { s = [3] }\ngoal = { minimize = 'joules' }\nsearch = { repeats = 1 }"
SCRIPT = "#!/bin/bash\nexport HPCTUNE_SYSFS=/nonexistent\nhpctune campaign run app.toml"


@pytest.fixture(scope="module")
def metered_cluster(tmp_path_factory):
    library = tmp_path_factory.mktemp("energy") / "counter.so"
    source = Path(__file__).with_name("energy_counter.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    with new_cluster(SETTINGS, preload=library) as cluster:
        yield cluster


def measured_watts(user):
    (trial,) = user.observations()
    return trial["metrics"]["joules"] / trial["metrics"]["time"]


def test_a_job_must_hold_its_node_and_sstat_then_measures_it(user_on, metered_cluster):
    user = user_on(metered_cluster)
    user.write('command = "sleep {s}"' + CAMPAIGN)
    _, errors = user.job(SCRIPT, "--ntasks=1", state="FAILED")
    assert "ask for --exclusive" in " ".join(errors) and not user.kb.exists()
    user.job(SCRIPT, "--exclusive")
    assert measured_watts(user) == pytest.approx(WATTS, rel=0.15)


def test_sacct_measures_all_nodes_of_a_launch(user_on, metered_cluster):
    user = user_on(metered_cluster)
    user.write('command = "{launch} sleep {s}"\ntrial = { nodes = 2, tasks = 2 }' + CAMPAIGN)
    if "accounting" not in os.environ.get("CLUSTER_FEATURES", ""):
        _, errors = user.job(SCRIPT, "--exclusive", "--nodes=2", state="FAILED")
        assert "no accounting database" in " ".join(errors)
        return
    user.job(SCRIPT, "--exclusive", "--nodes=2")
    # A step lasts a little longer than its tasks, and far longer on a busy machine.
    assert 1.8 * WATTS < measured_watts(user) < 3.5 * WATTS
