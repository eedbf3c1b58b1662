"""Chooses the configurations to store predictions for, when the space is too large for all."""

from collections.abc import Callable

import numpy as np

from hpctune.learning.search.candidates import Candidates
from hpctune.learning.search.goal_evaluator import GoalEvaluator
from hpctune.spec.search_space.columns import Columns, Indices, Numbers

_PASSES = 4
_DRAWS_PER_ROW, _MAX_DRAWS = 50, 25_000
_CENTRES = 5
_LEVELS = 20


def promising_rows(
    evaluator: GoalEvaluator,
    means_of: Callable[[Indices], Columns],
    count: int,
    measured: Indices,
    seed: int,
) -> Indices:
    """Up to `count`. Each pass looks anywhere, and near the best so far."""
    space, draws = evaluator.space, max(count, min(_DRAWS_PER_ROW * count, _MAX_DRAWS))
    candidates = Candidates(space, np.random.default_rng(seed))
    best = measured[space.are_valid(measured)]
    for _ in range(_PASSES if space.reachable > draws else 1):
        rows = np.unique(np.vstack([best, candidates.around(best[:_CENTRES], draws)]), axis=0)
        best = rows[_ranked(evaluator, rows, means_of(rows))[:count]]
    return best


def _ranked(evaluator: GoalEvaluator, rows: Indices, means: Columns) -> Indices:
    """Interleaves the best rows for the goal with the best at each level of a constrained metric
    or a further objective. So there is a good point for other limits too.
    """
    cost, *others = np.nan_to_num(evaluator.costs(rows, means), nan=np.inf).T
    turns = np.argsort(np.lexsort([cost, *reversed(evaluator.shortfalls(rows, means))])) * 1.0
    for values in [*others, *(means[n] for n in evaluator.constrained_metrics if n in means)]:
        turns = np.minimum(turns, _turns_by_level(cost, values))
    return np.argsort(turns, kind="stable")


def _turns_by_level(cost: Numbers, values: Numbers) -> Numbers:
    turns = np.empty(len(cost))
    for level in np.array_split(np.argsort(values), _LEVELS):
        turns[level] = np.argsort(np.argsort(cost[level])) * _LEVELS + 0.5
    return turns
