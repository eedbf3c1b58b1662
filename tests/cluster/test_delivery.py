"""The tuned values reach every task, or else the job's log says that they did not."""

import pytest

from support import mpi_flavour

WRAPPED = ("hpctune", "sbatch", "--kb=app.h5", "--all-knobs", "--")
PLUGIN = ("sbatch", "--hpctune=app.h5", "--hpctune-all-knobs")
SHOW = "/bin/sh -c 'echo ${OMP_NUM_THREADS:-none} ${SECRET:-none}'"


@pytest.fixture
def user(user):
    user.learn()
    return user


@pytest.mark.parametrize("exported", ["NONE", "A,OMP_NUM_THREADS=7"])
def test_run_and_env_deliver_whatever_the_job_exports(user, exported):
    hpctune, tuning = f"{user.site}/bin/hpctune", "--kb app.h5 --all-knobs --strict"
    script = f"""
        #!/bin/bash
        export SECRET=kept
        {hpctune} run {tuning} -- srun {SHOW}
        {hpctune} run {tuning} -- srun --export=NONE {SHOW}
        eval "$({hpctune} env {tuning})"
        srun {SHOW}
    """
    out, err = user.job(script, "-N2", env={"SBATCH_EXPORT": exported})
    assert (out, "warning" in "".join(err)) == (["2 none"] * 6, False)


@pytest.mark.parametrize(
    ("via", "mpi"), [(PLUGIN, "openmpi"), (PLUGIN, "mpich"), (WRAPPED, "openmpi")]
)
def test_the_scripts_own_value_wins_for_all_ranks_and_is_told(user, via, mpi):
    if via == PLUGIN:
        user.enable_plugin()
    mpi_flavour(mpi)
    launcher = f"{user.site}/bin/mpiexec.hydra" if mpi == "mpich" else "/usr/bin/mpiexec.openmpi"
    script = f"""
        #!/bin/bash
        # Without hpctune too, about one in a thousand such launches of Open MPI 5 hangs.
        launch() {{ timeout -k 2 40 {launcher} {SHOW} >shown; }}
        show() {{ (launch || launch) && cat shown; }}
        show
        eval "$(echo export OMP_NUM)_THREADS=7"
        show
        unset "$(echo OMP_NUM)_THREADS"
        show
    """
    exported = "NONE" if mpi == "mpich" else "ALL"  # without which Open MPI does not start at all
    out, err = user.job(script, "-N2", "-n2", f"--export={exported}", via=via)
    assert out == [f"{threads} none" for threads in (2, 2, 7, 7, "none", "none")]
    assert "has made OMP_NUM_THREADS 7, not the tuned 2" in err[1]


@pytest.mark.parametrize("via", [PLUGIN, WRAPPED])
def test_a_file_that_a_script_loads_is_named(user, via):
    if via == PLUGIN:
        user.enable_plugin()
    user.write("export OMP_NUM_THREADS=7\n", "settings.sh")
    out, err = user.job(f"#!/bin/sh\n. ./settings.sh\n{SHOW}", via=via)
    assert (out, "line 1 of settings.sh sets OMP_NUM_THREADS=7" in err[1]) == (["7 none"], True)


def test_so_is_the_script_of_a_step(user):
    user.enable_plugin()
    user.write(f"#!/bin/sh\nexport OMP_NUM_THREADS=7\n{SHOW}", "task.sh", executable=True)
    done = user.shell("srun", *PLUGIN[1:], "./task.sh")
    assert (done.stdout, "sets OMP_NUM_THREADS=7" in done.stderr) == ("7 none\n", True)


def test_a_trial_and_a_learning_run_get_their_values_too(user):
    command = "srun /bin/sh -c 'echo $X >> calls.log'"
    user.write(
        f'command = "{command}"\nknobs.x = [5]\nenv.X = "{{x}}"\nsearch.repeats = 1', "b.toml"
    )
    hpctune = f"{user.site}/bin/hpctune"
    script = f"#!/bin/sh\n{hpctune} campaign run b.toml\n{hpctune} run --learn b.toml"
    user.job(script, "--export=NONE")
    assert user.lines() == ["5", "5"]
