"""What the trials of an operating point promise to a real run that has its configuration."""

import math

from hpctune.knowledge.points import Points
from hpctune.knowledge.records import Promise
from hpctune.knowledge.selection.gain import Ratio, Winner
from hpctune.knowledge.selection.ranking import Choice, Ranking
from hpctune.spec.goal import Goal
from hpctune.spec.trial.metrics import NODE_HOURS


def promise_of(
    points: Points, row: int, nodes: int, length: float | None, is_same_command: bool = False
) -> Promise | None:
    """None for the baseline. The run holds these `nodes`, and `length` is its work over the trials'
    whole work, or None if that is unknown."""
    if points.is_baseline[row]:
        return None
    short, seconds = points.short[row], points.means(row).get("time", math.nan)
    has_length = not short or bool(short.bounds)
    cost, ratio = None, _time_ratio(points, row, has_length)
    if ratio and ratio.low and ratio.high and math.isfinite(ratio.high):
        factor = _nodes_ratio(points, row, nodes)
        cost = (ratio.value * factor, ratio.low * factor, ratio.high * factor)
    if not (length and has_length and points.measured[row] and seconds > 0):
        return Promise(cost=cost, is_projected=bool(short))
    return Promise(
        cost=cost,
        seconds=seconds * length,
        most_seconds=seconds * length * short.bounds[1] if short and short.bounds else None,
        is_projected=bool(short),
        is_same_command=is_same_command,
    )


def _time_ratio(points: Points, row: int, has_length: bool) -> Ratio | None:
    """Over the baseline, whatever the campaign's goal is."""
    goal = Goal(minimize="time") if has_length else Goal(maximize="rate")
    if goal.objective not in points.mean:
        return None
    ranking = Ranking(points, goal)
    if not ranking.has_objective[row]:
        return None
    ratio = Winner(points, goal, ranking, Choice(row, ())).ratio()
    return ratio if has_length or not ratio else ratio.inverse()


def _nodes_ratio(points: Points, row: int, held: int) -> float:
    """A job that holds more nodes than its configuration uses would have held them untuned too."""
    if not points.summary.sizing:
        return 1.0
    own, untuned = (_nodes(points, at) for at in (row, int(points.baseline_row[row])))
    return own / untuned if held <= own else held / max(held, untuned)


def _nodes(points: Points, row: int) -> int:
    means = points.means(row)
    nodes = 3600 * means.get(NODE_HOURS, math.nan) / (means.get("time") or math.nan)
    return max(round(nodes), 1) if math.isfinite(nodes) else 1
