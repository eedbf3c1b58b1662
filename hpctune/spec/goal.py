"""What a campaign optimises, and under which constraints."""

import ast
from collections.abc import Collection, Iterable
from typing import Annotated

import msgspec
import numpy as np

from hpctune.errors import BadInput, blame
from hpctune.spec.columns import Columns, Mask, Numbers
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

    def objective_names(self) -> set[str]:
        return set(Expression(self.objective).names)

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
    if isinstance(tree := constraint.tree, ast.BoolOp):  # "or", since "and" was split above
        ways = [shortfall(expression_of(way), means, stds, confidence) for way in tree.values]
        return np.asarray(np.min(np.broadcast_arrays(*ways), axis=0))
    excess = _excess(constraint, means, stds, confidence)
    # Tests such as != would hold for a metric that a row does not have.
    is_known = have_values(constraint.names, means) & ~np.isnan(excess)
    return np.where(is_known, np.maximum(excess, 0), np.inf)


def have_values(names: Iterable[str], columns: Columns) -> Mask:
    """The rows in which none of these is absent, as a metric of an imported point may be."""
    rows = np.ones(1, dtype=bool)
    for name in names:
        if columns[name].dtype != object:
            rows = rows & ~np.isnan(columns[name])
    return rows


def _excess(constraint: Expression, means: Columns, stds: Columns, confidence: float) -> Numbers:
    match constraint.tree:
        case ast.Compare(low, [ast.Lt() | ast.LtE() as comparison], [high]):
            pass
        case ast.Compare(high, [ast.Gt() | ast.GtE() as comparison], [low]):
            pass
        case ast.Compare(left, [ast.Eq()], [right]):
            sides = [expression_of(side).numbers(means) for side in (left, right)]
            return np.where(constraint.holds(means), 0.0, np.abs(sides[0] - sides[1]))
        case _:
            return np.where(constraint.holds(means), 0.0, 1.0)
    difference = expression_of(ast.BinOp(low, ast.Sub(), high))
    metrics = [name for name in difference.names if name in stds] if confidence else []
    if len(metrics) == 1 and (side := _side_alone(metrics[0], low, high)):
        # Exactly mean ± k std: a spread found by subtraction would put 1 + 2 * 0.1 above 1.2.
        (name,) = metrics
        excess = difference.numbers({**means, name: means[name] + side * confidence * stds[name]})
    elif metrics:
        excess = difference.numbers(means) + confidence * difference.spread(means, stds)
    else:
        excess = difference.numbers(means)
    is_strict = isinstance(comparison, ast.Lt | ast.Gt)
    return np.where(excess == 0, _BARELY, excess) if is_strict else excess


def _side_alone(metric: str, low: ast.expr, high: ast.expr) -> int:
    """1 for `metric <= limit`, -1 for `limit <= metric`, else 0."""
    for side, own, limit in ((1, low, high), (-1, high, low)):
        if ast.unparse(own) == metric and metric not in expression_of(limit).names:
            return side
    return 0
