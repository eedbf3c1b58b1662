"""How a trial with [progress] ends, and what it has then measured."""

import os
import signal
import threading
import time

import pytest

import hpctune
from hpctune.execution.progress import watcher
from hpctune.learning.progress.pace import Pace

from progress.trials import LONG_JOB, STEP, check_long_job, none_left, run_trial, short_pace
from support import wait_until

TOTAL = f"{STEP}\ntotal = 1000"
ENERGY = "\n[metrics]\nenergy = 'energy (\\S+)'"


def steps(line, count=999, pause=0.02):
    return f"for i in $(seq {count}); do {line}; sleep {pause}; done"


def test_a_job_of_hours_is_tuned_in_seconds_and_its_real_runs_are_never_ended(project, job):
    project.explore(f'command = "{job} {{ms}} 1"\n{LONG_JOB}\n[trial]\ntimeout = 100')
    check_long_job(project)

    known = project.observations()
    run = project.start("run", "--learn", "app.toml", env={"STEPS": "400"})
    assert run.communicate()[0].splitlines()[-2:] == ["step 400 energy -400", "total energy 1"]
    assert run.returncode == 0
    (real,) = [o["metrics"] for o in project.observations() if o not in known]
    assert real["elapsed"] > 5.9
    assert real["rate"] == pytest.approx(80, rel=0.15) and real["startup"] > 0.8
    assert real["energy"] == known[0]["metrics"]["energy"]

    project.edit("[10, 20, 80]", "[10, 20, 80, 5]")
    project("learn", "app.toml")
    project("run", "--learn", "app.toml", env={"STEPS": "1000"})
    (explored,) = [o["metrics"] for o in project.observations() if o["knobs"] == {"ms": 5}]
    assert explored["time"] == pytest.approx(6250, rel=0.15) and explored["elapsed"] > 7


def test_a_real_run_with_no_campaign_is_measured_whole_and_left_alone(project, job):
    command = f'command = "echo $LD_PRELOAD.; {job} {{ms}} 0"\nshell = true\nknobs.ms = [1]'
    project.write(f"{command}\n[progress]\n{STEP}\n[trial]\ntimeout = 0.1")
    done = project("run", "--learn", "app.toml", env={"STEPS": "900"})
    assert done.stdout.startswith(".\n") and done.stdout.endswith("total energy 1\n")
    (run,) = project.observations()
    assert run["metrics"]["rate"] == pytest.approx(800, rel=0.4)
    assert run["metrics"]["time"] == run["metrics"]["elapsed"]


def test_from_python_with_no_total_the_highest_rate_wins(project, job, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("STEPS", "30")
    keys = {"knobs": {"ms": [30, 10]}, "search": {"repeats": 1}}
    kb = hpctune.tune(f"{job} {{ms}} 0", progress={"regex": "^step"}, **keys)
    assert kb.best().knobs == {"ms": 10}


@pytest.mark.parametrize("pause", [0, 0.02])
def test_a_program_that_finishes_first_is_measured_whole(project, pause):
    command = steps("echo step $i", 10, pause) + "; echo energy 5"
    outcome = run_trial(project, command, f"{STEP}\ntotal = 10{ENERGY}")
    assert (outcome.status, outcome.exit_status, outcome.metrics["energy"]) == ("ok", 0, 5)
    assert outcome.metrics["time"] == outcome.metrics["elapsed"]
    assert not outcome.stretch.time_interval


def test_whole_runs_are_read_to_their_ends(project):
    tables = STEP + ENERGY
    first = run_trial(project, steps("echo step $i energy $i", 8), tables)
    second = run_trial(
        project, steps("echo step $i energy $i", 12), tables, Pace(stretch=first.stretch)
    )
    assert (first.metrics["energy"], second.metrics["energy"]) == (8, 12)


def test_a_configuration_that_gives_up_early_cannot_win(project):
    outcome = run_trial(project, steps("echo step $i", 5, 0.001), TOTAL, short_pace())
    assert outcome.status == "invalid" and "ended by itself at the work 5" in outcome.reason
    assert not outcome.blames_progress


def test_a_failure_is_a_failure(project):
    outcome = run_trial(project, "echo step 1; exit 3", TOTAL)
    assert (outcome.status, outcome.exit_status, outcome.blames_progress) == ("failed", 3, False)


def test_the_timeout_holds(project, job):
    outcome = run_trial(project, f"{job} 20 0", TOTAL + "\n[trial]\ntimeout = 0.5")
    assert outcome.status == "timeout" and not outcome.blames_progress
    assert none_left(project)


def test_a_cut_ends_it_with_the_estimate_so_far(project, job):
    outcome = run_trial(project, f"{job} 20 0", TOTAL, cut=2.5)
    assert outcome.status == "ok" and outcome.metrics["elapsed"] < 4
    assert outcome.metrics["time"] == pytest.approx(25, rel=0.35)
    assert run_trial(project, f"{job} 20 0", TOTAL, short_pace(900), cut=1).status == "pruned"
    silent = run_trial(project, f"{job} 20 100", TOTAL, cut=0.5)
    assert silent.status == "pruned" and "rate" not in silent.metrics
    assert none_left(project)


def test_a_scripts_trap_runs(project):
    command = "trap 'touch cleaned' EXIT; " + steps("echo step $i")
    assert run_trial(project, command, pace=short_pace(5)).status == "ok"
    assert (project.folder / "cleaned").exists()


def test_the_time_of_a_stopped_program_is_not_its_own(project):
    def suspend():
        pid = int(wait_until(lambda: project.lines())[0])
        os.kill(pid, signal.SIGSTOP)
        time.sleep(3)
        os.kill(pid, signal.SIGCONT)

    (stopper := threading.Thread(target=suspend)).start()
    line = "echo step $i; [ $i != 5 ] || echo $$ >> calls.log"
    outcome = run_trial(project, steps(line), pace=short_pace(40))
    stopper.join()
    assert outcome.status == "ok" and outcome.metrics["rate"] > 14


def test_metrics_are_read_at_the_shared_work(project):
    tables = f"""{STEP}
        [metrics]
        last = 'energy (\\d+)'
        sum = {{ regex = 'energy (\\d+)', reduce = "sum" }}
        apart = {{ regex = 'at (\\d+)', file = "other" }}
    """
    pace = short_pace(30, metrics_at=4, matches={"apart": 3})
    for pause in (0.001, 0.02):
        command = steps("echo step $i energy $i; echo at $i >> other", pause=pause)
        metrics = run_trial(project, f"rm -f other; {command}", tables, pace).metrics
        assert (metrics["last"], metrics["sum"], metrics["apart"]) == (4, 10, 3)


def test_the_first_trial_finds_where_metrics_are_read(project):
    tables = f"{STEP}\n[metrics]\napart = {{ regex = 'at (\\d+)', file = 'other' }}"
    command = "rm -f other; " + steps("echo step $i; echo at $i >> other", pause="$PAUSE")
    first = run_trial(project, command, tables, env={"PAUSE": "0.05"}, cut=2)
    printing = first.stretch.printing
    pace = short_pace(5, metrics_at=printing.metrics_at, matches=printing.matches)
    second = run_trial(project, command, tables, pace, env={"PAUSE": "0.005"})
    assert first.metrics["apart"] == second.metrics["apart"] > 1


def test_half_a_line_is_never_read(project):
    line = r"printf '0 energy 12345\nstep %d' $i"
    command = "printf 'step '; " + steps(line) + "; sleep 99"
    outcome = run_trial(project, command, STEP + ENERGY, short_pace(100))
    assert outcome.metrics["energy"] == 12345
    assert 50 < outcome.metrics["rate"] < 1000


@pytest.mark.parametrize("table", [ENERGY, "\n[trial]\nexpect = 'energy'"])
def test_what_appears_only_at_the_end_is_named(project, monkeypatch, table):
    monkeypatch.setattr(watcher, "METRIC_PATIENCE", 0.1)
    command = steps("echo step $i") + "; echo energy 1"
    outcome = run_trial(project, command, STEP + table, short_pace(5))
    assert outcome.status == "invalid" and outcome.blames_progress
    assert "energy" in outcome.reason and "nothing that it prints at its end" in outcome.reason


def test_a_metric_that_is_not_finite_makes_the_trial_invalid(project):
    outcome = run_trial(project, steps("echo step $i energy nan"), STEP + ENERGY, short_pace(5))
    assert outcome.status == "invalid" and not outcome.blames_progress


def test_a_files_own_names_win(project):
    tables = f"{TOTAL}\n[metrics]\nrate = 'rate (\\d+)'\nelapsed = 'rate (\\d+)'"
    outcome = run_trial(project, steps("echo step $i rate 7000"), tables, short_pace(5))
    assert outcome.metrics["rate"] == outcome.metrics["elapsed"] == 7000
    assert outcome.elapsed < 60 and outcome.metrics["time"] > 15
