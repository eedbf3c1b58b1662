"""The confirmation rounds, on seeded noise and on simulated nodes that differ or slow down."""

import itertools
import math
import random
from collections import Counter
from types import SimpleNamespace

import pytest

from hpctune.campaign.loop.dispatch import Dispatcher
from hpctune.campaign.loop.node_health import NodeHealth
from hpctune.campaign.loop.outages import Outages
from hpctune.execution.trial import Worker
from hpctune.exploration.confirmation import most_trials, next_round
from hpctune.exploration.orders import Order
from hpctune.knowledge.selection.select import find_winner
from hpctune.learning.comparison import Estimate, paired_interval, welch_interval
from hpctune.spec.goal import Goal

import formula
from knowledge.builders import observation, points_of

FIFTY = "baseline = { x = 0 }\nknobs = { x = { min = 0, max = 49 } }\n"


def confirm(true_times, seed, workers=1):
    """The winner and the rounds, with x = 0 as the baseline and 5% of noise."""
    noise = random.Random(seed)

    def measure(x, phase):
        return observation({"x": x}, {"time": true_times[x] * noise.gauss(1, 0.05)}, phase=phase)

    histories, rounds, done = [[measure(x, "explore")] for x in range(len(true_times))], [], []
    while True:
        points, room = points_of(histories, baseline={"x": 0}), most_trials(None) - len(done)
        if not (blocks := next_round(points, Goal(), done, room, workers=workers, nodes=workers)):
            return find_winner(points, Goal()), rounds
        rounds.append(blocks)
        for x in itertools.chain(*blocks):
            histories[x].append(measure(x, "confirm"))
            done.append(x)


def on_nodes(project, monkeypatch, seconds, nodes, text=FIFTY):
    """The winner and the trials. `seconds` is given x, the node's number and the trial's."""
    noise, numbers = random.Random(0), itertools.count()

    class Nodes(formula.Formula):
        def __init__(self, function, workers, node_type):
            super().__init__(self.measure, workers, node_type)
            self.workers = [Worker(f"n{at}", node_type) for at in range(workers)]

        def start(self, worker, trial):
            self.node = worker
            super().start(worker, trial)

        def measure(self, x):
            return {"time": seconds(x, self.node, next(numbers)) * noise.gauss(1, 0.01)}

    with monkeypatch.context() as patch:
        patch.setattr("hpctune.campaign.loop.trial_loop.PUBLISH_SECONDS", math.inf)
        history = formula.explore(project, text, None, nodes, kind=Nodes).history
    return find_winner(history.points(), history.plan.summary.goal), history.trials()


def x_of(winner):
    return winner.points.configuration(winner.choice.row)["x"]


def test_pure_noise_is_seldom_called_a_gain():
    winners = [confirm([1.0] * 20, seed)[0] for seed in range(40)]
    assert all(winner.points.confirmed[winner.choice.row] for winner in winners)
    assert sum(not winner.gain().within_noise for winner in winners) <= 2


def test_a_real_gain_is_found_and_lies_within_its_interval():
    winners = [confirm([1.0] * 19 + [0.7], seed)[0] for seed in range(40)]
    assert {winner.choice.row for winner in winners} == {19}
    assert not any(winner.gain().within_noise for winner in winners)
    assert sum(w.ratio().low <= 0.7 <= w.ratio().high for w in winners) >= 38


def test_the_baseline_is_in_every_block_and_changes_places_with_the_winner():
    _, rounds = confirm([1.0, 0.5, 0.8, 0.9, 2.0], seed=0)
    assert rounds[:3] == [[[1, 2, 3, 0]], [[0, 1]], [[1, 0]]]


def test_many_workers_confirm_in_one_round():
    _, rounds = confirm([1.0, 0.5, 0.8, 0.9, 2.0], seed=0, workers=100)
    assert [list(map(sorted, blocks)) for blocks in rounds] == [[[0, 1], [0, 2], [0, 3]] * 8]


def test_many_workers_need_one_round_although_the_lead_changes():
    for seed in range(5):
        winner, rounds = confirm([1.0] + [0.6] * 200, seed, workers=1000)
        assert len(rounds) == 1 and not winner.gain().within_noise


def test_the_intervals_of_worked_cases():
    # Equal variances and counts: 8 degrees of freedom, whose quantile for 1 - 0.05 / 12 is 3.479.
    factor = math.exp(3.479 * 0.004**0.5)
    interval = welch_interval(Estimate(5.0, 0.5, 5), Estimate(10.0, 1.0, 5), 1)
    assert interval == pytest.approx((5 / factor, 5 * factor), rel=1e-3)
    # Three pairs have 2 degrees, and the quantile 10.886.
    pairs = [(scale * math.exp(log), scale) for scale, log in [(1, -0.9), (7, -1), (3, -1.1)]]
    logs = [math.log(end / 10) for end in paired_interval(pairs, 10, 1)]
    assert logs == pytest.approx([-1 - 1.0886 / 3**0.5, -1 + 1.0886 / 3**0.5], rel=1e-3)


def share_confirmed(ratio, noises, count, on_one_node):
    """Of comparisons with this many pairs, among three candidates."""
    noise = random.Random(0)
    confirmed = 0
    for _ in range(300):
        runs = [[noise.lognormvariate(0, std) for std in noises] for _ in range(count)]
        pairs = [(ratio * cost, reference) for cost, reference in runs]
        low, high = paired_interval(pairs, 1.0, 3, on_one_node=on_one_node)
        confirmed += not low <= 1 <= high
    return confirmed / 300


def test_few_pairs_on_one_node_confirm_a_clear_gain_more_often():
    by_pairs, on_one_node = (share_confirmed(1 / 1.5, (0.07, 0.07), 4, on) for on in (False, True))
    assert by_pairs < 0.6 and on_one_node > 0.68


@pytest.mark.parametrize("noises", [(0.07, 0.07), (0.1, 0.02), (0.1, 0)])
def test_few_pairs_on_one_node_confirm_no_noise(noises):
    assert share_confirmed(1, noises, 4, on_one_node=True) <= 0.01


@pytest.mark.parametrize("nodes", [2, 8])
def test_a_slow_node_makes_no_gain(project, monkeypatch, nodes):
    winner, trials = on_nodes(project, monkeypatch, lambda x, node, _: 60 + 12 * (not node), nodes)
    assert winner.gain().within_noise and abs(winner.gain().amount) < 0.02
    again = [(o.host, o.knobs["x"]) for o in trials if o.series]
    assert len(again) <= most_trials(None)
    assert all(again.count(each) <= again.count((each[0], 0)) for each in again)


@pytest.mark.parametrize("slowness", [1.2, 2.5])
def test_the_best_wins_although_it_first_ran_on_the_slow_node(project, monkeypatch, slowness):
    on_slow = []

    def seconds(x, node, _):
        on_slow.extend([x] * (node == 1))
        return (51 if on_slow[2:3] == [x] else 60) * (slowness if node == 1 else 1)

    winner, _ = on_nodes(project, monkeypatch, seconds, nodes=4)
    assert (x_of(winner), winner.ratio().value) == (on_slow[2], pytest.approx(0.85, abs=0.02))
    assert not winner.gain().within_noise


@pytest.mark.parametrize(("slow", "turn"), [(range(26, 999), 26), (range(25), 10)])
def test_the_best_wins_although_it_first_ran_in_a_slow_time(project, monkeypatch, slow, turn):
    order = []

    def seconds(x, _, number):
        order.append(x)
        return (51 if order[turn : turn + 1] == [x] else 60) * (1.3 if number in slow else 1)

    winner, trials = on_nodes(project, monkeypatch, seconds, nodes=1)
    assert (x_of(winner), winner.ratio().value) == (order[turn], pytest.approx(0.85, abs=0.02))
    assert not winner.gain().within_noise and len(trials) < 80


def test_the_bound_that_check_states_holds_for_each_goal(project, monkeypatch):
    def seconds(x, _, number):  # whatever is measured again turns out worse
        return 60 if number < 100 and x else 90 + x

    text = FIFTY.replace("49", "99") + "search = { budget = 100, prune = false }\n"
    _, trials = on_nodes(project, monkeypatch, seconds, 1, text)
    bound = project.json("campaign", "check", "app.toml")["max_confirming_runs"]
    assert 100 < len(trials) <= 100 + bound
    assert len(on_nodes(project, monkeypatch, seconds, 1, text)[1]) == len(trials)
    monkeypatch.setattr("hpctune.exploration.planner.most_trials", lambda _: 8)
    winner, more = on_nodes(project, monkeypatch, seconds, 1, text + "goal = { maximize = 'x' }")
    assert len(trials) < len(more) <= len(trials) + 8
    assert x_of(winner) == 99 and winner.points.confirmed[winner.choice.row]


@pytest.mark.parametrize("seed", range(5))
def test_runs_that_end_in_any_order_do_not_repeat_the_baseline(seed):
    """As in production, where each run plans from the records, and claims what is not running."""
    chance, seconds = random.Random(seed), [1.0, 0.5, 0.8, 0.9]
    histories = [[observation({"x": x}, {"time": time})] for x, time in enumerate(seconds)]
    done, running = [], []
    while True:
        points = points_of(histories, baseline={"x": 0})
        blocks = next_round(points, Goal(), done, 60, workers=24, is_midway=True)
        running += (Counter(itertools.chain(*blocks)) - Counter(running)).elements()
        if not running:
            break
        done.append(x := running.pop(chance.randrange(len(running))))
        histories[x].append(observation({"x": x}, {"time": seconds[x]}, phase="confirm"))
    assert Counter(done) == {0: 3, 1: 3, 2: 1, 3: 1}


def test_a_block_of_larger_trials_keeps_its_nodes():
    knobs = iter([1, 2, 3, 4])
    planner = SimpleNamespace(
        ask=lambda *_: (x := next(knobs, None)) and Order({"x": x}, {}, "confirm"),
        rest_of_block=lambda: [Order({"x": 0}, {}, "confirm")],
        input={},
        awaits_pace=False,
    )
    workers = [Worker(f"n{at}", "t") for at in range(5)]
    health = NodeHealth({at: worker.host for at, worker in enumerate(workers)}, None)
    placement = SimpleNamespace(team_for=lambda _, idle: idle[:2] if len(idle) > 1 else None)
    outages = Outages(None)
    dispatcher = Dispatcher([planner], health, outages, workers, placement)

    def start():
        return list(dispatcher.orders(lambda _: True, lambda _: True))

    for order, _, team in reversed(start()):
        dispatcher.finished(order)
        for worker in team:
            health.release(worker)
        assert [(o.knobs, own) for o, _, own in start()] == [({"x": 0}, team)]
