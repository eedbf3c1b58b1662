"""`[search] cost`, `stop_early`, and what a campaign is expected to cost."""

import logging
import statistics

import pytest

from hpctune.campaign.expected_cost import expected_cost
from hpctune.campaign.progress_display import Lines
from hpctune.campaign.status import status_of
from hpctune.cli.output.status import print_status
from hpctune.errors import BadInput
from hpctune.exploration.confirmation import TYPICAL_RUNS
from hpctune.exploration.cost.wording import roughly
from hpctune.knowledge.history import History
from hpctune.spec.campaign import load_campaign

from formula import Formula, explore
from support import Project

PLANE = """
    knobs = { x = { min = 1, max = 30 }, y = { min = 1, max = 30 } }
    metrics.error = 'error (.*)'
    goal.minimize = "error"
"""


def valley(x, y):
    """The error is the same for every y."""
    return {"error": 1 + (x - 22) ** 2 / 100, "time": y / 1000}


def test_of_equally_promising_trials_the_cheaper_runs(project):
    def mean_y(cost, seed):
        (folder := project.folder / f"{seed}-{bool(cost)}").mkdir()
        text = f"search = {{ budget = 22, repeats = 1, seed = {seed}{cost} }}{PLANE}"
        trials = explore(Project(folder), text, valley).history.trials()
        assert min(o.metrics["error"] for o in trials) <= 1.01
        return statistics.mean(o.knobs["y"] for o in trials[4:])

    gaps = [mean_y(', cost = "31 - y"', seed) - mean_y("", seed) for seed in range(3)]
    assert statistics.mean(gaps) > 6


@pytest.mark.parametrize(
    ("cost", "message"), [("tiem", "metric or knob 'tiem'"), ("time *", "search.cost")]
)
def test_a_wrong_cost_is_named(project, cost, message):
    with pytest.raises(BadInput, match=message):
        load_campaign(project.write(f'command = "true"\nsearch.cost = "{cost}"{PLANE}'))


@pytest.mark.parametrize("workers", [1, 3])
def test_a_search_that_gains_no_more_stops_and_confirms(project, capsys, workers):
    text = f"search = {{ budget = 900, stop_early = true }}{PLANE}"
    run = explore(project, text, valley, workers)

    trials = run.history.trials()
    assert sum(o.phase == "explore" for o in trials) < 50
    assert trials[-1].phase == "confirm"
    assert min(o.metrics["error"] for o in trials) <= 1.01

    again = explore(project, text, valley, workers)
    assert again.history.trials() == trials
    status = status_of(again.history, project.kb, None)
    assert (status.state, status.fields()["stopped_early"]) == ("finished", True)
    print_status(status, as_json=False)
    assert "the search stopped early" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("goal", "gain", "ending"),
    [
        ("time", 0, "2 node-hours and saved nothing, so more are unlikely to repay themselves"),
        ("time", 2, "which that gain repays only after 3,735 runs of the job"),
        ("time * 2", 2, "its last 15 configurations gained under 1%"),
    ],
)
def test_an_early_stop_says_what_would_repay_the_last_trials(project, caplog, goal, gain, ending):
    times = iter([1000, 500, *[500 - gain] * 15])
    text = f"{SWEEP.replace('budget', 'stop_early = true, budget')}goal.minimize = '{goal}'"
    with caplog.at_level(logging.INFO):
        explore(project, text, lambda x: {"time": next(times)})

    assert any(message.endswith(ending) for message in caplog.messages)


def test_a_search_goes_on_without_stop_early(project):
    text = f"search = {{ budget = 24, stop_early = true, repeats = 1 }}{PLANE}"
    flat = {"error": 1.0, "time": 0.001}
    assert len(explore(project, text, lambda x, y: flat).history.trials()) < 24

    run = explore(project, text.replace("true", "false"), lambda x, y: flat)
    assert len(run.history.trials()) == 24
    assert not status_of(run.history, project.kb, None).ended_early


@pytest.mark.parametrize("constraint", ["", 'goal.subject_to = ["error < 0"]'])
def test_a_search_that_gains_or_has_nothing_feasible_goes_on(project, constraint):
    errors = iter(range(100, 0, -1))
    text = f"search = {{ budget = 24, stop_early = true, repeats = 1 }}{PLANE}{constraint}"
    run = explore(project, text, lambda x, y: {"error": 1 if constraint else next(errors)})

    assert len(run.history.trials()) == 24


SWEEP = "knobs.x = { min = 1, max = 40 }\nsearch = { budget = 40, repeats = 1 }\n"


def test_check_goes_by_the_trials_so_far(project):
    limited = SWEEP.replace("budget", "max_node_hours = 1, budget")
    history = explore(project, limited, lambda x: {"time": 360.0}).history
    campaign = load_campaign(project.write(f'command = "true"\n{SWEEP}'))

    resumed = expected_cost(campaign, history, history.plan.summary.revision)
    assert resumed.node_hours == pytest.approx(4)
    assert resumed.text.startswith("about 4 node-hours in all, going by the 9 trials so far")
    changed = expected_cost(campaign, history, "another")
    assert changed.node_hours == pytest.approx(4)
    assert "of an earlier command or build" in changed.text


def test_check_does_not_count_confirming_trials_twice(project):
    text = SWEEP.replace("40", "5").replace(", repeats = 1", "")
    limited = text.replace("budget", "max_node_hours = 0.95, budget")
    history = explore(project, limited, lambda x: {"time": 360.0 + x}).history
    assert any(o.phase == "confirm" for o in history.trials())
    campaign = load_campaign(project.write(f'command = "true"\n{text}'))

    expected = expected_cost(campaign, history, history.plan.summary.revision)
    assert expected.node_hours == pytest.approx(0.1 * (5 + TYPICAL_RUNS), rel=0.1)


@pytest.mark.parametrize(
    ("more", "text"),
    [
        ("", "about 0.7 node-hours for each minute that a trial takes on one node"),
        ("trial.timeout = 900", "about 10 node-hours if every trial reaches its timeout"),
    ],
)
def test_check_invents_no_cost(project, more, text):
    campaign = load_campaign(project.write(f'command = "true"\n{SWEEP}{more}'))

    expected = expected_cost(campaign, History(), "")
    assert (expected.node_hours, expected.text) == (None, f"no trial is measured yet; {text}")


def test_progress_shows_the_cost_of_the_whole_campaign(project, monkeypatch, caplog):
    monkeypatch.setattr(Formula, "show", lambda _, progress: Lines().show(progress))
    with caplog.at_level(logging.INFO):
        explore(project, SWEEP.replace("40", "5"), lambda x: {"time": 360.0}, job_nodes=4)

    assert "1/5 trials, 0:24:00 left, about 2 node-hours in all" in caplog.text


def test_an_estimate_has_no_false_precision():
    assert list(map(roughly, [0.000034, 0.149, 0.97, 4321])) == ["0.00003", "0.15", "1", "4000"]
