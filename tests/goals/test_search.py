"""The search for a trade-off, on a space whose front is known."""

from collections import deque

import pytest

from hpctune.exploration.cost.stopping import find_stall
from hpctune.learning.search.goal_evaluator import GoalEvaluator
from hpctune.learning.search.model_search import ModelSearch
from hpctune.learning.search.results import Results
from hpctune.learning.search.transfer_prior import TransferPrior
from hpctune.spec.goal import Goal
from hpctune.spec.search_space.space import Space, SpaceDefinition

from knowledge.builders import observation, points_of

SPACE = Space(SpaceDefinition(knobs=dict.fromkeys(("level", "x", "y"), tuple(range(8)))), {})
BOTH = Goal(minimize=("time", "size"))


def metrics(level, x, y):
    """`level` trades one for the other, and all but x=5 y=2 is worse in both."""
    waste = 1 + ((x - 5) ** 2 + (y - 2) ** 2) / 4
    return {"time": waste * 1.5**level, "size": waste * 100 / 1.3**level, "error": level}


def search_for(goal, priors=()):
    return ModelSearch(results := Results(GoalEvaluator(goal, SPACE, {})), (), 0, priors), results


def tried(search, count, measure=metrics, workers=1):
    rows, running = [], deque()
    while len(rows) < count:
        running += [search.propose() for _ in range(workers - len(running))]
        rows.append(row := running.popleft())
        search.observe(row, measure(*row))
    assert len(set(rows)) == count
    return rows


def levels_on_front(rows):
    return {level for level, *rest in rows if rest == [5, 2]}


@pytest.mark.parametrize(
    "goal, workers",
    [(BOTH, 1), (BOTH, 8), (Goal(maximize=("-time", "1 / size")), 1)],
    ids=["alone", "eight workers", "maximize"],
)
def test_it_finds_the_whole_front_in_a_tenth_of_the_space(goal, workers):
    rows = tried(search_for(goal)[0], 30 + 2 * workers, workers=workers)
    assert levels_on_front(rows) == set(range(8))


def test_it_keeps_to_constraints_and_away_from_failures():
    def failing(level, x, y):
        return None if x < 3 else metrics(level, x, y)

    goal = Goal(minimize=BOTH.minimize, subject_to=("error > 3.5",))
    rows = tried(search_for(goal)[0], 26, failing)
    assert levels_on_front(rows) >= {4, 5, 6, 7}
    # Chance would put 69% of them there.
    assert sum(level < 4 or x < 3 for level, x, _ in rows[10:]) <= 4


@pytest.mark.parametrize("size", [0.0, -1e200, float("nan")])
def test_an_objective_may_be_constant_diverge_or_be_missing(size):
    def odd(level, x, y):
        usual = metrics(level, x, y)
        return usual | {"size": size} if size == 0 or x == 0 else usual

    assert (0, 5, 2) in tried(search_for(BOTH)[0], 32, odd)


def test_another_inputs_results_guide_each_objective():
    earlier, results = search_for(BOTH)
    tried(earlier, 25)
    assert len(levels_on_front(tried(search_for(BOTH, [TransferPrior(results)])[0], 10))) >= 5


@pytest.mark.parametrize("last_size, is_stalled", [(9.99, True), (5.0, False)])
def test_a_search_has_not_stalled_while_its_front_grows(last_size, is_stalled):
    results = [(1.0, 10.0), *[(2.0, 20.0)] * 18, (3.0, last_size)]
    histories = {
        at: [observation({"k": at}, {"time": time, "size": size})]
        for at, (time, size) in enumerate(results)
    }
    summary = points_of(list(histories.values()), goal=BOTH).summary
    assert bool(find_stall(summary, histories)) == is_stalled
