"""The Pareto front and its hypervolume, against their definitions."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from hpctune.knowledge.selection.ranking import Ranking
from hpctune.learning.pareto import UndominatedRegion
from hpctune.learning.search.trade_off import HypervolumeImprovement
from hpctune.spec.goal import Goal

from knowledge.builders import observation, points_of


@pytest.mark.parametrize("seed", range(40))
def test_the_front_is_what_meets_the_constraints_and_is_not_dominated(seed):
    draw = np.random.default_rng(seed)
    names, sign = tuple("abcd"[: draw.integers(2, 5)]), draw.choice([-1, 1])
    table = draw.integers(-3, 4, (draw.integers(1, 40), len(names) + 1)).astype(float)  # with ties
    table[0, -1] = 0
    histories = [
        [observation({"k": at}, dict(zip((*names, "error"), row, strict=True)))]
        for at, row in enumerate(table.tolist())
    ]
    goal = Goal(**{"minimize" if sign > 0 else "maximize": names}, subject_to=("error <= 1",))
    points = points_of(histories, goal=goal)
    ranking, everything = Ranking(points, goal), np.ones(len(points), dtype=bool)
    front = [choice.row for choice in ranking.front(everything)]

    allowed = sign * table[table[:, -1] <= 1, :-1]
    is_beaten = [((allowed <= own).all(1) & (allowed < own).any(1)).any() for own in allowed]
    expected = sorted(set(map(tuple, allowed[~np.array(is_beaten)])))
    found = table[[points.configuration(row)["k"] for row in front]]
    assert list(map(tuple, sign * found[:, :-1])) == expected
    assert (found[:, -1] <= 1).all()
    assert ranking.best(everything).row == front[0]


@pytest.mark.parametrize("seed", range(12))
def test_the_boxes_cover_each_undominated_cell_once(seed):
    draw, goals = np.random.default_rng(seed), 2 + seed % 3
    points = draw.integers(0, 7, (12, goals)) / 5
    region = UndominatedRegion(points)
    cells = (np.array(list(itertools.product(range(5), repeat=goals)))[:, None] + 0.5) / 5
    covers = ((region.low < cells) & (cells < region.high)).all(axis=2).sum(axis=1)
    assert covers.tolist() == (~(points < cells).all(axis=2).any(axis=1)).tolist()


def test_a_certain_result_improves_by_the_area_that_it_adds():
    candidates = np.array([[1.0, 2.0], [3.0, 3.0], [4.0, 4.0], [-1.0, 5.0]])
    certain = [SimpleNamespace(mean=means, std=np.full(4, 1e-9)) for means in candidates.T]
    results = np.array([[0.0, 4.0], [4.0, 0.0]])  # so the reference point is at 6, 6
    improvement = HypervolumeImprovement(certain, results, np.arange(2))
    areas = np.exp(improvement.log_expected(0, np.array([1, 0.5, 1, 1])))
    assert areas == pytest.approx([6, 0.5, 0, 1], abs=1e-6)
