"""`joules` in campaigns, production, functions and the Tuner. Each moves the counter itself."""

import time
from types import SimpleNamespace

import pytest
from energy.sysfs import cray

import hpctune
from hpctune.app import step_energy
from hpctune.app.collective import _combined
from hpctune.campaign.start import Request
from hpctune.execution.energy import TrialEnergy
from hpctune.execution.trial import Outcome

KNOBS, GOAL = {"use": [3000, 1000]}, {"minimize": "joules"}
KEYS = {"knobs": KNOBS, "goal": GOAL, "search": {"repeats": 1}}
SETTINGS = "[knobs]\nuse = [3000, 1000]\n[goal]\nminimize = 'joules'\n[search]\nrepeats = 1\n"
BURN = """#!/bin/sh
echo $1 >>calls.log
file=$HPCTUNE_SYSFS/cray/pm_counters/energy
read joules rest <$file
sleep 0.8
echo $((joules + $1)) $rest >$file
"""


@pytest.fixture
def node(sysfs, project, monkeypatch):
    """Gives a function that uses so many joules."""
    monkeypatch.chdir(project.folder)
    project.write(BURN, "burn", executable=True)
    cray(sysfs, hertz=1000)
    total = 0

    def burn(use):
        nonlocal total
        cray(sysfs, total := total + use, hertz=1000)
        time.sleep(0.1)

    return burn


def check_measured(kb):
    """Roughly, since the counter jumps once, and the readings do not span exactly `time`."""
    kb = hpctune.KnowledgeBase(kb)
    for use in KNOBS["use"]:
        assert use / 1.7 < kb.best(subject_to=[f"use == {use}"]).metrics["joules"] < use * 1.7
    assert kb.best().knobs == {"use": 1000}


@pytest.mark.parametrize("command", ["./burn {use}", "{launch} ./burn {use}"])
def test_a_campaign(node, command):
    trial = {"tasks": 1, "launcher": "env"} if "launch" in command else {}
    check_measured(hpctune.tune(command, trial=trial, **KEYS).path)


def test_a_function(node):
    check_measured(hpctune.tune(node, **KEYS).path)


def test_a_tuner(node, project):
    with hpctune.Tuner(project.write(SETTINGS), "app.h5") as tuner:
        for _ in range(2):
            with tuner.step() as step:
                node(**step.knobs)
    check_measured("app.h5")


def test_production_measures_where_it_can_and_runs_where_it_cannot(node, project):
    project.write("command = './burn {use}'\n" + SETTINGS)
    project("run", "--learn", "app.toml")
    without = project(
        "run", "--learn", "app.toml", env={"HPCTUNE_SYSFS": "/nonexistent"}, status=None
    )
    assert "joules cannot be measured" in without.stderr and len(project.lines()) == 2
    (only,) = project.observations()
    assert only["knobs"]["use"] / 2 < only["metrics"]["joules"] <= only["knobs"]["use"]


@pytest.mark.parametrize(
    "command, more, reason",
    [
        ("./burn {use}", {"workers": 2}, "2 trials would share one"),
        ("./burn {use}", {"progress": {"regex": "step"}}, "needs the whole job's work"),
        ("{launch} ./burn {use}", {"trial": {"tasks": 1, "launcher": "srun"}}, "asks Slurm for"),
    ],
)
def test_what_cannot_be_measured_is_refused(node, project, monkeypatch, command, more, reason):
    project.write("#!/bin/sh\nexit 1", "srun", executable=True)
    monkeypatch.setenv("PATH", str(project.folder), prepend=":")
    with pytest.raises(hpctune.HpctuneError, match=reason):
        hpctune.tune(command, **KEYS, **more)
    assert not (project.folder / "calls.log").exists()


def test_without_a_source_only_a_metric_of_ones_own_serves(sysfs, project, monkeypatch):
    monkeypatch.chdir(project.folder)
    refusal = "joules cannot be measured: there is no .*pm_counters"
    with pytest.raises(hpctune.HpctuneError, match=refusal):
        hpctune.tune("touch ran{use}", **KEYS)
    assert not list(project.folder.iterdir())
    with pytest.raises(hpctune.HpctuneError, match=refusal):
        hpctune.tune(lambda use: None, name="silent", **KEYS)
    with pytest.raises(hpctune.HpctuneError, match=refusal):
        hpctune.Tuner(project.write(SETTINGS), monitors=["joules"])

    check_measured(hpctune.tune("echo {use}", metrics={"joules": r"(\d+)"}, **KEYS).path)
    check_measured(hpctune.tune(lambda use: {"joules": use}, name="own", **KEYS).path)


def outcome_of(launches, seconds, suspended=0.0):
    tasks = [
        [(length, 0.0, 0, 0, 0.0, None, node, (joules, length)) for node, joules, length in launch]
        for launch in launches
    ]
    energy = TrialEnergy(SimpleNamespace(tasks=tasks))
    energy.end(suspended)
    return energy.added_to(Outcome(status="ok", metrics={"time": seconds}))


def test_each_node_counts_once_and_a_projection_scales_the_energy():
    launch = [("n1", 1000, 10.0), ("n1", 900, 5.0), ("n2", 3000, 10.0), ("n2", 3000, 10.0)]
    assert outcome_of([launch], 10).metrics["joules"] == 4000
    assert outcome_of([launch, launch], 20).metrics["joules"] == 8000
    assert outcome_of([launch], 3600).metrics["joules"] == 400 * 3600
    assert outcome_of([launch, []], 10).status == "invalid"
    assert "suspended" in outcome_of([launch], 10, suspended=5).reason


def test_ranks_that_share_a_node_count_it_once_and_only_together(node, monkeypatch):
    hosts = ["n1", "n1", "n2"]
    comm = SimpleNamespace(allgather=lambda own: hosts if own in hosts else [own] * 3)
    monkeypatch.setattr(step_energy, "Measurement", lambda: SimpleNamespace(watts=lambda: 300))
    results = []
    for host in hosts:
        monkeypatch.setattr(step_energy, "host_name", lambda host=host: host)
        joules = step_energy.StepEnergy(comm, True, True).begin(True)(2.0)
        results.append((joules | {"time": 2.0, "throughput": 1.0}, ""))
    assert _combined(results)[0]["joules"] == 2 * 300 * 2.0
    monkeypatch.setattr(step_energy, "host_name", lambda: "n1")
    with pytest.raises(hpctune.HpctuneError, match="2 trials would share one"):
        step_energy.StepEnergy(comm, False, True)


def test_a_login_node_without_a_source_may_submit_but_not_run(sysfs, project, monkeypatch, caplog):
    project.write("#!/bin/sh\nexit 1", "sbatch", executable=True)
    monkeypatch.setenv("PATH", str(project.folder), prepend=":")
    request = Request(project.write("command = 'echo {use}'\n" + SETTINGS), project.kb)
    request.preview()
    assert "on this machine, joules cannot be measured" in caplog.text
    with pytest.raises(hpctune.BadInput, match="joules cannot be measured"):
        request.prepare()
