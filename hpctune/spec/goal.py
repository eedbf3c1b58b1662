"""What a campaign optimises, and under which constraints."""

import ast
from collections.abc import Collection
from typing import Annotated

import msgspec
import numpy as np

from hpctune.errors import BadInput, blame
from hpctune.spec.columns import Columns, Numbers
from hpctune.spec.expressions import Expression, expression_of

_BARELY = np.finfo(float).tiny


class Goal(msgspec.Struct, frozen=True, kw_only=True):
    minimize: str | None = None
    maximize: str | None = None
    subject_to: tuple[str, ...] = ()
    confidence: Annotated[float, msgspec.Meta(ge=0)] = 0.0

    @property
    def objective(self) -> str:
        return self.maximize or self.minimize or "time"

    @property
    def sign(self) -> int:
        """The factor that turns the objective into a cost, of which less is better."""
        return -1 if self.maximize else 1

    def names(self) -> set[str]:
        texts = (self.objective, *self.subject_to)
        return {name for text in texts for name in Expression(text).names}

    def uses_baseline(self) -> bool:
        return any(name.startswith("baseline.") for name in self.names())


def check_goal(
    goal: Goal,
    measured: Collection[str],
    fields: Collection[str],
    textual: Collection[str],
    has_baseline: bool,
) -> None:
    """`measured` names the metrics and knobs, which is what the baseline has too."""
    if goal.minimize is not None and goal.maximize is not None:
        raise BadInput("goal: give minimize or maximize, not both")
    known = [*measured, *fields, *(f"baseline.{name}" for name in measured)]
    objective = "goal.maximize" if goal.maximize else "goal.minimize"
    for key, text in [
        (objective, goal.objective),
        *(("goal.subject_to", t) for t in goal.subject_to),
    ]:
        with blame(f'{key} = "{text}"'):
            expression = Expression(text)
            expression.check_names(known, textual, "metric or knob")
            if key == objective and text.strip() in textual:
                raise BadInput(f"'{text}' is text, and the goal needs a number")
            if key != objective and not expression.is_condition:
                raise BadInput("a constraint must be a comparison, such as 'error <= 0.01'")
            if not has_baseline and any("." in name for name in expression.names):
                raise BadInput("the campaign has no baseline")


def shortfall(constraint: Expression, means: Columns, stds: Columns, confidence: float) -> Numbers:
    """How far each row is from meeting a constraint: 0 where it holds, infinite where unknown."""
    parts = constraint.conjuncts()
    if len(parts) > 1:
        return sum((shortfall(part, means, stds, confidence) for part in parts), np.zeros(1))
    match constraint.tree:
        case ast.BoolOp(ast.Or(), options):
            ways = [shortfall(expression_of(way), means, stds, confidence) for way in options]
            return np.asarray(np.min(np.broadcast_arrays(*ways), axis=0))
        case ast.Compare(low, [ast.Lt() | ast.LtE() as comparison], [high]):
            pass
        case ast.Compare(high, [ast.Gt() | ast.GtE() as comparison], [low]):
            pass
        case ast.Compare(left, [ast.Eq()], [right]):
            sides = [expression_of(side).numbers(means) for side in (left, right)]
            distance = np.nan_to_num(np.abs(sides[0] - sides[1]), nan=np.inf)
            return np.where(constraint.holds(means), 0.0, distance)
        case _:
            return np.where(constraint.holds(means), 0.0, 1.0)
    difference = expression_of(ast.BinOp(low, ast.Sub(), high))
    excess = difference.numbers(means)
    if confidence:
        excess = excess + confidence * difference.spread(means, stds)
    if isinstance(comparison, ast.Lt | ast.Gt):
        excess = np.where(excess == 0, _BARELY, excess)
    return np.where(np.isnan(excess), np.inf, np.maximum(excess, 0))
