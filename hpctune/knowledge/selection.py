"""Picks the best operating point for a goal."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpctune.knowledge.points import Points
from hpctune.spec.columns import Indices, Mask, Numbers
from hpctune.spec.expressions import Expression
from hpctune.spec.goal import Goal, shortfall


@dataclass(frozen=True)
class Choice:
    row: int
    relaxed: tuple[str, ...]  # the constraints that this point does not meet


class Ranking:
    """Orders points as mARGOt does: by each constraint in turn, and then by the objective.

    Points that meet a constraint tie on it. If none of those left does, the closest go on.
    """

    def __init__(self, points: Points, goal: Goal) -> None:
        self._points, self._goal = points, goal
        self._objective = Expression(goal.objective)
        self._columns = points.columns(goal.names())
        self._shortfalls = [
            self._per_row(shortfall(Expression(text), self._columns, points.std, goal.confidence))
            for text in goal.subject_to
        ]
        cost = goal.sign * self._per_row(self._objective.numbers(self._columns))
        self.cost: Numbers = np.where(np.isfinite(cost), cost, np.inf)

    @cached_property
    def cost_std(self) -> Numbers:
        return self._per_row(self._objective.spread(self._columns, self._points.std))

    def best(self, among: Mask) -> Choice | None:
        points, rows = self._points, np.flatnonzero(among)
        if not len(rows):
            return None
        # An unreliable point is a last resort, unless it is what the user runs today anyway.
        for penalty in [*self._shortfalls, ~points.reliable & ~points.is_baseline]:
            rows = _least(rows, penalty[rows])
        rows = _least(rows, self.cost[rows] + self._luck(rows))
        # In a tie, change nothing, or else trust the point that was measured most.
        for penalty in [~points.is_baseline, -points.runs]:
            rows = _least(rows, penalty[rows])
        return self.choice(int(rows[0]))

    def choice(self, row: int) -> Choice:
        missed = zip(self._goal.subject_to, self._shortfalls, strict=True)
        return Choice(row, tuple(text for text, amounts in missed if amounts[row] > 0))

    def _luck(self, rows: Indices) -> Numbers:
        """How far ahead of a confirmed point chance alone may put an unconfirmed one.

        The luckiest of n equal points leads by up to sqrt(2 ln n) standard errors.
        """
        points, size = self._points, np.abs(np.nan_to_num(self.cost[rows], posinf=0))
        confirmed = points.confirmed[rows]
        if not size[confirmed].any():
            return np.zeros(len(rows))
        noise = np.nansum(self.cost_std[rows[confirmed]]) / size[confirmed].sum()
        luck = math.sqrt(2 * math.log(len(rows))) * noise * size / np.sqrt(points.runs[rows])
        return np.where(confirmed, 0.0, luck)

    def _per_row(self, numbers: Numbers) -> Numbers:
        return np.broadcast_to(numbers, len(self._points))


def _least(rows: Indices, penalties: np.ndarray) -> Indices:
    least: Indices = rows[penalties == penalties.min()]
    return least
