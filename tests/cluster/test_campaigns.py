import os
import shutil
import signal
import sys

import msgspec
import pytest

from hpctune.knowledge.points_file import read_points
from hpctune.lease import Owner
from hpctune.slurm.allocation import Job

from cluster.jobs import TWO_NODES, check_complete, log, submit
from support import HPCTUNE, bowl, is_alive, mpi_flavour, wait_until

NOTE_PLACE = "echo $(hostname) $(nproc) >> places; sleep 0.1;"


@pytest.mark.parametrize("mpi", ["mpich", "openmpi"])
def test_a_submitted_campaign_uses_both_nodes_whole(project, cluster, mpi):
    project.write(bowl(NOTE_PLACE) + TWO_NODES)
    job = submit(project, cluster, env=mpi_flavour(mpi)[1])
    assert cluster.wait_for(job) == "COMPLETED", log(project)
    check_complete(project)
    assert len(project.lines()) == 12
    assert {place.split()[0] for place in project.lines("places")} == {"n1", "n2"}
    assert min(int(place.split()[1]) for place in project.lines("places")) >= 2
    assert "a=3 b=2" in log(project)

    tuned = [HPCTUNE, "run", "--strict", "--kb", project.kb, "--", "echo", "{a}", "{b}"]
    assert cluster("srun", "--nodes=2", *tuned) == "3 2\n3 2"


@pytest.mark.parametrize(
    ("options", "hosts"),
    [
        (["--ntasks-per-node=2"], ["n1", "n2"]),
        (["--cpus-per-task=2"], ["n1", "n2"]),
        (["--nodes=1"], ["n1"]),
        (["--ntasks-per-node=1"], ["n1", "n2"]),
    ],
)
def test_other_shapes_of_job(project, cluster, options, hosts):
    project.write(bowl(NOTE_PLACE) + TWO_NODES)
    assert cluster.wait_for(submit(project, cluster, *options)) == "COMPLETED", log(project)
    check_complete(project, hosts)
    assert min(int(place.split()[1]) for place in project.lines("places")) >= 2


@pytest.mark.parametrize("mpi", ["mpich", "openmpi"])
def test_mpiexec_in_a_job(project, cluster, mpi):
    launcher, env = mpi_flavour(mpi)
    project.write(bowl(NOTE_PLACE))
    salloc = [*cluster.launcher, "salloc", "--nodes=2", "--ntasks-per-node=2", launcher[0]]
    project.explore(launcher=salloc, env=env)
    check_complete(project)


def test_where_srun_cannot_start_ranks_mpiexec_does(project, cluster):
    mpi_flavour("mpich")
    picky = f"""
        #!/bin/sh
        case "$*" in *--mpi=*) echo no such plugin >&2; exit 1;; esac
        exec {shutil.which("srun")} "$@"
    """
    project.write(picky, "bin/srun", executable=True)
    project.write(bowl(NOTE_PLACE) + TWO_NODES)
    job = submit(project, cluster, env={"PATH": f"{project.folder}/bin:{os.environ['PATH']}"})
    assert cluster.wait_for(job) == "COMPLETED", log(project)
    assert "mpiexec -n 2" in log(project)
    check_complete(project)


def test_ranks_that_are_alone_are_an_error_with_a_remedy(project, cluster):
    mpi_flavour("mpich")
    result = project.explore(bowl(), launcher=[*cluster.launcher, "srun", "--nodes=2"], status=2)
    assert "srun --mpi=pmi2" in result.stderr
    assert project.lines() == []


def test_what_sbatch_refuses_is_an_error(project, cluster):
    project.write(bowl())
    result = project(
        "campaign", "submit", "app.toml", "--", "-pnowhere", launcher=cluster.launcher, status=1
    )
    assert (result.stdout, "invalid partition" in result.stderr.lower()) == ("", True)


HANG_LATE = (
    "[ -e go -o $(wc -l < calls.log) -le 6 ] || "
    "{ trap 'exit 0' TERM; setsid sleep 300 & "
    "echo $! $(cut -d' ' -f4 /proc/$PPID/stat) >> pids; wait; };"
)


@pytest.mark.parametrize("blow", ["scancel", "kill a rank", "kill the other rank"])
def test_an_ended_job_publishes_leaves_nothing_behind_and_resumes(project, cluster, blow):
    project.write(bowl(HANG_LATE + "sleep 0.1;") + TWO_NODES)
    job = submit(project, cluster)
    wait_until(lambda: len(project.lines("pids")) == 2)
    sleepers, ranks = zip(*(line.split() for line in project.lines("pids")), strict=True)
    if blow == "scancel":
        cluster("scancel", job)
    else:
        os.kill(sorted(map(int, ranks))[blow == "kill a rank"], signal.SIGKILL)
    assert cluster.wait_for(job) == ("CANCELLED" if blow == "scancel" else "FAILED")
    wait_until(lambda: not any(map(is_alive, sleepers + ranks)))
    assert len(read_points(project.kb)) == len(project.observations()) == len(project.lines()) - 2

    project.write("", "go")
    assert cluster.wait_for(submit(project, cluster)) == "COMPLETED", log(project)
    check_complete(project)


def test_a_claim_from_another_node_ends_with_its_job(project, cluster):
    job = cluster("sbatch", "--parsable", "--output=/dev/null", "--wrap=sleep 300")
    cluster.wait_until(lambda: cluster("squeue", "-h", "-o%T") == "RUNNING")
    project.write(bowl())

    def claim(number, step):
        owner = Owner("n9", 1, "another machine", "1", Job(job, step))
        project.write(
            msgspec.json.encode(owner).decode(), f"app.h5.journal/campaign.lease/{number}"
        )

    claim(1, step="0")  # a step that is not running
    project.explore(launcher=cluster.launcher)
    claim(5, step=None)
    assert f"Slurm job {job}" in project.explore(launcher=cluster.launcher, status=1).stderr
    cluster("scancel", job)
    cluster.wait_for(job)
    project.explore(launcher=cluster.launcher)


LITTERED_HEAP = """
    import ctypes, os
    from hpctune.execution.world import join_world
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    blocks = [(libc.malloc(size), size) for size in range(64, 8000, 16) for _ in range(10)]
    for address, size in blocks:
        ctypes.memmove(address, os.urandom(size), size)
        libc.free(ctypes.c_void_p(address))
    print(join_world(2).allreduce(1))
"""


def test_mpich_starts_under_pmi2_whatever_the_heap_holds(project, cluster):
    mpi_flavour("mpich")
    script = project.write(LITTERED_HEAP, "littered.py")
    assert cluster("srun", "--nodes=2", "--mpi=pmi2", sys.executable, script) == "2\n2"
