"""Short trials whose tasks are on two nodes."""

import sys

import pytest

from cluster.jobs import TWO_NODES, log, submit
from progress.trials import LONG_JOB, PROGRAMS, STEP, check_long_job, compiled, none_left
from support import mpi_flavour

ON_BOTH = f"[trial]\nnodes = 2\n{TWO_NODES}"


def test_a_job_of_hours_is_tuned_in_seconds(project, cluster):
    compiled("job.c", project.folder / "job")
    command = "{launch} ./job {ms} 1 | cat; touch after"
    project.write(f'command = "{command}"\nshell = true\n{LONG_JOB}\n{ON_BOTH}')
    project.edit("{launch}", "squeue -hs -o %j >> steps; {launch}")
    assert cluster.wait_for(submit(project, cluster)) == "COMPLETED", log(project)
    check_long_job(project)
    assert len(project.lines("pids")) == 2 * len(project.observations())
    assert set(project.lines("steps")) <= {"batch", "extern", "hpctune", "hpctune-watchdog"}
    assert not (project.folder / "after").exists()


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("srun -N2 -n2 ./static {ms} 0", ""),
        ("srun -N1 -n1 -w n2 ./job {ms} 0 log", "file = 'log'"),
    ],
)
def test_a_commands_own_srun(project, cluster, command, file):
    compiled("job.c", project.folder / command.split("./")[1].split()[0], *["-static"] * (not file))
    project.write(
        f'command = "{command}"\nknobs.ms = [20]\nsearch.repeats = 1\n[progress]\n{STEP}\n{file}'
    )
    salloc = [*cluster.launcher, "salloc", "--nodes=2"]
    project.explore(launcher=salloc)
    (trial,) = project.observations()
    assert trial["metrics"]["rate"] == pytest.approx(40, rel=0.15)
    assert trial["metrics"]["startup"] < 4  # a buffer takes longer to fill
    assert none_left(project)


def test_mpi_ranks_are_measured_before_they_are_ended(project, cluster):
    _, env = mpi_flavour("mpich")
    command = f"{{launch}} {sys.executable} {PROGRAMS}/ranks.py"
    sizes = "[trial]\nnodes = 2\nlauncher = 'srun --mpi=pmi2'"
    project.write(
        f'command = "{command}"\nknobs.k = [1]\nsearch.repeats = 1\n{sizes}\n[progress]\n{STEP}'
    )
    project.explore(launcher=[*cluster.launcher, "salloc", "--nodes=2"], env=env)
    (trial,) = project.observations()
    assert trial["status"] == "ok" and trial["metrics"]["max_rss"] > 18 << 20
