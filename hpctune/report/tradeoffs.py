"""The goal's front, and the objective against other metrics with the constraints drawn in."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from hpctune.errors import BadInput, blame
from hpctune.knowledge.selection.front_table import front_notes, front_table
from hpctune.knowledge.selection.gain import Winner
from hpctune.knowledge.selection.wording import goal_text
from hpctune.learning.pareto import pareto_front
from hpctune.report import charts
from hpctune.report.blocks import Block, Rows, Text, counted, sentence
from hpctune.report.results import ShownStudy
from hpctune.spec.goal import Goal
from hpctune.spec.search_space.columns import Numbers
from hpctune.spec.search_space.expressions import Expression, expression_of
from hpctune.spec.trial.metrics import BUILT_IN_METRICS, JOULES, NODE_HOURS, NODE_MEMORY
from hpctune.spec.values import is_textual

_MOST_PANELS, _LEAST_SPREAD = 4, 0.05
_MOST_PICKED, _MOST_ROWS = 9, 50
_FRONT = "best trade-offs"
_SIDES = {ast.Lt: 1, ast.LtE: 1, ast.Gt: -1, ast.GtE: -1}


@dataclass(frozen=True)
class Bound:
    expression: str
    side: int  # 1 if it must stay below
    value: float


def check_metrics(study: ShownStudy, picked: Sequence[str]) -> None:
    """Each is an expression over metrics, knobs and input fields."""
    if len(picked) > _MOST_PICKED:
        raise BadInput(f"{len(picked)} metrics are over the limit of {_MOST_PICKED} in a report")
    summary = study.summary
    known = [*summary.metrics, *summary.knobs, *summary.input_fields]
    textual = [name for name, knob in study.points.knobs.items() if is_textual(knob.values)]
    for text in picked:
        with blame(f"--metric {text}"):
            Expression(text).check_names(known, textual, "metric or knob")
            if text.strip() in textual:
                raise BadInput("it is text, and an axis needs a number")
            if not len(_known(study, text)):
                raise BadInput("no configuration of this input has a value for it")
    if len(picked) == 1 and picked[0] == study.summary.goal.objective:
        raise BadInput(f"--metric {picked[0]} is the objective; name another to draw it against")


def tradeoffs(study: ShownStudy, picked: Sequence[str] = ()) -> Iterator[Block]:
    """The first of several `picked` is drawn against the rest, and one against the objective."""
    goal, winner = study.summary.goal, study.winner
    choices = winner.ranking.front(study.rows) if goal.has_several else []
    front = [Winner(study.points, goal, winner.ranking, choice) for choice in choices]
    if front:
        yield from _front_blocks(front, winner)
    bounds = list(_bounds(study))
    upright, *shown = [goal.objective] * (len(picked) < 2) + [*(picked or _usual(study, bounds))]
    if shown and (picked or study.rows.sum() > 1):
        yield _chart(study, upright, shown, bounds, [choice.row for choice in choices])


def _front_blocks(front: Sequence[Winner], winner: Winner) -> Iterator[Block]:
    yield Text(
        f"The goal is to {goal_text(winner.goal)}. Its front has "
        f"{counted(len(front), 'configuration')}, which no other matches in all of these and "
        f"beats in one. A job gets the best by {winner.goal.objective}, unless it names a goal of "
        "its own."
    )
    # Evenly along the front, so that both of its ends are listed.
    places = np.linspace(0, len(front) - 1, min(len(front), _MOST_ROWS)).round()
    listed = [front[int(at)] for at in places]
    head, *rows = front_table(listed, winner)
    marked = (at for at, each in enumerate(listed) if each.choice.row == winner.choice.row)
    yield Rows(head, rows, frozenset(marked))
    notes = front_notes(front, winner)
    if len(listed) < len(front):
        notes.append(f"these are {len(listed)} from along the front; hpctune best --front has all")
    yield from (Text(sentence(note), "note") for note in notes)


def _usual(study: ShownStudy, bounds: list[Bound]) -> list[str]:
    goal = study.summary.goal
    metrics = sorted(study.summary.metrics, key=lambda name: name in BUILT_IN_METRICS[1:])
    named = [text for text in goal.objectives[1:] if len(_known(study, text))]
    named = [*dict.fromkeys([*named, *(bound.expression for bound in bounds)])]
    varied = (name for name in metrics if _varies(name, _known(study, name)))
    shown = [text for text in dict.fromkeys([*named, *varied]) if text != goal.objective]
    return shown[: max(_MOST_PANELS, len(named))]


def _chart(
    study: ShownStudy, upright: str, shown: list[str], bounds: list[Bound], front: list[int]
) -> Block:
    grid = charts.panels(len(shown), 3 if len(shown) == 3 else 2, 3.0, sharey=True)
    for axes, text in zip(grid, shown, strict=True):
        _panel(axes, study, (text, upright), bounds, front)
    for axes, text in zip(grid, shown, strict=True):
        _shade(axes, "x", [bound for bound in bounds if bound.expression == text])
        _shade(axes, "y", [bound for bound in bounds if bound.expression == upright])
    caption = "Each configuration's mean."
    if any(line.get_label() == _FRONT for axes in grid for line in axes.lines):
        caption += " The line joins the measured ones that no other beats in both."
    if bounds:
        caption += " Constraints rule out what is shaded."
    if confidence := study.summary.goal.confidence:
        caption += f" They must hold by {confidence:g} standard deviations."
    return charts.chart(grid, caption)


def _known(study: ShownStudy, text: str) -> Numbers:
    values = study.point_values(text)[study.rows]
    known: Numbers = values[~np.isnan(values)]
    return known


def _varies(name: str, values: Numbers) -> bool:
    """Ignores tiny differences, such as a few pages of memory."""
    least = _LEAST_SPREAD if name in BUILT_IN_METRICS else 0
    return bool(len(values) and np.ptp(values) > least * abs(values.min()))


def _bounds(study: ShownStudy) -> Iterator[Bound]:
    for text in study.summary.goal.subject_to:
        for part in Expression(text).conjuncts():
            match part.tree:
                case ast.Compare(left, [comparison], [right]) if type(comparison) in _SIDES:
                    bound = _bound(study, left, right, _SIDES[type(comparison)])
                    if np.isfinite(bound.value) and len(_known(study, bound.expression)):
                        yield bound


def _bound(study: ShownStudy, left: ast.expr, right: ast.expr, side: int) -> Bound:
    """A constant side of the constraint is the limit. With none, the difference is drawn."""
    varying = {*study.summary.metrics, *study.summary.knobs}
    first, second = expression_of(left), expression_of(right)
    for own, limit, sign in ((first, second, side), (second, first, -side)):
        if limit.names.isdisjoint(varying):
            return Bound(own.text, sign, study.point_values(limit.text)[study.winner.choice.row])
    return Bound(expression_of(ast.BinOp(left, ast.Sub(), right)).text, side, 0.0)


def _panel(
    axes: Axes, study: ShownStudy, texts: tuple[str, str], bounds: list[Bound], front: list[int]
) -> None:
    winner, (x, y) = study.winner, map(study.point_values, texts)
    rows, meets = study.rows & ~np.isnan(x + y), winner.ranking.meets_constraints
    measured = rows & study.points.measured
    for some, color, label, marker in [
        (rows & ~measured, charts.GREEN, "predicted", "."),
        (measured & ~meets, charts.GREY, "misses a constraint", "x"),
        (measured & meets, charts.BLUE, "measured", "o"),
    ]:
        charts.dots(axes, x[some], y[some], color, label, marker)
    charts.dots(axes, x[front], y[front], charts.INK, "on the goal's front", "s")
    if all(signs := [_sign(study.summary.goal, text, bounds) for text in texts]):
        # Beside the goal's front, a line through what is ruled out would contradict it.
        rivals = measured & meets if front else measured
        pairs = np.column_stack([x, y])[rivals]
        line = charts.bounded(pairs[pareto_front(pairs * signs)]).T
        axes.step(*line, charts.INK, where="post", linewidth=1, label=_FRONT)
    charts.star(axes, x[winner.choice.row], y[winner.choice.row])
    if (baseline := winner.baseline_row) is not None:
        charts.diamond(axes, x[baseline], y[baseline])
    for axis, name, values in zip((axes.xaxis, axes.yaxis), texts, (x, y), strict=True):
        limits = charts.bounded([bound.value for bound in bounds if bound.expression == name])
        charts.measure(axis, name, np.append(values[study.rows], limits))
        for limit in limits.tolist():
            draw = axes.axvline if axis is axes.xaxis else axes.axhline
            draw(limit, color=charts.RED, linestyle="--", linewidth=1.2, label="constraint")
    axes.yaxis.label.set_visible(axes.get_subplotspec().is_first_col())  # type: ignore[union-attr]


def _sign(goal: Goal, text: str, bounds: list[Bound]) -> int:
    """1 if less of it is better, -1 if more is, and 0 if nothing says."""
    if text in goal.objectives:
        return goal.sign
    if f"-{text}" in goal.objectives:
        return -goal.sign
    if sides := {bound.side for bound in bounds if bound.expression == text}:
        return sum(sides)
    return int(text in (*BUILT_IN_METRICS, NODE_HOURS, NODE_MEMORY, JOULES))


def _shade(axes: Axes, direction: str, bounds: list[Bound]) -> None:
    low, high = getattr(axes, f"get_{direction}lim")()
    span = axes.axvspan if direction == "x" else axes.axhspan
    for bound in bounds:
        edge = float(charts.bounded(bound.value))
        span(edge, high if bound.side > 0 else low, color=charts.RED, alpha=0.07, linewidth=0)
    getattr(axes, f"set_{direction}lim")(low, high)
