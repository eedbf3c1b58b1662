"""`hpctune tune` outside Slurm, as its users run it."""

import os
import re
import shutil
import signal
import subprocess
import time
import tomllib
from pathlib import Path

import pytest

from hpctune.knowledge.history import load_history
from hpctune.sizing.savings.balance import balance_of

from support import HPCTUNE, NASTY, wait_until
from tune.stepping import HOURS, install, running, trials_in

HEAVY_IMPORT = r"\| +(scipy|sklearn|mpi4py|hpctune\.campaign)"
GENEROUS = ("--spend", "45s")  # the campaign is over long before, and its trials are short


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bin")
    return folder, install(folder)


@pytest.fixture
def job(project, installed, monkeypatch, tmp_path):
    folder, variables = installed
    shutil.copy(folder / "stepper", tmp_path)
    variables = variables | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    for name, value in (variables | {"XDG_DATA_HOME": str(tmp_path / "data")}).items():
        monkeypatch.setenv(name, value)
    project.kb, project.program = tmp_path / "data/hpctune/stepper.h5", tmp_path / "stepper"
    yield project
    assert not running(project.kb)


def test_a_job_tunes_itself_and_like_jobs_use_that(job, tmp_path):
    job.write("first line\nsecond line\n", "input")
    with (job.folder / "input").open() as stdin:
        words = ["stepper", HOURS, "--read", NASTY, "--hours", "100", "--exit", "0"]
        began = time.monotonic()
        done = job("tune", *GENEROUS, "--", *words, stdin=stdin, env={"MODES": "all"})
        seconds = time.monotonic() - began
    assert done.stdout == "step 5\n"
    (run,) = job.lines("runs.log")
    assert run.startswith(f"{HOURS} --read {NASTY} --exit 0 --mode fast --hours 99.9")
    assert run.endswith(" first line")
    assert sorted(path.name for path in job.folder.iterdir()) == ["input", "runs.log"]
    tried, fastest, won, advice = done.stderr.splitlines()
    assert fastest.endswith("greedy was the fastest, but may need more memory than the job has")
    assert re.fullmatch(
        r"hpctune: tried 4 configurations of mode in \d+ trials .*; 1 failed", tried
    )
    assert re.match(r"hpctune: mode=fast won: .* projected \S+ h instead of \S+ h$", won)
    assert advice == "hpctune: to keep this without hpctune: give stepper --mode fast"
    trials = trials_in(job.kb)
    leaking = [o for o in trials if o.knobs == {"mode": "greedy"}]
    assert leaking and all(o.metrics["memory_growth"] > 5e6 for o in leaking)
    assert job.best()["knobs"] == {"mode": "fast"}
    assert [o["phase"] for o in job.observations()][-1] == "exploit"
    assert "finished" in job("campaign", "status", job.kb).stdout
    balance = balance_of(load_history(job.kb))
    assert (balance.jobs, balance.tuned_runs, balance.trials) == (1, 1, len(trials))
    assert balance.node_hours_spent * 3600 == pytest.approx(seconds, abs=3)
    assert balance.node_hours_saved.mean == pytest.approx(balance.node_hours_used, rel=0.2)
    assert "fast" in job("report", job.kb, "--json", "-o", tmp_path / "page.html").stdout

    job.folder = tmp_path / "elsewhere"
    job.folder.mkdir()
    like = ["stepper", "2000000", "--size", "1.2"]
    profiled = {"MODES": "all", "PYTHONPROFILEIMPORTTIME": "1"}
    done = job("tune", "--", *like, env=profiled)
    assert not re.search(HEAVY_IMPORT, done.stderr)
    assert "mode=fast won in like jobs" in done.stderr and "projected" not in done.stderr
    assert job.lines("runs.log") == ["2000000 --size 1.2 --mode fast |   "]

    # A late failure is the winner's, until the untuned line has failed too.
    for message in ("next like job runs untuned", "a real run with it exited with status 3"):
        done = job("tune", "--", *like, "--exit", "3", status=3, env={"MODES": "all"})
        assert message in done.stderr.splitlines()[-1]
    assert ["--mode" in run for run in job.lines("runs.log")] == [True, True, False]

    broken = {"MODES": "all", "BREAK_IN_REAL_RUN": "1"}
    script = f"{HPCTUNE} tune -- stepper 2000000 --read <<END\nfrom a document\nEND"
    done = subprocess.run(
        ["bash", "-c", script], cwd=job.folder, env=os.environ | broken, capture_output=True
    )
    assert done.returncode == 0 and b"before it had changed a file" in done.stderr
    assert job.lines("runs.log")[3:] == ["2000000 --read |   from a document"]

    unlike = [["stepper", HOURS, "--size", "2"], ["env", "OMP_PROC_BIND=true", *like]]
    for words in [*unlike, like]:
        if words is like:  # but rebuilt
            job.program.write_bytes(job.program.read_bytes() + b"\0")
        done = job("tune", "--spend", "0", "--trials-only", "--", *words, env={"MODES": "all"})
        assert "no trials: only 0.0 s can be spared" in done.stderr
    assert trials_in(job.kb) == trials


def test_jobs_that_start_together_share_their_trials(job):
    started = [job.start("tune", *GENEROUS, "--", "stepper", HOURS, task) for task in "abc"]
    messages = [process.communicate(timeout=120)[1] for process in started]
    assert sorted(job.lines("runs.log")) == [f"{HOURS} {task} --mode fast |   " for task in "abc"]
    assert sum("hpctune: tried" in text for text in messages) == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGUSR1])
def test_the_programs_own_limit_is_shortened_however_the_trials_end(job, number):
    guard = job.start("tune", *GENEROUS, "--", "stepper", HOURS, "--hours", "100")
    wait_until(lambda: running(job.kb), pause=0.1)
    time.sleep(2)
    (reaper,) = children_of(guard.pid)
    os.kill(children_of(reaper)[0], number)
    (warning,) = guard.communicate(timeout=60)[1].splitlines()
    assert guard.returncode == 0 and "running untuned" in warning
    (run,) = job.lines("runs.log")
    assert 2 <= (100 - float(run.split()[2])) * 3600 < 90


def children_of(pid):
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def test_a_program_with_no_recipe_gets_the_general_knobs(job, tmp_path):
    shutil.copy(job.program, job.folder / "solver")
    done = job("tune", *GENEROUS, "--", "./solver", HOURS)
    assert "the progress line is" in done.stderr and "projected" not in done.stderr
    assert "export MALLOC_TRIM_THRESHOLD_=" in done.stderr
    assert done.stdout == "step 5\n" and len(job.lines("runs.log")) == 1
    assert trials_in(job.kb.with_name("solver.h5"))


def test_a_silent_program_is_looked_at_once(job):
    job.write("#!/bin/sh\necho once >> runs.log\n", "quiet", executable=True)
    assert "had printed nothing" in job("tune", "--", "./quiet").stderr
    assert "a like job found no progress line" in job("tune", "--", "./quiet").stderr
    assert job.lines("runs.log") == ["once", "once"]


def test_a_short_run_gets_only_a_glance_and_imports_no_scipy(job):
    assert "a run of about" in job("tune", "--", "stepper", "5000").stderr
    done = job("tune", "--", "stepper", "6000", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "a run of about" in done.stderr and not trials_in(job.kb)
    assert not re.search(HEAVY_IMPORT, done.stderr)
    assert len(job.lines("runs.log")) == 2


def test_the_printed_campaign_runs(job, tmp_path):
    script = f"{HPCTUNE} tune --dry-run -- stepper {HOURS} --read \"$0\" <<< 'some {{input}}'"
    done = subprocess.run(["bash", "-c", script, NASTY], cwd=job.folder, capture_output=True)
    assert tomllib.loads(done.stdout.decode())["knobs"] == {"mode": ["given", "fast"]}
    (tmp_path / "printed.toml").write_bytes(done.stdout + b"[search]\nrepeats = 1\n")
    job.kb = tmp_path / "own.h5"
    job("campaign", "run", tmp_path / "printed.toml", "--kb", job.kb, env={"REAL_STEPS": ""})
    assert job.best()["knobs"] == {"mode": "fast"}
    assert not list(job.folder.iterdir())
    assert "holds the campaign" in job("tune", "--kb", job.kb, "--", "stepper", HOURS).stderr


def test_a_signal_ends_the_trials_and_the_job(job):
    abandoned = job.kb.with_name("stepper.h5.work") / "jobs" / ("a" * 32)
    (abandoned / "trial").mkdir(parents=True)
    os.utime(abandoned, (0, 0))
    process = job.start("tune", *GENEROUS, "--", "stepper", HOURS)
    wait_until(lambda: running(job.kb), pause=0.1)
    process.terminate()
    assert process.wait(60) == -signal.SIGTERM
    assert not running(job.kb) and not job.lines("runs.log")
    assert not list(job.kb.with_name("stepper.h5.work").glob("jobs/*/*"))


@pytest.mark.parametrize(
    ("options", "words", "message"),
    [
        ([], ["--read"], "a trial of the untuned line failed: the command exited with status 9"),
        (["--recipe", "missing"], [], "unknown recipe 'missing'"),
        (["--progress", "("], [], "bad regex"),
        (["--kb", "/proc/none/kb.h5"], [], "/proc/none/kb.h5, which this node cannot"),
    ],
)
def test_a_failure_ends_in_the_untuned_run(job, options, words, message):
    done = job("tune", *GENEROUS, *options, "--", "stepper", HOURS, *words, status=9 * len(words))
    (warning,) = done.stderr.splitlines()
    assert message in warning and warning.endswith("; running untuned")
    assert len(job.lines("runs.log")) == 1 - len(words)


def test_a_pipe_that_is_still_fed_is_left_to_the_program(job):
    script = f"yes endless | {HPCTUNE} tune -- A=b time stepper {HOURS} --read"
    done = subprocess.run(["bash", "-c", script], cwd=job.folder, capture_output=True, text=True)
    assert "a pipe that is still fed" in done.stderr
    assert job.lines("runs.log") == [f"{HOURS} --read |   endless"]
