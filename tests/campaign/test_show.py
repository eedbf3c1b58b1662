"""`hpctune show`, and metrics that are read later from the output that was kept."""

import json
import logging
import random

import pytest
from click.testing import CliRunner

from hpctune.campaign.loop import recorder
from hpctune.cli import hpctune
from hpctune.errors import BadInput
from hpctune.spec.trial.metrics import Metric
from hpctune.spec.trial.transcript import Excerpt, Transcript

CAMPAIGN = r"""
command = "bash solve.sh {n}"
knobs.n = [1, 2, 3]
env.BLOCK = "{n} rows"
search.repeats = 1
goal.minimize = "cost"
[metrics]
cost = 'cost (\S+)'
"""
SOLVER = r"""
echo $1 >> calls.log
echo "size $((10 - $1))"
if [ $1 = 3 ]; then
  printf 'Error: 3 does not divide the grid\a\n' >&2
  for task in $(seq 60); do echo "srun: error: n1: task $task: Exited with exit code 1" >&2; done
  exit 1
fi
[ $1 = 2 ] && seq 20000
echo "cost $1"
echo "flops $((5 * $1))"
"""


@pytest.fixture
def user(project, monkeypatch, caplog):
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("LICENCE_KEY", "a-secret")
    caplog.set_level(logging.INFO, "hpctune")
    project.write(CAMPAIGN)
    project.write(SOLVER, "solve.sh")
    return project


def call(*words):
    done = CliRunner().invoke(hpctune, words, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def explore():
    return call("campaign", "run", "app.toml")


def show(*words):
    return json.loads(call("show", "app.h5", *map(str, words), "--json"))


def trial_with(n):
    return next(trial for trial in show() if trial["knobs"] == {"n": n})


def test_the_list_and_one_trial(user):
    status = explore()
    assert "| Error: 3 does not divide the grid" in status and "srun" not in status
    header, *rows = call("show", "app.h5").splitlines()
    assert header.split() == ["trial", "status", "phase", "host", "knobs", "result"]
    assert len(rows) == len(user.lines()) and any(row.endswith("n=2    cost 2") for row in rows)
    (row,) = call("show", "app.h5", "--failed").splitlines()[1:]
    assert "exited with status 1: Error: 3 does not divide the grid" in row

    failure = trial_with(3)
    assert f"hpctune show app.h5 {failure['id'][:8]}" in status
    text = call("show", "app.h5", failure["id"][:8])
    assert text == call("show", "app.h5", row.split()[0])
    assert "command    bash solve.sh 3\nenv        BLOCK='3 rows'\n" in text
    assert text.index("--- error\n") < text.index("--- stdout\nsize 7\n") < text.index("task 60")
    assert "\a" not in text and "a-secret" not in text

    long = show(trial_with(2)["trial"])
    assert long["stdout"].startswith("size 8\n1\n") and long["stdout"].endswith("flops 10\n")
    assert "bytes were not kept]" in long["stdout"] and len(long["stdout"]) < 17_000
    assert long["env"] == {"BLOCK": "2 rows", "HPCTUNE_KNOB_n": "2"} and long["error"] is None
    for name in ("0", "99", "nonsense", ""):
        with pytest.raises(BadInput, match=f"no trial '{name}'; give a number from 1 to"):
            show(name)


def test_past_the_limit_a_trial_keeps_its_command_and_error(user, monkeypatch):
    monkeypatch.setattr(recorder, "MAX_KEPT_BYTES", 0)
    explore()
    failure = show(trial_with(3)["trial"])
    assert (failure["stdout"], failure["command"]) == (None, "bash solve.sh 3")
    assert "Error: 3 does not divide" in failure["error"]
    assert "output     not kept" in call("show", "app.h5", str(trial_with(1)["trial"]))


def test_a_knob_that_does_not_apply_is_not_shown(user, caplog):
    user.write('knobs.m = { values = [7], when = "n == 1" }' + CAMPAIGN)
    assert "for example n=3 on" in explore()
    assert "n=3 on" in caplog.text and "m=7 n=3" not in caplog.text
    assert {tuple(trial["knobs"].items()) for trial in show() if "m" in trial["knobs"]} == {
        (("m", 7), ("n", 1))
    }


def test_a_failed_build_shows_the_compiler_s_words(user):
    build = "cd {build_dir}; test {n} != 1 || { echo 'a.c:1: error: no x' >&2; false; }"
    user.write(f"shell = true\nbuild = '''{build}'''{CAMPAIGN}")
    explore()
    failure = trial_with(1)
    assert failure["error"] == "a.c:1: error: no x" and "test " in failure["command"]


def test_an_added_metric_costs_no_trial(user, caplog):
    explore()
    calls, before = user.lines(), show()
    user.write(CAMPAIGN + "flops = 'flops (\\S+)'")
    explore()
    assert f"flops can be read from the kept output, so {len(calls)} earlier" in caplog.text
    user.write(CAMPAIGN + "flops = 'flops (\\S+)'\nsize = { regex = 'size (.)', reduce = 'first' }")
    explore()
    assert user.lines() == calls and "set aside" not in call("campaign", "status", "app.h5")
    assert [(t["trial"], t["copy_of"]) for t in show("--all")] == [
        (t["trial"], t["id"]) for t in before
    ]
    node_hours = json.loads(call("campaign", "status", "app.h5", "--json"))["node_hours"]
    assert node_hours >= sum(trial["node_seconds"] for trial in before) / 3600
    best = user.best("--maximize", "flops")
    assert best["knobs"] == {"n": 2} and best["metrics"]["size"]["mean"] == 8
    assert sum(o["node_seconds"] for o in user.observations("--all")) == pytest.approx(
        sum(trial["node_seconds"] for trial in before)
    )
    user.write(CAMPAIGN)
    explore()
    assert show() == before and user.lines() == calls


@pytest.mark.parametrize(
    ("change", "again"),
    [
        ("size = 'size (.)'", {"2"}),  # a later match may have been in the part that is not kept
        ("size = { regex = 'cost (.)', reduce = 'sum' }", {"2"}),
        ("size = 'size (.)'\n[trial]\nexpect = 'size'", {"1", "2", "3"}),
    ],
)
def test_what_the_kept_output_does_not_decide_runs_again(user, change, again):
    explore()
    (user.folder / "calls.log").unlink()
    user.write(CAMPAIGN + change)
    explore()
    assert again <= set(user.lines()) and ("3" in user.lines()) == ("3" in again)
    assert all("size" in o["metrics"] for o in user.observations() if o["status"] == "ok")


def test_the_kept_output_never_gives_another_number_than_the_whole():
    generator, answered = random.Random(18), 0
    for _ in range(60):
        lines = [b"." * generator.randrange(90) for _ in range(generator.choice([20, 400, 900]))]
        for _ in range(generator.randrange(5)):
            lines[generator.randrange(len(lines))] = b"t = %f" % generator.uniform(0, 1e6)
        output = b"\n".join(lines)
        for reduce in ("first", "last", "mean"):
            metric = Metric(regex=r"t = (\S+)", reduce=reduce, skip=generator.randrange(2))
            kept = Transcript(streams=(Excerpt.of(output),)).read(metric)
            assert kept in (None, metric.read(output))
            answered += kept is not None
    assert answered > 40
