"""`node_memory` beside Slurm's own figure, and trials that Slurm kills for their memory."""

import os

import pytest

from cluster.daemons import new_cluster
from cluster.jobs import log, submit
from execution.test_node_memory import MIB, compile_hold

ENFORCING = """
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=1
JobAcctGatherParams=OverMemoryKill
"""


@pytest.fixture(scope="module")
def strict_cluster():
    with new_cluster(ENFORCING) as cluster:
        yield cluster


def explore_in_job(project, cluster, text, *options):
    compile_hold(project)
    project.write(text + "\n[search]\nrepeats = 1")
    job = submit(project, cluster, *options)
    assert cluster.wait_for(job) == "COMPLETED", log(project)
    return job, {o["knobs"]["size"]: o for o in project.observations()}


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ('command = "{launch} ./hold own {size} 2 3"\ntrial = { memory = "200M" }', 200),
        # Slurm kills the step in which hpctune's own process runs the trial.
        ('command = "./hold own {size} 2 3"\nslurm = { options = ["--nodes=2"] }', 500),
    ],
)
def test_a_trial_that_slurm_kills_for_memory(project, strict_cluster, command, limit):
    text = command + "\nknobs = { size = [30, 300] }\nbaseline = { size = 30 }"
    _, trials = explore_in_job(project, strict_cluster, text, "--mem=500M")
    assert trials[30]["metrics"]["node_memory"] / MIB == pytest.approx(60, rel=0.1)
    assert trials[300]["status"] == "failed"
    assert trials[300]["reason"] == f"ran out of memory (the limit was {limit} MiB a node)"
    assert trials[300]["at_least"] == {"node_memory": limit * MIB}


def test_the_commands_own_srun_is_followed_on_one_node_only(project, cluster):
    text = 'command = "srun --overlap -n2 ./hold own {size} 1"\nknobs = { size = [50] }'
    _, trials = explore_in_job(project, cluster, text, "--ntasks=2", "--nodes=1")
    assert trials[50]["metrics"]["node_memory"] / MIB == pytest.approx(100, rel=0.1)
    _, trials = explore_in_job(project, cluster, text.replace("50", "51"), "--nodes=2")
    assert trials[51]["status"] == "ok" and "node_memory" not in trials[51]["metrics"]


def test_node_memory_agrees_with_accounting(project, cluster):
    if "accounting" not in os.environ.get("CLUSTER_FEATURES", ""):
        pytest.skip("this cluster keeps no accounts; `make test-slurm` has one that does")
    text = """
command = "{launch} --job-name=held --acctg-freq=1 ./hold own {size} 2 3"
knobs = { size = [150] }
trial = { tasks = 2, nodes = 1 }
"""
    job, trials = explore_in_job(project, cluster, text, "--mem=1G")

    def slurms():
        rows = cluster("sacct", "-nP", "--noconvert", "-j", job, "-o", "JobName,TRESUsageInTot")
        used = [row for row in rows.splitlines() if row.startswith("held|") and "mem=" in row]
        return used and int(used[0].partition(",mem=")[2].partition(",")[0])

    cluster.wait_until(slurms)
    print(trials[150]["metrics"]["node_memory"], slurms())
    assert trials[150]["metrics"]["node_memory"] == pytest.approx(slurms(), rel=0.1)
