"""The search on continuous knobs."""

import numpy as np
import pytest

from hpctune.learning.designs.space_filling import spread_over
from hpctune.learning.search.goal_evaluator import GoalEvaluator
from hpctune.learning.search.model_search import ModelSearch
from hpctune.learning.search.results import Results
from hpctune.learning.search.warping import log_warped
from hpctune.spec.goal import Goal
from hpctune.spec.search_space.knobs import Range
from hpctune.spec.search_space.space import Space, SpaceDefinition

UNIT = Range(min=0.0, max=1.0, continuous=True)
SPACE = Space(SpaceDefinition(knobs={"x": UNIT, "y": UNIT}), {})


def valley(x, y):
    return 1 + 20 * (x - y + 0.4) ** 2 + 2 * (x + y - 1.02) ** 2


def no_results(**goal):
    return Results(GoalEvaluator(Goal(**goal), SPACE, {}))


@pytest.mark.parametrize("hazard", ["none", "noise", "pruning", "failures", "resuming"])
def test_it_reaches_the_floor_of_a_valley(hazard):
    results, generator, found = no_results(), np.random.default_rng(0), {}
    search = ModelSearch(results, (), 0, candidates=600)
    for _ in range(25):
        if hazard == "resuming":
            search = ModelSearch(results, found, 0, candidates=600)
        row = search.propose()
        found[row] = time = valley(**SPACE.configuration(row))
        if hazard == "pruning" and time > (limit := 3 * min(found.values())):
            search.observe_pruned(row, {"time": limit})
        elif hazard == "failures" and time > 8:
            search.observe(row, None)
        else:
            search.observe(row, {"time": time * generator.normal(1, 0.02 * (hazard == "noise"))})
    assert min(found.values()) < (1.005 if hazard in ("none", "resuming") else 1.02)


@pytest.mark.parametrize(
    "times", [[3, 1, 2, 9], [-5, 0, 1e300, -1e300], [1, 1, 1, 2], [1, 2, 2, 2], [1e-320, 0, 1, 2]]
)
def test_warping_keeps_the_order(times):
    results = no_results()
    for row, time in zip(spread_over(SPACE, 4, (), np.random.default_rng(0)), times, strict=True):
        results.observe(row, {"time": time})
    scores = log_warped(results.ranked(), lambda values: values).scores[np.argsort(times)]
    assert np.isfinite(scores).all()
    assert (np.diff(scores) >= 0).all()
    assert scores[0] < scores[-1]
