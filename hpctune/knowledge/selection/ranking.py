"""Picks the best operating point for a goal."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpctune.knowledge.points import Points
from hpctune.knowledge.records import ANY_NODE_TYPE
from hpctune.learning.pareto import pareto_front
from hpctune.spec.goal import Goal, have_values, shortfall
from hpctune.spec.search_space.columns import Indices, Mask, Numbers
from hpctune.spec.search_space.expressions import Expression

ANY_NODE_TYPE_NAME = "any"
MOST_FAILURES = 3  # of an unreliable point, before even a missed constraint is preferred


@dataclass(frozen=True)
class Choice:
    row: int
    relaxed: tuple[str, ...]  # the constraints that this point does not meet
    avoids_failures: bool = False  # a point that keeps failing would meet them

    def misses(self) -> list[str]:
        if self.avoids_failures:
            return [f"what meets '{text}' keeps failing" for text in self.relaxed]
        return [f"no configuration meets '{text}'" for text in self.relaxed]


def rows_for_node_type(points: Points, node_type: str) -> Mask:
    """Imported points match any."""
    return points.node_type.equals(node_type) | points.node_type.equals(ANY_NODE_TYPE)


def node_type_name(node_type: str) -> str:
    return ANY_NODE_TYPE_NAME if node_type == ANY_NODE_TYPE else node_type


class Ranking:
    """Orders points as mARGOt does: by each constraint in turn, and then by the objective.

    Points that meet a constraint tie on it. If none of those left does, the closest go on.
    """

    def __init__(
        self, points: Points, goal: Goal, ratios: Mapping[str, float] | None = None
    ) -> None:
        """`ratios` of expected to observed scale the limits on their metrics."""
        self.points, self.goal = points, goal
        self._objective = Expression(goal.objective)
        self._columns = points.columns(goal.names())
        self._shortfalls = [
            self._per_row(
                shortfall(Expression(text), self._columns, points.std, goal.confidence, ratios)
            )
            for text in goal.subject_to
        ]
        self.costs = [self._cost_of(Expression(text)) for text in goal.objectives]
        self.cost = self.costs[0]
        self.has_objective = self._have_metrics(self._objective.names)

    @cached_property
    def last_resort(self) -> Indices:
        """1 for an unreliable point, and 2 if it keeps failing. The baseline is what runs today."""
        points = self.points
        return (~points.reliable & ~points.is_baseline) * (1 + (points.failures >= MOST_FAILURES))

    @property
    def meets_constraints(self) -> Mask:
        meets: Mask = sum(self._shortfalls, np.zeros(len(self.points))) == 0
        return meets

    @cached_property
    def cost_std(self) -> Numbers:
        return self._per_row(self._objective.spread(self._columns, self.points.std))

    def run_costs(self, row: int) -> Numbers:
        """Of each of the point's `reruns`."""
        runs, columns = self.points.reruns[row], {}
        for name in self._objective.names:
            if name in self.points.mean:
                columns[name] = np.array([run.metrics.get(name, np.nan) for run in runs])
            else:
                columns[name] = np.broadcast_to(self._columns[name], len(self.points))[[row]]
        return np.broadcast_to(self.goal.sign * self._objective.numbers(columns), len(runs))

    def contenders(self, among: Mask) -> Indices:
        """The rows that are ranked at all. There must be some."""
        rows = np.flatnonzero(among)
        rows = _least(rows, ~self.has_objective[rows])
        return self._without_duplicates(_without_superseded(self.points, rows))

    def best(self, among: Mask) -> Choice | None:
        if not among.any():
            return None
        rows = self._finalists(contenders := self.contenders(among))
        rows = _least(rows, self.cost[rows] + self._luck(rows))
        return self._choice(int(self.in_tie_order(rows)[0]), contenders)

    def front(self, among: Mask) -> list[Choice]:
        """The Pareto front, the best by the first objective first. Of equal points, one stays."""
        if not (among := among & np.isfinite(self.costs).all(axis=0)).any():
            return []
        rows = self.in_tie_order(self._finalists(contenders := self.contenders(among)))
        rows = rows[pareto_front(np.column_stack(self.costs)[rows])]
        return [self._choice(row, contenders) for row in rows.tolist()]

    def _finalists(self, rows: Indices) -> Indices:
        """Those among which only the objectives decide."""
        for penalty in [self.last_resort > 1, *self._shortfalls, self.last_resort > 0]:
            rows = _least(rows, penalty[rows])
        return rows

    def _choice(self, row: int, contenders: Indices) -> Choice:
        missed = zip(self.goal.subject_to, self._shortfalls, strict=True)
        relaxed = tuple(text for text, amounts in missed if amounts[row] > 0)
        return Choice(row, relaxed, bool(relaxed and self.meets_constraints[contenders].any()))

    def in_tie_order(self, rows: Indices) -> Indices:
        """By the further objectives. Then trust a measurement, change nothing, and trust what was
        measured most."""
        points = self.points
        keys = (-points.runs[rows], ~points.is_baseline[rows], ~points.measured[rows])
        return rows[np.lexsort([*keys, *(cost[rows] for cost in self.costs[:0:-1])])]

    def _cost_of(self, objective: Expression) -> Numbers:
        cost = self.goal.sign * self._per_row(objective.numbers(self._columns))
        return np.where(np.isfinite(cost), cost, np.inf)

    def _without_duplicates(self, rows: Indices) -> Indices:
        """A measured row stands for an imported twin, unless only that has the goal's metrics."""
        is_imported = self.points.node_type.equals(ANY_NODE_TYPE)[rows]
        is_own = self.points.measured[rows] & ~is_imported
        if not (is_imported.any() and is_own.any()):
            return rows
        twins = _twin_numbers(self.points, rows)
        is_complete = self._have_metrics(self.goal.names())[rows]
        yields = np.where(
            is_complete, np.isin(twins, twins[is_own & is_complete]), np.isin(twins, twins[is_own])
        )
        kept: Indices = rows[~(is_imported & yields)]
        return kept

    def _have_metrics(self, names: set[str]) -> Mask:
        means = self.points.mean
        return np.broadcast_to(have_values(names & means.keys(), means), len(self.points))

    def _luck(self, rows: Indices) -> Numbers:
        """How far ahead of a confirmed point chance alone may put an unconfirmed one.

        The luckiest of n equal points leads by up to sqrt(2 ln n) standard errors. A prediction
        is trusted as far as one run, but is no further throw of the dice.
        """
        points, size = self.points, np.abs(np.nan_to_num(self.cost[rows], posinf=0))
        confirmed = points.confirmed[rows]
        if not size[confirmed].any():
            return np.zeros(len(rows))
        noise = np.nansum(self.cost_std[rows[confirmed]]) / size[confirmed].sum()
        throws, runs = max(int(points.measured[rows].sum()), 2), np.maximum(points.runs[rows], 1)
        luck = math.sqrt(2 * math.log(throws)) * noise * size / np.sqrt(runs)
        return np.where(confirmed, 0.0, luck)

    def _per_row(self, numbers: Numbers) -> Numbers:
        return np.broadcast_to(numbers, len(self.points))


def _without_superseded(points: Points, rows: Indices) -> Indices:
    """Those stay only for an input that has nothing else."""
    superseded, inputs = points.superseded[rows], points.input.codes[rows]
    has_others = np.bincount(inputs[~superseded], minlength=len(points.input.values)) > 0
    kept: Indices = rows[~(superseded & has_others[inputs])]
    return kept


def _twin_numbers(points: Points, rows: Indices) -> Indices:
    """Equal for rows of the same input and configuration."""
    numbers, count = points.input.codes[rows], len(points.input.values)
    for knob in points.knobs.values():
        if count * len(knob.values) >= 2**63:
            numbers, count = np.unique(numbers, return_inverse=True)[1], len(rows)
        # A file may say 4.0 where the campaign says 4.
        positions = {value: position for position, value in enumerate(knob.values)}
        alike = np.array([positions[value] for value in knob.values])
        numbers = numbers * len(knob.values) + alike[knob.codes[rows]]
        count *= len(knob.values)
    return numbers


def _least(rows: Indices, penalties: np.ndarray) -> Indices:
    least: Indices = rows[penalties == penalties.min()]
    return least
