"""Knobs that apply only under a condition.

A configuration always has a value for every knob, so that each placeholder can be filled. A knob
that does not apply has one fixed value, and so makes no further configurations.

A comparison that names a knob which does not apply is neither true nor false. Conditions and
restrictions are rewritten to say so, and are then evaluated like any other expression.
"""

import ast
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import TypeAlias

import msgspec
import numpy as np

from hpctune.errors import BadInput
from hpctune.spec.search_space.columns import Columns, Mask, column_of, constant_columns
from hpctune.spec.search_space.expressions import Expression, expression_of
from hpctune.spec.values import Configuration, Input, Value


class When(msgspec.Struct, frozen=True):
    condition: str  # includes the conditions of the knobs that it names
    otherwise: Value

    @property
    def names(self) -> set[str]:
        return _compiled(self.condition).names

    def holds(self, columns: Columns) -> Mask:
        return _compiled(self.condition).holds(columns)


Conditional: TypeAlias = Mapping[str, When]  # by knob
_compiled = lru_cache(maxsize=1024)(Expression)


@dataclass(frozen=True)
class FixedUnlessItApplies:
    """As a restriction."""

    knob: str
    when: When

    @property
    def text(self) -> str:
        return f"{self.knob} applies when {self.when.condition}"

    @property
    def names(self) -> set[str]:
        return {self.knob, *self.when.names}

    def holds(self, columns: Columns) -> Mask:
        fixed: Mask = columns[self.knob] == column_of([self.when.otherwise])
        return self.when.holds(columns) | fixed


def resolved(
    written: Mapping[str, str], otherwise: Configuration, known: Conditional | None = None
) -> dict[str, When]:
    """From each knob's `when`. A knob comes after those that it depends on."""
    parents = {knob: sorted(Expression(text).names) for knob, text in written.items()}
    try:
        order = list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise BadInput(
            f"the conditions form a cycle: {' -> '.join(cycle)}, where each knob's `when` names "
            "the next"
        ) from None
    conditional = dict(known or {})
    for knob in (name for name in order if name in written):
        condition = _rewritten(written[knob], conditional, if_unknown=False)
        conditional[knob] = When(condition, otherwise[knob])
    return conditional


def where_it_applies(restriction: str, conditional: Conditional) -> str:
    """The restriction, such that it forbids nothing for the sake of a knob that does not apply."""
    return _rewritten(restriction, conditional, if_unknown=True)


def applying(conditional: Conditional, knobs: Configuration, fields: Input) -> Configuration:
    """Without the knobs that do not apply."""
    idle = {knob for knob, _ in _not_applying(conditional, [knobs], fields)}
    return {name: value for name, value in knobs.items() if name not in idle}


def canonical(
    conditional: Conditional, configurations: Sequence[Configuration], fields: Input
) -> list[Configuration]:
    """With its fixed value for each knob that does not apply."""
    found = list(configurations)
    for knob, positions in _not_applying(conditional, configurations, fields):
        for at in positions:
            found[at] = found[at] | {knob: conditional[knob].otherwise}
    return found


def _not_applying(
    conditional: Conditional, configurations: Sequence[Configuration], fields: Input
) -> Iterator[tuple[str, list[int]]]:
    """Each knob that does not apply somewhere, with where. The configurations have like knobs."""
    if not (conditional and configurations):
        return
    named = {name for when in conditional.values() for name in when.names}
    columns = constant_columns(fields)
    for name in named & configurations[0].keys():
        columns[name] = column_of([each[name] for each in configurations])
    for knob, when in conditional.items():
        if knob in configurations[0] and when.names <= columns.keys():  # else of other code
            applies = np.broadcast_to(when.holds(columns), len(configurations))
            if not applies.all():
                yield knob, np.flatnonzero(~applies).tolist()


def _rewritten(text: str, conditional: Conditional, if_unknown: bool) -> str:
    expression = Expression(text)
    if not expression.names & conditional.keys():
        return text
    return expression_of(_guarded(expression.tree, conditional, if_unknown)).text


def _guarded(node: ast.expr, conditional: Conditional, if_unknown: bool) -> ast.expr:
    if not (knobs := _named(node, conditional)):
        return node
    match node:
        case ast.UnaryOp(ast.Not(), operand):
            return ast.UnaryOp(ast.Not(), _guarded(operand, conditional, not if_unknown))
        case ast.BoolOp(connective, parts) if any(
            isinstance(part, ast.BoolOp | ast.UnaryOp) or _named(part, conditional) != knobs
            for part in parts
        ):
            return ast.BoolOp(connective, [_guarded(p, conditional, if_unknown) for p in parts])
        case ast.IfExp(test, then, otherwise):
            otherwise = ast.BoolOp(ast.And(), [ast.UnaryOp(ast.Not(), test), otherwise])
            either = ast.BoolOp(ast.Or(), [ast.BoolOp(ast.And(), [test, then]), otherwise])
            return _guarded(either, conditional, if_unknown)
        case ast.Compare(ops=[_, _, *_]):
            links = [link.tree for link in expression_of(node).conjuncts()]
            return _guarded(ast.BoolOp(ast.And(), links), conditional, if_unknown)
    guards = [_compiled(t).tree for t in dict.fromkeys(conditional[k].condition for k in knobs)]
    if if_unknown:
        return ast.BoolOp(ast.Or(), [*(ast.UnaryOp(ast.Not(), guard) for guard in guards), node])
    return ast.BoolOp(ast.And(), [*guards, node])


def _named(node: ast.expr, knobs: Collection[str]) -> list[str]:
    return sorted(name for name in expression_of(node).names if name in knobs)
