"""A run of a campaign within the seconds that its caller grants."""

from collections import Counter

import pytest

from hpctune.campaign.executor_choice import run_campaign
from hpctune.campaign.progress_display import Lines
from hpctune.campaign.start import Request
from hpctune.campaign.status import status_of
from hpctune.cli.output.status import print_status

from formula import explore

CAMPAIGN = """
    baseline = { x = 0 }
    knobs.x = { min = 0, max = 199 }
    search = { budget = 200, prune = false }
"""


def slope(x):
    return {"time": 10 - x / 100}


@pytest.mark.parametrize(("seconds", "workers"), [(95, 1), (300, 1), (120, 3)])
def test_the_winner_is_confirmed_within_the_allowance(project, seconds, workers):
    run = explore(project, CAMPAIGN, slope, workers, allowance=lambda _: seconds)

    assert 0.6 * seconds < run.now < seconds
    winner = status_of(run.history, project.kb, None).studies[0].winner
    runs = Counter(o.knobs["x"] for o in run.history.trials() if o.phase == "confirm")
    best = winner.points.configuration(winner.choice.row)["x"]
    assert best > 0
    assert min(runs[best], runs[0]) >= 3


def test_the_first_trial_can_change_the_allowance(project, capsys):
    def share(trials):
        return 20 * trials[0].metrics["time"] if trials else 15

    run = explore(project, CAMPAIGN, slope, allowance=share)

    assert 150 < run.now < 200
    print_status(status_of(run.history, project.kb, None), as_json=False)
    assert "spent the time that it was allowed" in capsys.readouterr().out


def test_a_trial_that_outlasts_the_allowance_is_ended(project):
    class Brief(Request):
        def allowance(self, trials):
            return 1.5

    file = project.write('command = "sleep {x}"\nknobs.x = [3600]')

    status = run_campaign(Brief(file, project.kb), Lines()).status

    assert (status.state, status.trials.total()) == ("max_node_hours", 0)
    assert status.stop.allowance <= 1.5


def test_a_leading_baseline_leaves_its_time_to_rivals(project):
    run = explore(project, CAMPAIGN, lambda x: {"time": 10 + x / 100}, allowance=lambda _: 250)

    phases = Counter(o.phase for o in run.history.trials())
    assert phases["explore"] >= 15
    assert not phases["confirm"]
