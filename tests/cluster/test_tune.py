"""`hpctune tune` in job scripts."""

import shutil

import pytest

from hpctune.knowledge.history import load_history
from hpctune.sizing.advice import Question, advise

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
    options = advise(load_history(user.kb), Question(), asks_slurm=False).sbatch
    assert options[:4] == ["--nodes=2", "--ntasks=4", "--ntasks-per-node=2", "--cpus-per-task=1"]
    assert [option.partition("=")[0] for option in options[-2:]] == ["--time", "--mem"]


def test_the_warning_has_the_program_s_error_and_not_srun_s(user):
    script = '#!/bin/sh\n[ -z "$HPCTUNE_TUNING" ] || { echo "FATAL: no image" >&2; exit 255; }'
    user.write(script, "start").chmod(0o755)
    line = SCRIPT % ("24:00:00", "--spend 60s --progress step", "srun --label ./start")
    _, messages = user.job(line, env={"XDG_DATA_HOME": str(user.folder / "data")})
    assert "status 255 (it printed: FATAL: no image)" in messages[-1]


def test_trials_leave_the_time_that_the_run_needs(user):
    env = prepared(user)
    script = SCRIPT % ("100", "--spend 10m", "srun bin/stepper 1450000")  # 97 minutes
    _, messages = user.job(script, env=env)
    assert "until the time limit" in messages[-2] and len(trials_in(user.kb)) == 1
    assert len(user.lines("runs.log")) == 4


def in_trials(user, line, env, options=""):
    """Submits a job, and returns its id once a trial is running."""
    user.write(SCRIPT % ("24:00:00", options, line), "job.sh")
    job = user.shell("sbatch", "--parsable", "--output=job.out", "job.sh", env=env).stdout.strip()
    user.cluster.wait_until(lambda: running(user.kb))
    return job


def test_scancel_leaves_no_trial_and_starts_no_run(user):
    env, line = prepared(user), f"srun bin/stepper {HOURS}"
    job = in_trials(user, line, env)
    user.cluster("scancel", job)
    assert user.cluster.wait_for(job) == "CANCELLED"
    assert not running(user.kb) and not user.lines("runs.log")
    assert not any(trial.has_failed for trial in trials_in(user.kb))
    print("LEFT", list(user.kb.parent.glob("*.work/jobs/*/*")))
    # Slurm may kill the job before it has removed its scratch folder.
    user.job(SCRIPT % ("24:00:00", "--spend 5s", line), env=env)
    assert not list(user.kb.parent.glob("*.work/jobs/*"))


def test_the_time_limit_leaves_no_trial_and_blames_no_configuration(user):
    """Its limit is lowered while the first trial waits for a line that never comes."""
    line = f"srun bin/stepper {HOURS}"
    job = in_trials(user, line, prepared(user), "--progress never")
    user.cluster("scontrol", "update", f"job={job}", "EndTime=now+1")
    assert user.cluster.wait_for(job) == "TIMEOUT"
    assert not running(user.kb) and not user.lines("runs.log")
    assert not any(trial.has_failed for trial in trials_in(user.kb))


def test_tasks_of_a_launcher_run_no_trials(user):
    script = SCRIPT.replace("hpctune", "srun hpctune") % ("24:00:00", "", f"bin/stepper {HOURS}")
    _, (message,) = user.job(script, env=prepared(user))
    assert "must come before the launcher" in message and len(user.lines("runs.log")) == 4


@pytest.mark.parametrize("survives", [False, True])
def test_a_warning_that_a_trial_gets_reaches_the_real_run(user, survives):
    env = prepared(user, REAL_STEPS="15000", **{"SURVIVES": "1"} if survives else {})
    job = in_trials(user, f"srun -N1 -n1 bin/stepper {HOURS}", env)
    user.cluster("scancel", "--signal=USR1", job)
    assert user.cluster.wait_for(job) == ("COMPLETED" if survives else "FAILED")
    assert any("SIGUSR1 has ended the trials" in line for line in user.lines("job.out"))
    assert ("warned" in user.lines("job.out"), len(user.lines("runs.log"))) == (survives, 1)


def test_no_trial_runs_when_the_scripts_warning_may_come(user):
    script = SCRIPT % ("10 --signal=TERM@540", "--spend 2m", f"srun bin/stepper {HOURS}")
    _, messages = user.job(script, env=prepared(user))
    assert "until Slurm may send the --signal" in messages[-1] and not user.kb.exists()


def test_tasks_keep_their_gpus_and_a_program_inside_a_shell_is_named(user):
    script = f"""
        #!/bin/bash
        #SBATCH --nodes=2 --ntasks-per-node=2 --gpus-per-task=1 --time=24:00:00
        srun ./select bin/stepper {HOURS}
        srun --gres=none -n1 -N1 bash -c 'export A=b; bin/stepper 5'
    """
    select = '#!/bin/sh\necho "$SLURM_PROCID $CUDA_VISIBLE_DEVICES" >> gpus\nexec "$@"\n'
    user.write(select, "select", executable=True)
    env = prepared(user)
    user.job(script, env=env)
    untuned = sorted(user.lines("gpus"))
    _, messages = user.job(script, via=("hpctune", "sbatch", "--tune", "--"), env=env)
    assert sorted(user.lines("gpus")[4:]) == untuned and len(set(untuned)) == 4
    assert sum("--mode fast" in run for run in user.lines("runs.log")) == 4
    assert "stepper is inside `bash -c`" in messages[-1]
