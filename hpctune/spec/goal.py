"""What a campaign optimises, and under which constraints."""

import ast
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, NamedTuple, TypeAlias

import msgspec
import numpy as np

from hpctune.errors import BadInput, blame
from hpctune.spec.search_space.columns import Columns, Mask, Numbers
from hpctune.spec.search_space.expressions import Expression, expression_of

Objectives: TypeAlias = str | tuple[str, ...]

MAX_OBJECTIVES = 8
_BARELY = np.finfo(float).tiny


class Goal(msgspec.Struct, frozen=True, kw_only=True):
    """With several objectives the search is for their trade-off, and the first picks a winner."""

    minimize: Objectives | None = None
    maximize: Objectives | None = None
    subject_to: tuple[str, ...] = ()
    confidence: Annotated[float, msgspec.Meta(ge=0)] = 0.0

    @property
    def objectives(self) -> tuple[str, ...]:
        given = self.maximize or self.minimize or "time"
        return (given,) if isinstance(given, str) else given

    @property
    def objective(self) -> str:
        return self.objectives[0]

    @property
    def has_several(self) -> bool:
        return len(self.objectives) > 1

    @property
    def direction(self) -> str:
        return "maximize" if self.maximize else "minimize"

    @property
    def texts(self) -> tuple[str, ...]:
        return (*self.objectives, *self.subject_to)

    @property
    def sign(self) -> int:
        """The factor that turns the objective into a cost, of which less is better."""
        return -1 if self.maximize else 1

    def each(self) -> list["Goal"]:
        """A goal for each objective, with all the constraints."""
        return [msgspec.structs.replace(self, **{self.direction: text}) for text in self.objectives]

    def names(self) -> set[str]:
        return {name for text in self.texts for name in Expression(text).names}

    def plain_names(self) -> set[str]:
        """Without `baseline.`."""
        return {name.removeprefix("baseline.") for name in self.names()}

    def objective_names(self) -> set[str]:
        """Of the first."""
        return set(Expression(self.objective).names)

    def uses_baseline(self) -> bool:
        return any(name.startswith("baseline.") for name in self.names())


def objectives_of(given: str | Iterable[str] | None) -> Objectives | None:
    """From an option that may be repeated, or an argument that may be a list."""
    if given is None or isinstance(given, str):
        return given
    texts = tuple(given) if isinstance(given, Iterable) else (given,)
    if not all(isinstance(text, str) for text in texts):
        raise BadInput(f"an objective is text, such as 'time', or a list of such, not {given!r}")
    return texts[0] if len(texts) == 1 else texts


def check_goal(
    goal: Goal,
    measured: Collection[str],
    fields: Collection[str],
    textual: Collection[str],
    has_baseline: bool,
) -> None:
    """`measured` names the metrics and knobs, which is what the baseline has too."""
    if goal.minimize is not None and goal.maximize is not None:
        raise BadInput(
            "goal: give minimize or maximize, not both. For a trade-off between the two, put a "
            'minus sign before what should be high: minimize = ["time", "-accuracy"]'
        )
    known = [*measured, *fields, *(f"baseline.{name}" for name in measured)]
    objective = f"goal.{goal.direction}"
    _check_list(goal)
    for key, text in [
        *((objective, t) for t in goal.objectives),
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


def _check_list(goal: Goal) -> None:
    for key, given in (("minimize", goal.minimize), ("maximize", goal.maximize)):
        if given == ():
            raise BadInput(f"goal.{key} = []: name at least one objective")
    with blame(f"goal.{goal.direction}"):
        if (count := len(goal.objectives)) > MAX_OBJECTIVES:
            raise BadInput(f"{count} objectives are over the limit of {MAX_OBJECTIVES}")
        texts = ["".join(text.split()) for text in goal.objectives]
        for at, text in enumerate(goal.objectives):
            if texts[at] in texts[:at]:
                raise BadInput(f"'{text}' is listed twice")
            if re.fullmatch(r"-?\w+(,-?\w+)+", texts[at]):
                listed = '", "'.join(texts[at].split(","))
                raise BadInput(
                    f'write several objectives as a list, ["{listed}"], or on a command line '
                    f"repeat --{goal.direction}"
                )


class Limit(NamedTuple):
    """A constraint with one metric alone on a side, and none on the other."""

    metric: str
    side: int  # 1 for `metric <= bound`, -1 for `metric >= bound`
    bound: Expression
    is_strict: bool

    @property
    def reacts(self) -> bool:
        """The baseline would have changed along with the machine."""
        return f"baseline.{self.metric}" not in self.bound.names

    def values(self, means: Columns, stds: Columns, confidence: float) -> Numbers:
        """Exactly mean ± k std: a spread found by subtraction would put 1 + 2 * 0.1 above 1.2."""
        mean = means[self.metric]
        return mean + self.side * confidence * stds[self.metric] if confidence else mean


def limit_of(constraint: Expression, metrics: Collection[str]) -> Limit | None:
    if not (sides := _sides(constraint)):
        return None
    low, high, is_strict = sides
    for side, own, bound in ((1, low, high), (-1, high, low)):
        if isinstance(own, ast.Name) and own.id in metrics:
            limit = Limit(own.id, side, expression_of(bound), is_strict)
            return limit if limit.bound.names.isdisjoint(metrics) else None
    return None


def shortfall(
    constraint: Expression,
    means: Columns,
    stds: Columns,
    confidence: float,
    ratios: Mapping[str, float] | None = None,
) -> Numbers:
    """How far each row is from meeting a constraint: 0 where it holds, infinite where unknown.

    `ratios` scale the limits on some metrics.
    """
    parts = constraint.conjuncts()
    if len(parts) > 1:
        return sum((shortfall(p, means, stds, confidence, ratios) for p in parts), np.zeros(1))
    if isinstance(tree := constraint.tree, ast.BoolOp):  # "or", since "and" was split above
        ways = [shortfall(expression_of(way), means, stds, confidence) for way in tree.values]
        return np.asarray(np.min(np.broadcast_arrays(*ways), axis=0))
    excess = _excess(constraint, means, stds, confidence, ratios or {})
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


def _excess(
    constraint: Expression,
    means: Columns,
    stds: Columns,
    confidence: float,
    ratios: Mapping[str, float],
) -> Numbers:
    if not (sides := _sides(constraint)):
        match constraint.tree:
            case ast.Compare(left, [ast.Eq()], [right]):
                first, second = (expression_of(side).numbers(means) for side in (left, right))
                return np.where(constraint.holds(means), 0.0, np.abs(first - second))
        return np.where(constraint.holds(means), 0.0, 1.0)
    low, high, is_strict = sides
    if limit := limit_of(constraint, stds):
        ratio = ratios.get(limit.metric, 1.0) if limit.reacts else 1.0
        bound = ratio * limit.bound.numbers(means)
        with np.errstate(all="ignore"):
            excess = limit.side * (limit.values(means, stds, confidence) - bound)
    else:
        difference = expression_of(ast.BinOp(low, ast.Sub(), high))
        excess = difference.numbers(means)
        if confidence and difference.names & stds.keys():
            excess = excess + confidence * difference.spread(means, stds)
    return np.where(excess == 0, _BARELY, excess) if is_strict else excess


def _sides(constraint: Expression) -> tuple[ast.expr, ast.expr, bool] | None:
    """The lower and the higher side of an inequality, and whether it is strict."""
    match constraint.tree:
        case ast.Compare(low, [ast.Lt() | ast.LtE() as comparison], [high]):
            return low, high, isinstance(comparison, ast.Lt)
        case ast.Compare(high, [ast.Gt() | ast.GtE() as comparison], [low]):
            return low, high, isinstance(comparison, ast.Gt)
    return None
