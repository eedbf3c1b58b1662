"""Results in words."""

import pytest

from hpctune.knowledge.selection.select import find_winner
from hpctune.knowledge.selection.wording import gain_figures, gain_text, origin_text, quantity
from hpctune.spec.goal import Goal

from knowledge.builders import observation, points_of


@pytest.mark.parametrize(
    ("metric", "mean", "std", "text"),
    [
        ("score", 5412.3, 523.0, "5,412 ± 520"),
        ("score", 254120.0, 12345.0, "254,120 ± 12,000"),
        ("time", 0.12345, 0.00123, "0.1235 ± 0.0012 s"),
        ("max_rss", 3 * 2**20, 0.0, "3 MiB"),
    ],
)
def test_a_spread_has_two_digits_in_the_notation_of_its_mean(metric, mean, std, text):
    assert quantity(metric, mean, std) == text


def winner_of(own, baseline, hosts=("a" * 9, "a" * 9), **goal):
    """From confirming runs that took turns."""
    histories = [[], []]
    for turn, values in enumerate(zip(baseline, own, strict=True)):
        for x, value in enumerate(values):
            more = {"phase": "confirm", "series": 1, "host": hosts[x][turn]}
            histories[x].append(observation({"x": x}, {"score": value}, **more))
    goal = Goal(**goal or {"minimize": "score"})
    return find_winner(points_of(histories, baseline={"x": 0}, goal=goal), goal)


@pytest.mark.parametrize(
    ("own", "baseline", "goal", "text", "card"),
    [
        (
            (40, 50, 47),
            (10, 10, 10),
            "maximize",
            "4.57 times the baseline's (1.97 to 10.5)",
            "4.57x",
        ),
        (
            (1, 2, 1.5),
            (10, 10, 10),
            "minimize",
            "0.150 times the baseline's (0.0115 to 1.81)",
            "6.67x",
        ),
        ((-12, -12, -12), (-9, -9, -9), "minimize", "3 better than the baseline's (3 to 3)", "3"),
        ((4, 4, 4), (0, 0, 0), "maximize", "4 better than the baseline's (4 to 4)", "4"),
    ],
)
def test_a_gain_is_a_ratio_whose_interval_can_be_true(own, baseline, goal, text, card):
    winner = winner_of(own, baseline, **{goal: "score"})
    assert (gain_text(winner).partition(":")[0], gain_figures(winner)[0]) == (
        f"score is {text}",
        card,
    )


def test_only_runs_on_one_node_are_compared():
    own, baseline = (50, 50.1, 49.9), (60, 60.1, 59.8)
    assert "not measured on the same node" in gain_text(winner_of(own, baseline, ("aaa", "bbb")))
    assert not winner_of(own, baseline, ("abc", "def")).gain().within_noise
    assert not winner_of((50, 100, 25), (60, 121, 30), ("abc", "abc")).gain().within_noise


def test_a_rare_outlier_is_left_out_and_named_but_frequent_ones_count():
    baseline = (100, 101, 99, 100, 100)
    rare = winner_of((85, 86, 250, 84, 85), baseline)
    assert (rare.ratio().value, rare.gain().within_noise) == (pytest.approx(0.85), False)
    assert "leaves out 1 outlier" in origin_text(rare)
    assert winner_of((85, 250, 86, 250, 85), baseline).is_baseline
