"""The same observations give the same next order in a campaign, a production run and a Tuner."""

import random
import shutil

import pytest

import hpctune
from hpctune.execution.trial import Interrupted
from hpctune.knowledge.history import load_history
from hpctune.production.learner import learn
from hpctune.production.shared_store import SharedStore

from formula import explore
from production.runs import production_of
from support import Project

CAMPAIGN = """
{baseline}
knobs = {{ a = {{ min = 1, max = {width} }}, b = [1, 2, 4] }}
metrics = {{ cost = 'cost (.*)' }}
goal = {{ minimize = "cost" }}
model = {{ round = 8, candidates = ["ridge"] }}
[search]
{repeats}
aim = "{aim}"
budget = 14
seed = {seed}
"""


def campaign_with(project, text, measure, trials):
    """Stops when it has measured this many, and returns what it was about to start, if anything."""
    started = []

    def trial(**knobs):
        started.append(knobs)
        if len(started) > trials:
            raise Interrupted("enough")
        return measure(**knobs)

    explore(project, text, trial)
    return started[trials] if len(started) > trials else None


def copy_of(project, name):
    return Project(shutil.copytree(project.folder, project.folder.with_name(name)))


def next_in_production(project):
    production = production_of(project)
    assert learn(production)  # as the run before it did
    shared = SharedStore(production)
    shared.load()
    if order := shared.claim("here", {}):
        shared.release(order)
    return order and order.knobs


def next_in_a_tuner(project):
    assert learn(production_of(project))
    with hpctune.Tuner(project.folder / "app.toml", project.kb) as tuner, tuner.step() as step:
        step.record(cost=1.0)
    last = list(load_history(project.kb).with_steps())[-1]
    return None if last.phase == "exploit" else last.knobs


@pytest.mark.parametrize("seed", range(12))
def test_they_agree_at_any_point_of_the_exploration(project, monkeypatch, seed):
    monkeypatch.setenv("HPCTUNE_NODE_TYPE", "here")
    chance = random.Random(seed)
    aim = "model" if seed % 6 == 0 else "best"
    text = CAMPAIGN.format(
        baseline=chance.choice(["", "baseline = { a = 1, b = 1 }"]),
        width=chance.choice([3, 40]),
        repeats=chance.choice(["", "", "repeats = 1", "repeats = 2"]),
        aim=aim,
        seed=seed,
    )
    best = chance.randint(1, 3)

    def measure(a, b):
        return None if (a, b) == (2, 4) else {"cost": 9 + abs(a - best) + b + chance.gauss(0, 0.5)}

    # After its rounds, production goes on to measure a model's predicted winner.
    campaign_with(project, text, measure, chance.randrange(1, 8 if aim == "model" else 28))
    expected = campaign_with(copy_of(project, "campaign"), text, measure, 0)
    assert next_in_production(copy_of(project, "run")) == expected
    assert next_in_a_tuner(copy_of(project, "tuner")) == expected
