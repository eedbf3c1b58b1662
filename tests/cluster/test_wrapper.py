"""`hpctune sbatch`: an existing script runs tuned, and otherwise as before."""

import pytest

from support import NASTY, wait_until

TUNED = ("hpctune", "sbatch", "--kb", "app.h5", "--all-knobs", "--")


@pytest.fixture
def user(user):
    user.learn()
    return user


def test_the_script_behaves_as_under_sbatch(user):
    script = r"""
        #!/bin/bash -e
        # A comment

        #SBATCH --nodes=2 --ntasks=3
        #SBATCH --comment="it's mine"
        printf '%s|' "$@" $SLURM_NTASKS $SLURM_JOB_NAME $- $LINENO "$PWD" "$(module)"; echo
        #SBATCH --no-such-option
        scontrol show job $SLURM_JOB_ID | grep Comment=
        dirname "$(scontrol show job $SLURM_JOB_ID | sed -n 's/ *Command=\(.*\/[^ ]*\).*/\1/p')"
        grep -E 'SigIgn|SigBlk' /proc/self/status; head -2 "$(realpath "$0")"
        env | cut -d= -f1 | grep -vE 'HPCTUNE|OMP_NUM|GREETING' | sort | md5sum
        srun printenv OMP_NUM_THREADS || true
        exit 7
    """
    common = {"arguments": ["a b", "--nodes", "", "$(touch x)"], "state": "FAILED"}
    common["env"] = {"BASH_FUNC_module%%": "() { echo loaded; }"}
    plain, _ = user.job(script, "-t", "5", "--mem", "100", **common)
    tuned, messages = user.job(script, "-t", "5", "--mem", "100", via=TUNED, **common)
    assert "|3|job.sh|ehB|6|" in plain[0]
    assert tuned == [*plain, "2", "2", "2"]
    assert len(messages) == 1
    assert not list(user.folder.glob(".hpctune*"))
    user.shell(*TUNED, "--wait", "--wrap", "exit 9", status=9)


def test_another_interpreter_and_its_signals(user):
    script = """
        #!/usr/bin/env python3
        import os, signal, sys
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        print(os.environ["OMP_NUM_THREADS"], sys.argv[1], flush=True)
        print(signal.sigwait([signal.SIGUSR1]).name)
    """
    user.write(script, "my job.py")
    job = user.shell(*TUNED, "--parsable", "-ojob.out", "-e/dev/null", "my job.py", NASTY).stdout
    wait_until(lambda: user.lines("job.out"))
    assert user.cluster("squeue", "-h", "-o%j") == "my job.py"
    user.cluster("scancel", "--batch", "--signal=USR1", job.strip())
    assert user.cluster.wait_for(job.strip()) == "COMPLETED"
    assert user.lines("job.out") == [f"2 {NASTY}", "SIGUSR1"]


@pytest.mark.parametrize("plugin", [False, True])
def test_export_none_and_later_commands(user, plugin):
    if plugin:
        user.enable_plugin("policy=auto")
    user.write("{block} {n} {unknown}\n", "deck.in")
    via = ["hpctune", "sbatch", "--kb=app.h5", "--all-knobs", "--input=n=5", "--default=unknown=u"]
    script = f"""
        #!/bin/sh
        cd /
        srun /usr/bin/printenv OMP_NUM_THREADS
        {user.site}/bin/hpctune render '{user.folder}/deck.in'
    """
    assert user.job(script, "--export=NONE", "-N2", via=[*via, "--"])[0] == ["2", "2", "8 5 u"]


def test_beside_the_plugins_options(user):
    user.enable_plugin()
    script = "#!/bin/sh\n#SBATCH --hpctune=app.h5\necho $HPCTUNE_KNOB_block"
    out, messages = user.job(script, via=TUNED)
    assert (out, len(messages)) == (["8"], 1)
    assert user.job(script, "--no-hpctune", via=TUNED) == ([""], [])


def test_a_script_from_the_standard_input(user):
    script = "#!/bin/sh\necho $SLURM_JOB_NAME $OMP_NUM_THREADS"
    user.shell(*TUNED, "-W", "-o", "job.out", "-e", "/dev/null", input=script)
    assert user.lines("job.out") == ["sbatch 2"]


def test_missing_knowledge_or_a_missing_hpctune_fails_no_job_unless_strict(user):
    script, missing = "#!/bin/sh\necho ran $OMP_NUM_THREADS", ["hpctune", "sbatch", "--kb=no.h5"]
    out, (warning,) = user.job(script, via=[*missing, "--"])
    assert (out, "running untuned" in warning) == (["ran"], True)
    assert user.job(script, via=[*missing, "--strict", "--"], state="FAILED")[0] == []

    job = user.shell(*TUNED, "--parsable", "--hold", "-ojob.out", "job.sh").stdout.strip()
    python = user.site / "bin/python"
    hidden = python.rename(python.with_name("hidden"))
    try:
        user.cluster("scontrol", "release", job)
        assert user.cluster.wait_for(job) == "COMPLETED"
    finally:
        hidden.rename(python)
    assert "running untuned" in user.lines("job.out")[-2]
    assert user.lines("job.out")[-1] == "ran"


def test_what_is_wrong_is_said_at_submission(user):
    user.write("#!/bin/sh\nexport OMP_NUM_THREADS=4", "job.sh")
    assert "would undo its tuned value" in user.shell(*TUNED, "--test-only", "job.sh").stderr
    user.write("echo", "job.sh")
    assert "must start with #!" in user.shell(*TUNED, "job.sh", status=2).stderr
    assert "nowhere.sh" in user.shell(*TUNED, "nowhere.sh", status=2).stderr
