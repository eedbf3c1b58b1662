"""`hpctune advise` with a real partition's limits, and on a real sacct's output."""

import json
import os
import sys

import pytest

from hpctune.interop.measurements.sacct.lines import COLUMNS

from cluster.daemons import new_cluster

MIB = 2**20
SETTINGS = """
EnforcePartLimits=ALL
JobAcctGatherFrequency=1
JobAcctGatherParams=OverMemoryKill
"""
HOLD = "import sys, time; held = b'x' * (int(sys.argv[1]) << 20); time.sleep(2.5)"


@pytest.fixture(scope="module")
def strict_cluster():
    with new_cluster(SETTINGS) as cluster:
        yield cluster


def advice(project, cluster, *options):
    done = project("advise", project.kb, "--json", *options, launcher=cluster.launcher)
    return json.loads(done.stdout)


def submit(project, cluster, line, *options):
    files = [f"--chdir={project.folder}", "--output=job%j.out"]
    return cluster("sbatch", "--parsable", *files, *options, "--wrap", line)


def test_the_options_are_valid_for_the_partition(project, strict_cluster):
    limits = ["Nodes=ALL", "MaxTime=30", "MaxNodes=1", "MaxMemPerNode=1050"]
    strict_cluster("scontrol", "create", "PartitionName=short", *limits)
    project.write("nodes,metric:time,metric:node_memory\n1,4000,1e9\n2,2100,5e8", "runs.csv")
    project("import", "runs.csv", "--kb", project.kb)
    assert advice(project, strict_cluster)["nodes"] == 2
    options = advice(project, strict_cluster, "--partition=short")["sbatch"]
    assert options == ["--partition=short", "--nodes=1", "--time=0:30:00", "--mem=1050M"]
    assert strict_cluster.wait_for(submit(project, strict_cluster, "true", *options)) == "COMPLETED"


def test_production_runs_keep_the_size_of_their_job(project, strict_cluster):
    project.write("knobs = { seconds = [0.1] }")
    line = f"{project.hpctune[0]} run --learn app.toml -- srun sleep {{seconds}}"
    size = ["--nodes=2", "--ntasks=4"]
    assert strict_cluster.wait_for(submit(project, strict_cluster, line, *size)) == "COMPLETED"
    assert advice(project, strict_cluster)["sbatch"][:2] == size


def test_job_history_right_sizes_a_job(project, strict_cluster):
    if "accounting" not in os.environ.get("CLUSTER_FEATURES", ""):
        pytest.skip("this cluster keeps no accounts; `make test-slurm` has one that does")
    cluster, line = strict_cluster, f'srun {sys.executable} -S -c "{HOLD}" 100'
    size = ["--nodes=2", "--ntasks=4", "--ntasks-per-node=2", "--cpus-per-task=1"]
    for memory, state in (("3G", "COMPLETED"), ("60M", "FAILED")):
        job = submit(project, cluster, line, "--job-name=held|2", f"--mem={memory}", *size)
        assert cluster.wait_for(job) == state

    def history(*options):
        return cluster("sacct", "--name=held|2", *options)

    cluster.wait_until(lambda: not {"RUNNING", "PENDING"} & set(history("-nPo", "State").split()))
    for number, options in enumerate([("-Po", COLUMNS), ("-pl", "--noconvert")]):
        project.kb = project.folder / f"{number}.h5"
        project("import", project.write(history(*options), "jobs.txt"), "--kb", project.kb)
        good, killed = project.observations()
        assert good["metrics"]["node_memory"] / MIB == pytest.approx(225, rel=0.1)
        assert killed["reason"] == f"job {job} ran out of memory"
    options = advice(project, cluster)["sbatch"]
    assert options[1:6] == [*size, "--time=0:01:00"] and int(options[6][6:-1]) < 400
    assert cluster.wait_for(submit(project, cluster, line, *options)) == "COMPLETED"
