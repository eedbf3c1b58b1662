"""A goal, applied to rows of one input's space."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from hpctune.spec.goal import Goal, shortfall
from hpctune.spec.search_space.columns import Column, Columns, Indices, Numbers, constant_columns
from hpctune.spec.search_space.expressions import Expression
from hpctune.spec.search_space.space import Space
from hpctune.spec.values import Input, Value


class GoalEvaluator:
    """`baseline` gives the baseline's knobs, and its metrics as far as they are known by then."""

    def __init__(
        self,
        goal: Goal,
        space: Space,
        fields: Input,
        baseline: Callable[[], Mapping[str, Value]] = dict,
    ) -> None:
        self.goal, self.space, self._fields, self._baseline = goal, space, fields, baseline
        self.objectives = [Expression(text) for text in goal.objectives]
        self._constraints = [Expression(text) for text in goal.subject_to]
        self.metrics = self._metrics_in([*self.objectives, *self._constraints])
        self.constrained_metrics = self._metrics_in(self._constraints)

    def costs(self, rows: Indices, metrics: Columns) -> Numbers:
        """A column for each objective. Less is better."""
        costs = (each.numbers(self._columns(each, rows, metrics)) for each in self.objectives)
        return self.goal.sign * np.column_stack([np.broadcast_to(c, len(rows)) for c in costs])

    def shortfalls(self, rows: Indices, metrics: Columns) -> list[Numbers]:
        """For each constraint. A metric may have a row of values for each of several draws."""
        return [
            shortfall(constraint, self._columns(constraint, rows, metrics), {}, 0)
            + np.zeros(len(rows))
            for constraint in self._constraints
        ]

    def _metrics_in(self, expressions: Iterable[Expression]) -> list[str]:
        names = {name for expression in expressions for name in expression.names if "." not in name}
        return sorted(names - self.space.domains.keys() - self._fields.keys())

    def _columns(self, expression: Expression, rows: Indices, metrics: Columns) -> Columns:
        constants = {f"baseline.{name}": value for name, value in self._baseline().items()}
        unknown = dict.fromkeys(expression.names, np.array([np.nan]))
        columns: dict[str, Column] = {
            **unknown,
            **constant_columns(constants | self._fields),
            **metrics,
        }
        for at, (name, domain) in enumerate(self.space.domains.items()):
            if name in expression.names:
                columns[name] = domain.column(rows[:, at])
        return columns
