"""Short trials whose tasks are on two nodes."""

import pytest

from cluster.jobs import TWO_NODES, log, submit
from progress.trials import LONG_JOB, STEP, check_long_job, compiled, none_left

ON_BOTH = f"[trial]\nnodes = 2\n{TWO_NODES}"


def test_a_job_of_hours_is_tuned_in_seconds(project, cluster):
    compiled("job.c", project.folder / "job")
    command = "{launch} ./job {ms} 1 | cat; touch after"
    project.write(f'command = "{command}"\nshell = true\n{LONG_JOB}\n{ON_BOTH}')
    project.edit("{launch}", "squeue -hs -o %j >> steps; {launch}")
    assert cluster.wait_for(submit(project, cluster)) == "COMPLETED", log(project)
    check_long_job(project)
    assert len(project.lines("pids")) == 2 * len(project.observations())
    assert len(set(project.lines("steps")) - {"batch", "extern", "hpctune"}) == 0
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
