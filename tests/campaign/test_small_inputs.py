"""`[[small_inputs]]`: the search runs mostly on them, and only the real input has a winner."""

import logging
import random
from collections import Counter

import pytest

import hpctune
from hpctune.campaign.status import status_of
from hpctune.cli.output.status import print_status
from hpctune.errors import BadInput, HpctuneError
from hpctune.exploration.cost.trial_cost import TrialCost
from hpctune.knowledge.history import load_history
from hpctune.production.campaign import ProductionCampaign, read_file
from hpctune.spec.campaign import load_campaign
from hpctune.spec.trial.resources import Allocation

from formula import explore

CAMPAIGN = """
    baseline = { x = 1, y = 1 }
    inputs = [{ n = 100 }]
    small_inputs = [{ n = 1 }]
    knobs = { x = { min = 1, max = 30 }, y = { min = 1, max = 30 } }
    search = { budget = 8, prune = false }
"""


def height(x, y):
    return 1 + ((x - 22) ** 2 + (y - 9) ** 2) / 400


def bowl(x, y, n):
    return {"time": n * height(x, y) / 100}


def counts(run, phase="explore"):
    return Counter(o.input["n"] for o in run.history.trials() if o.phase == phase)


def status(project, run):
    return status_of(run.history, project.kb, None)


def winner_height(project, run):
    winner = status(project, run).studies[0].winner
    return height(**winner.points.configuration(winner.choice.row))


@pytest.mark.parametrize("workers", [1, 4])
def test_a_few_real_trials_finish_what_the_small_input_began(project, workers):
    run = explore(project, CAMPAIGN, bowl, workers)

    assert counts(run)[100] == 8
    assert counts(run)[1] > 15
    assert counts(run, "confirm").keys() == {100}
    assert winner_height(project, run) < 1.01
    assert status(project, run).state == "finished"
    assert [study.input for study in status(project, run).studies] == [{"n": 100}]
    assert explore(project, CAMPAIGN, bowl, workers).history.trials() == run.history.trials()


def test_no_job_gets_what_only_the_small_input_has_measured(project):
    run = explore(project, CAMPAIGN.replace("budget = 8", "budget = 2"), bowl)
    on_real = [o.knobs for o in run.history.trials() if o.input["n"] == 100]

    # Nor after the file has lost its small input.
    for text in (CAMPAIGN, CAMPAIGN.replace("small_inputs = [{ n = 1 }]", "")):
        points = explore(project, text.replace("budget = 8", "budget = 2"), bowl).history.points()
        assert points.input.values == [{"n": 100}]
        assert hpctune.KnowledgeBase(project.kb).best({"n": 1}).knobs in on_real


def test_a_small_input_that_becomes_an_input_is_tuned_as_any_other(project):
    text = CAMPAIGN.replace("budget = 8", "budget = 3")
    explore(project, text, bowl)
    run = explore(project, text.replace("{ n = 100 }", "{ n = 100 }, { n = 1 }"), bowl)

    assert [study.measured for study in status(project, run).studies] == [3, 3]
    assert counts(run, "confirm").keys() == {1, 100}


def test_one_that_is_hardly_cheaper_is_dropped_after_the_baseline(project, capsys):
    text = CAMPAIGN.replace("{ n = 1 }", "{ n = 80 }, { n = 1 }")
    run = explore(project, text, bowl)

    assert counts(run)[80] == 1
    assert counts(run)[1] > 15
    print_status(status(project, run), as_json=False)
    said = capsys.readouterr().out
    assert "the small input n=80 was dropped for n=100, since its trials cost 80% as much" in said
    assert "n=1 was dropped" not in said


def test_noise_among_near_equals_drops_nothing(project):
    noise = random.Random(0)

    def noisy(x, y, n):
        return {"time": bowl(x, y, n)["time"] * noise.lognormvariate(0, 0.03)}

    run = explore(project, CAMPAIGN.replace("budget = 8", "budget = 25, repeats = 1"), noisy)

    assert not status(project, run).dropped


def test_the_files_own_cost_decides_what_is_cheaper(project):
    text = CAMPAIGN.replace("budget = 8", 'budget = 3, cost = "1000 + n"')

    assert counts(explore(project, text, bowl)) == {100: 3, 1: 1}


def test_one_that_misleads_is_dropped_and_stays_so(project, caplog):
    def upside_down(x, y, n):
        return bowl(x, y, n) if n == 100 else {"time": 0.05 / height(x, y)}

    text = CAMPAIGN.replace("budget = 8", "budget = 22")
    with caplog.at_level(logging.INFO):
        run = explore(project, text, upside_down)

    assert "the small input n=1 was dropped for n=100, since it does not predict" in caplog.text
    assert winner_height(project, run) < 1.02
    again = explore(project, text.replace("22", "24"), upside_down)
    assert counts(again) == {100: 24, 1: counts(run)[1]}
    assert status(project, again).fields()["small_inputs"][0]["dropped"]


@pytest.mark.parametrize("goal", ["", 'goal.subject_to = ["time <= baseline.time"]'])
def test_failures_on_the_small_input_cost_only_that(project, goal):
    run = explore(project, goal + CAMPAIGN, lambda x, y, n: None if n == 1 else bowl(x, y, n))

    assert status(project, run).state == "finished"
    assert counts(run)[100] == 8
    assert counts(run)[1] <= 8
    assert "fail" in status(project, run).dropped[0].reason


def test_a_small_inputs_success_does_not_hide_that_the_real_one_fails(project):
    with pytest.raises(HpctuneError, match="the first 8 trials all failed"):
        explore(project, CAMPAIGN, lambda x, y, n: bowl(x, y, n) if n == 1 else None)


def test_each_input_keeps_to_its_own_restrictions(project):
    """The small input allows neither the baseline nor the best."""
    text = 'restrictions = ["x <= 15 + n", "x + n > 4"]' + CAMPAIGN
    run = explore(project, text.replace("budget = 8", "budget = 14"), bowl)

    assert all(4 <= o.knobs["x"] <= 16 for o in run.history.trials() if o.is_small)
    assert winner_height(project, run) < height(16, 9)


def test_small_trials_are_pruned_by_their_own_leader(project):
    def steep(x, y, n):
        return {"time": 10 * n * height(x, y) ** 3}

    text = CAMPAIGN.replace("budget = 8, prune = false", "budget = 2, repeats = 1")
    small = [o for o in explore(project, text, steep).history.trials() if o.is_small]

    assert 15 < min(o.metrics["time"] for o in small if o.status == "pruned") < 100


def test_inputs_share_a_small_one(project):
    text = CAMPAIGN.replace("{ n = 100 }", "{ n = 100 }, { n = 200 }").replace("= 8", "= 3")
    run = explore(project, text, bowl)

    small = [tuple(o.knobs.values()) for o in run.history.trials() if o.is_small]
    assert len(small) == len(set(small)) > 15
    assert (counts(run)[100], counts(run)[200]) == (3, 3)


def test_a_limit_is_not_all_spent_on_the_small_input(project):
    text = CAMPAIGN.replace("baseline = { x = 1, y = 1 }", "").replace("n = 1 }", "n = 30 }")
    run = explore(project, text.replace("budget = 8", f"max_node_hours = {4 / 3600}"), bowl)

    assert status(project, run).studies[0].winner


def test_a_function_has_small_inputs_too(project):
    kb = hpctune.tune(
        bowl,
        kb=project.kb,
        progress=False,
        knobs={"x": range(1, 31), "y": range(1, 31)},
        inputs=[{"n": 100}],
        small_inputs=[{"n": 1}],
        search={"budget": 6, "repeats": 1},
    )

    assert height(**kb.best().knobs) < 1.01
    assert len(kb.observations()) > 20


def test_production_runs_only_the_jobs_own_input(project):
    path = project.write('command = "true"\n' + CAMPAIGN.replace("    ", ""))

    assert not ProductionCampaign(
        path, read_file(path), project.kb, {}, False
    ).campaign.small_inputs


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{ n = 1 }", "{ m = 1 }", r"small_inputs\[1\].*input field 'm'"),
        ("{ n = 1 }", '{ n = "few" }', "a number in some inputs and text in others"),
        ("{ n = 1 }", "{ n = 100 }", "does not differ from the real input"),
        ("inputs = [{ n = 100 }]", "", r"give that as \[\[inputs\]\]"),
        ("budget = 8", 'aim = "model"', 'needs aim = "best"'),
        (
            "baseline =",
            'restrictions = ["x < n"]\nbaseline =',
            "small_inputs: .* for the input n=1",
        ),
    ],
)
def test_mistakes_are_named(project, old, new, message):
    with pytest.raises(BadInput, match=message):
        load_campaign(project.write('command = "true"\n' + CAMPAIGN.replace(old, new)))


def test_short_trials_cost_what_they_ran_and_not_what_they_project(project):
    """Its whole job is a hundredth of the real one, but a trial of it is just as long."""
    project.write("for i in $(seq 9999); do echo step $i; sleep 0.05; done", "app.sh")
    file = project.write("""
        command = "bash app.sh {x} {steps}"
        baseline = { x = 1 }
        knobs.x = [1, 2, 3]
        inputs = [{ steps = 900000 }]
        small_inputs = [{ steps = 9000 }]
        progress = { regex = 'step (\\d+)', total = "steps" }
        search = { budget = 2, repeats = 1 }
    """)

    hpctune.tune_file(file, kb=project.kb, workers=2, progress=False)

    small = next(o for o in load_history(project.kb).trials() if o.is_small)
    assert small.metrics["time"] > 100
    assert TrialCost(None).of_command(small) == small.metrics["elapsed"] < 100


def test_a_small_input_has_the_sizes_that_its_own_fields_give(project):
    file = project.write("""
        command = "{launch} true"
        knobs.share = [1, 2, 4, 8]
        inputs = [{ n = 16 }]
        small_inputs = [{ n = 4 }]
        trial.tasks = "n / share"
    """)

    campaign = load_campaign(file).within(Allocation.of([4], None))

    shares = [
        [s.configuration(row)["share"] for row in s.everything()] for s in campaign.all_spaces
    ]
    assert list(map(sorted, shares)) == [[4, 8], [1, 2, 4]]
