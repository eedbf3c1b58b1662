"""Picks the best operating point for a goal."""

from dataclasses import dataclass

import numpy as np

from hpctune.knowledge.points import Points
from hpctune.spec.columns import Column, Indices, Mask, Numbers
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

    def cost_std(self) -> Numbers:
        return self._per_row(self._objective.spread(self._columns, self._points.std))

    def best(self, among: Mask) -> Choice | None:
        rows = np.flatnonzero(among)
        if not len(rows):
            return None
        for penalty in self._penalties():
            rows = rows[penalty[rows] == penalty[rows].min()]
        row = int(rows[0])
        missed = zip(self._goal.subject_to, self._shortfalls, strict=True)
        return Choice(row, tuple(text for text, amounts in missed if amounts[row] > 0))

    def order(self) -> Indices:
        """All rows, the best first."""
        return np.lexsort(self._penalties()[::-1])

    def _penalties(self) -> list[Column]:
        points = self._points
        # Failing now and then rules a point out, unless it is what the user runs today anyway.
        unreliable = (points.failures > 0) & ~points.is_baseline
        # In a tie, change nothing, or else trust the point that was measured most.
        return [unreliable, *self._shortfalls, self.cost, ~points.is_baseline, -points.runs]

    def _per_row(self, numbers: Numbers) -> Numbers:
        return np.broadcast_to(numbers, len(self._points))
