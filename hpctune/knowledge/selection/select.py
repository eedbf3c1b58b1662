"""The one way from operating points to a configuration. The C library is tested against it."""

from collections.abc import Callable, Mapping

import numpy as np

from hpctune.errors import BadInput
from hpctune.knowledge.points import Points
from hpctune.knowledge.selection.gain import Winner
from hpctune.knowledge.selection.nearest_input import rows_for_input
from hpctune.knowledge.selection.ranking import Ranking, rows_for_node_type
from hpctune.spec.goal import Goal
from hpctune.spec.schema import Comparison
from hpctune.spec.search_space.columns import Mask

_LEAST_GAIN = 0.01
_ALL_RESTRICTED = "the restrictions allow no measured configuration for this input"


class NoWinner(BadInput):
    exit_status = 1


def candidates(ranking: Ranking, node_type: str | None) -> Mask:
    """The rows that may serve a node type, or any node type. There are some."""
    points = ranking.points
    if not len(points):
        raise NoWinner("no trial has succeeded yet")
    rows = np.True_ if node_type is None else rows_for_node_type(points, node_type)
    if not rows.any():
        others = "', '".join(points.node_type.values)
        raise NoWinner(f"measured on the node type '{others}', and this is '{node_type}'")
    if not (usable := ranking.has_objective & rows).any():
        raise NoWinner(f"no operating point has a value for '{ranking.goal.objective}'")
    return usable


def select(
    ranking: Ranking,
    among: Mask,
    fields: Mapping[str, str] | None = None,
    comparisons: Mapping[str, Comparison] | None = None,
    narrow: Callable[[Mask], Mask] = lambda rows: rows,
) -> Winner:
    """The best of these `candidates` for the input nearest to `fields`, or for the one they share.

    `narrow` keeps those rows of that input which the job can run.
    """
    choice = ranking.best(narrow(_rows_for(ranking.points, among, fields, comparisons)))
    if not choice:
        raise NoWinner(_ALL_RESTRICTED)
    return Winner(ranking.points, ranking.goal, ranking, choice)


def confirmed_winner(ranking: Ranking, among: Mask) -> Winner | None:
    """One that is confirmed to beat the baseline, and meets every constraint."""
    points = ranking.points
    among = among & points.confirmed & ~points.implausible & (points.failures == 0)
    if not (among & points.is_baseline).any():
        return None
    winner = select(ranking, among)
    if winner.choice.relaxed or not (gain := winner.gain()) or gain.amount < _LEAST_GAIN:
        return None
    return None if gain.within_noise else winner


def select_front(
    ranking: Ranking,
    among: Mask,
    fields: Mapping[str, str] | None = None,
    comparisons: Mapping[str, Comparison] | None = None,
) -> list[Winner]:
    """The Pareto front of the rows that `select` chooses from."""
    choices = ranking.front(_rows_for(ranking.points, among, fields, comparisons))
    if not choices:
        listed = "', '".join(ranking.goal.objectives)
        raise NoWinner(f"no operating point of this input has a value for each of '{listed}'")
    return [Winner(ranking.points, ranking.goal, ranking, choice) for choice in choices]


def _rows_for(
    points: Points,
    among: Mask,
    fields: Mapping[str, str] | None,
    comparisons: Mapping[str, Comparison] | None,
) -> Mask:
    rows = among if fields is None else rows_for_input(points, among, fields, comparisons)
    if not rows.any():
        raise NoWinner(_ALL_RESTRICTED)
    return rows


def find_winner(points: Points, goal: Goal) -> Winner | None:
    """Of one study."""
    ranking = Ranking(points, goal)
    return select(ranking, ranking.has_objective) if ranking.has_objective.any() else None
