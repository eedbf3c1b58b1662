"""A Pareto front as a table, for the terminal and the report alike."""

from collections.abc import Sequence

from hpctune.knowledge.selection.gain import Winner
from hpctune.knowledge.selection.ranking import Ranking, node_type_name
from hpctune.knowledge.selection.wording import metric_name, quantity
from hpctune.spec.values import describe


def front_table(front: Sequence[Winner], winner: Winner) -> list[list[str]]:
    """Its heading comes first. `winner` is what a job gets."""
    points, goal = winner.points, winner.goal
    rows = [each.choice.row for each in front]
    columns = []
    for single in goal.each():
        ranking, name = Ranking(points, single), single.objective
        cells = (quantity(name, goal.sign * ranking.cost[r], ranking.cost_std[r]) for r in rows)
        columns.append([metric_name(points, rows[0], name), *cells])
    columns.append(["runs", *(str(points.runs[row]) for row in rows)])
    if len(points.node_type.values) > 1:
        columns.append(["node type", *(node_type_name(points.node_type[row]) for row in rows)])
    columns.append(["configuration", *(describe(points.applying(row)) for row in rows)])
    if any(remarks := [_remarks(each, winner) for each in front]):
        columns.append(["remarks", *remarks])
    return list(map(list, zip(*columns, strict=True)))


def front_notes(front: Sequence[Winner], winner: Winner) -> list[str]:
    notes = list(dict.fromkeys(text for each in front for text in each.choice.misses()))
    if all(each.choice.row != winner.choice.row for each in front):
        notes.append(
            f"{_job(winner)} gets {describe(winner.points.applying(winner.choice.row))}: what is "
            f"listed has no proven lead over it in {winner.goal.objective}"
        )
    return notes


def _job(winner: Winner) -> str:
    return "a job" if winner.goal == winner.points.summary.goal else "a job with this goal"


def _remarks(point: Winner, winner: Winner) -> str:
    points, row = point.points, point.choice.row
    remarks = {
        f"{_job(winner)} gets this": row == winner.choice.row,
        "baseline": point.is_baseline,
        "predicted": not points.measured[row],
        "not run since a drift": points.stale[row],
        "has failed too": points.failures[row],
        "may have stopped before its work was done": points.implausible[row],
    }
    return ", ".join(text for text, holds in remarks.items() if holds)
