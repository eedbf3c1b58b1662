"""`hpctune tune` in job scripts."""

import shutil

import pytest

from support import require
from tune.stepping import HOURS, install, running, trials_in

SCRIPT = """\
#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=2 --time=%s
set -eu
export OMP_NUM_THREADS=1
echo before
hpctune tune %s -- %s
echo after
"""


def prepared(user, with_mpi=False, **variables):
    (folder := user.folder / "bin").mkdir()
    user.kb = user.folder / "data/hpctune/stepper.h5"
    return install(folder, with_mpi) | {"XDG_DATA_HOME": str(user.folder / "data")} | variables


@pytest.mark.parametrize(
    ("launcher", "advice"),
    [
        ("srun --mpi=pmix --label", "--ntasks=2 --ntasks-per-node=1 --cpus-per-task=2"),
        ("mpirun.openmpi -np 4", "-n 2 --map-by ppr:1:node:PE=2 -x OMP_NUM_THREADS"),
    ],
)
def test_ranks_become_threads_on_all_nodes(user, launcher, advice):
    require(shutil.which("mpirun.openmpi"), "Open MPI is not installed")
    env = prepared(user, with_mpi=True, MODES="none")
    line = f"{launcher} bin/stepper {HOURS} --read <<END\nfrom the script\nEND"
    output, messages = user.job(SCRIPT % ("24:00:00", "--spend 120s", line), env=env)
    assert [line.removeprefix("0: ") for line in output] == ["before", "step 5", "after"]
    assert advice in messages[-1]
    runs = sorted(line.partition("| ")[2] for line in user.lines("runs.log"))
    assert runs == ["n1 2 from the script", "n2 2 "]
    assert {trial.status for trial in trials_in(user.kb)} == {"ok"}


def test_trials_leave_the_time_that_the_run_needs(user):
    env = prepared(user)
    script = SCRIPT % ("100", "--spend 10m", "srun bin/stepper 1450000")  # 97 minutes
    _, messages = user.job(script, env=env)
    assert "until the time limit" in messages[-2] and len(trials_in(user.kb)) == 1
    assert len(user.lines("runs.log")) == 4


def test_scancel_leaves_no_trial_and_starts_no_run(user):
    env = prepared(user)
    user.write(SCRIPT % ("24:00:00", "", f"srun bin/stepper {HOURS}"), "job.sh")
    job = user.shell("sbatch", "--parsable", "--output=job.out", "job.sh", env=env).stdout.strip()
    user.cluster.wait_until(lambda: running(user.kb))
    user.cluster("scancel", job)
    assert user.cluster.wait_for(job) == "CANCELLED"
    assert not running(user.kb) and not user.lines("runs.log")
    assert not any(trial.has_failed for trial in trials_in(user.kb))


def test_tasks_of_a_launcher_run_no_trials(user):
    script = SCRIPT.replace("hpctune", "srun hpctune") % ("24:00:00", "", f"bin/stepper {HOURS}")
    _, (message,) = user.job(script, env=prepared(user))
    assert "must come before the launcher" in message and len(user.lines("runs.log")) == 4


def test_a_warning_that_a_trial_gets_reaches_the_real_run(user):
    env = prepared(user, REAL_STEPS="15000")
    user.write(SCRIPT % ("24:00:00", "", f"srun -N1 -n1 bin/stepper {HOURS}"), "job.sh")
    job = user.shell("sbatch", "--parsable", "--output=job.out", "job.sh", env=env).stdout.strip()
    user.cluster.wait_until(lambda: running(user.kb))
    user.cluster("scancel", "--signal=USR1", job)
    assert user.cluster.wait_for(job) == "FAILED"  # the stand-in has no handler
    assert any("SIGUSR1 has ended the trials" in line for line in user.lines("job.out"))
    assert len(user.lines("runs.log")) == 1
