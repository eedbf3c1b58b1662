"""An unchanged script tunes itself, through the wrapper and through the plugin."""

import shlex
import subprocess

import pytest

from support import ROOT

STEPPER = ROOT / "tests/tune/stepper"
WAYS = pytest.mark.parametrize("way", ["wrapper", "plugin"])
NO_TRIALS = ("--spend", "0")
CAUGHT = "hpctune: no trials: "


@pytest.fixture
def user(user):
    """Has `stepper`, with a recipe, in a folder that only its script adds to PATH."""
    (user.folder / "bin").mkdir()
    build = ["cc", STEPPER / "stepper.c", "-o", user.folder / "bin/stepper"]
    subprocess.run(build, check=True)
    user.write((STEPPER / "stepper.toml").read_text(), "stepper.toml")
    return user


def asking(user, way, *options):
    options = ("--recipe", "stepper.toml", "--kb", "app.h5", *options)
    if way == "wrapper":
        return ("hpctune", "sbatch", "--tune", *options, "--")
    user.enable_plugin()
    return ("sbatch", f"--hpctune-tune={shlex.join(options)}")


def caught(messages):
    assert all(line.startswith(CAUGHT) for line in messages), messages
    return len(messages)


@WAYS
def test_the_script_runs_once_and_only_its_program_is_tried(user, way):
    script = r"""
        #!/bin/bash -l
        #SBATCH --nodes=2 --ntasks=4 --export=NONE
        set -eu
        export PATH="$PWD/bin:$PATH" REAL_STEPS=10 SLURM_EXPORT_ENV=ALL
        mkdir run; cd run
        echo before >> ../lines; trap 'echo after >> ../lines' EXIT
        launcher=$(which srun)
        printf '#!/bin/sh\nexport GPU=$SLURM_LOCALID\nexec "$@"' > ../select; chmod +x ../select
        $launcher ../select stepper 100000 --read --exit 0 2> errors <<END | tail -1
        input of $SLURM_NTASKS
        END
        exit 7
    """
    out, err = user.job(script, via=asking(user, way, "--spend", "12s"), state="FAILED")
    assert (out, user.lines("lines")) == (["step 10"], ["before", "after"])
    runs = user.lines("run/runs.log")
    assert len(runs) == 4 and len({run.partition("|")[0] for run in runs}) == 1
    assert sum(run.endswith("input of 4") for run in runs) == 1
    assert any(line.startswith("hpctune: tried ") for line in err), err
    assert not user.lines("run/errors")
    assert {path.name for path in (user.folder / "run").iterdir()} == {"errors", "runs.log"}


@WAYS
def test_a_chain_stays_tuned_and_another_script_does_not(user, way):
    script = """
        #!/bin/bash
        #SBATCH --output=job.out --error=job.err --open-mode=append --ntasks=2
        srun bin/stepper 1
        case $(wc -l < runs.log) in
          2) sbatch -Q job.sh ;;
          4) sbatch -Q < job.sh ;;
          6) sbatch -Q "$0" ;;
          8) echo '# edited' >> job.sh; sbatch -Q job.sh ;;
          10) sbatch -Q "$(scontrol show job $SLURM_JOB_ID | sed -n 's/ *Command=//p')" ;;
          12) sbatch -Q -o other.out --wrap 'bin/stepper 5' ;;
        esac
    """
    if way == "plugin":  # which knows no path once the script has come from elsewhere
        script = script.replace("echo '# edited' >> job.sh; ", "")
        script = script.replace("2) sbatch", "2) echo '# edited' >> job.sh; sbatch", 1)
    user.write("", "job.sh").chmod(0o666)
    user.job(script, via=asking(user, way, *NO_TRIALS))
    user.cluster.wait_until(lambda: user.lines("other.out") and not user.cluster("squeue", "-h"))
    assert (caught(user.lines("job.err")), user.lines("other.out")) == (6, ["step 5"])


@WAYS
def test_an_array_and_wrap(user, way):
    files = ("--wait", "--output=job-%a.out", "--array=1-2")
    user.shell(*asking(user, way, *NO_TRIALS), *files, "--wrap", "bin/stepper $SLURM_ARRAY_TASK_ID")
    assert [caught(user.lines(f"job-{task}.out")) for task in (1, 2)] == [1, 1]
    assert sorted(run.split()[0] for run in user.lines("runs.log")) == ["1", "2"]


@WAYS
def test_the_log_says_that_no_line_was_caught(user, way):
    script = "#!/bin/sh\nsrun printenv LD_PRELOAD HPCTUNE_POLICY || srun echo stepper"
    out, err = user.job(script, via=asking(user, way))
    assert out == ["stepper"] and "no line was caught" in err[-1]
    assert err[-1].endswith("hpctune tune -- srun echo stepper")


def test_programs_that_run_at_once_run_no_trials(user):
    """Each goes on until the other has started."""
    script = """
        #!/bin/bash
        for n in 1 2; do srun --exact -n1 --mem=100 bin/stepper 100000 > /dev/null & done
        until [ "$(cat runs.log 2> /dev/null | wc -l)" = 2 ]; do sleep 0.1; done
        kill $(jobs -p); wait
    """
    _, err = user.job(script, "--ntasks=2", "-N1", via=asking(user, "wrapper", "--spend", "40s"))
    assert sum("runs beside this line" in line for line in err) == 2
    assert not any("--mode" in run for run in user.lines("runs.log"))


def test_the_option_in_the_script_and_beside_the_others(user):
    user.enable_plugin()
    script = """
        #!/bin/sh
        #SBATCH --hpctune-tune="--recipe stepper.toml --kb app.h5 --spend 0"
        bin/stepper 1
        echo $LD_PRELOAD
    """
    for via in (["sbatch"], ["hpctune", "sbatch", "--tune", "--"]):
        out, err = user.job(script, via=via)
        assert (out, caught(err)) == ([""], 1)
    out, err = user.job(script, "--hpctune-policy=online")
    assert out[0].endswith("/libhpctune_threads.so") and ":" not in out[0]
    assert err[-1].startswith(CAUGHT)
    assert user.job(script, "--no-hpctune") == ([""], [])


def test_bad_options_fail_no_job(user):
    user.enable_plugin()
    for options, cause in [
        ("--spend lots", "'lots'"),
        ("--recipe 'x", "quot"),
        ("--recipe x", "x"),
    ]:
        out, (warning,) = user.job("#!/bin/sh\nbin/stepper 5", f"--hpctune-tune={options}")
        assert (out, cause in warning, "running untuned" in warning) == (["step 5"], True, True)
    done = user.shell("srun", "--hpctune-tune", "bin/stepper", "5")
    assert (done.stdout, "is for a batch script" in done.stderr) == ("step 5\n", True)
    for options, cause in [
        (["--tune", "--recipe", "missing.toml"], "cannot read"),
        (["--spend", "2m"], "--spend needs --tune"),
        (["--tune", "--input", "n=1"], "--tune takes"),
    ]:
        assert cause in user("sbatch", *options, "--", "job.sh", status=2).stderr
