"""Arithmetic and logic in Python's syntax, computed for whole columns and never executed.

An expression is turned into numpy operations, one per node of its syntax tree. Numbers are
doubles, so no expression can take long or fill memory.
"""

import ast
import warnings
from collections.abc import Callable, Collection
from functools import reduce
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from hpctune.errors import BadInput, unknown
from hpctune.spec.search_space.columns import Column, Columns, Mask, Numbers, column_of, numbers_of
from hpctune.spec.values import Value

MAX_LENGTH = 10_000
MAX_DEPTH = 100

_Step: TypeAlias = Callable[[Columns], Column]


def _on_integers(operation: Callable[[Any, Any], Column]) -> Callable[[Numbers, Numbers], Column]:
    return lambda left, right: operation(left.astype(np.int64), right.astype(np.int64))


_ARITHMETIC: dict[type[ast.AST], Callable[..., Column]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.BitAnd: _on_integers(np.bitwise_and),
    ast.BitOr: _on_integers(np.bitwise_or),
    ast.LShift: lambda left, right: left * 2.0**right,
    ast.RShift: lambda left, right: left // 2.0**right,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_OF_ONE_NUMBER: dict[str, Callable[..., Column]] = {
    "abs": np.abs,
    "ceil": np.ceil,
    "exp": np.exp,
    "floor": np.floor,
    "int": np.trunc,
    "log": np.log,
    "log10": np.log10,
    "log2": np.log2,
    "round": np.round,
    "sqrt": np.sqrt,
}
_OF_SEVERAL_NUMBERS: dict[str, Callable[..., Column]] = {
    "max": lambda *columns: reduce(np.maximum, columns),
    "min": lambda *columns: reduce(np.minimum, columns),
}


class Expression:
    def __init__(self, text: str) -> None:
        self.text = text
        self.names: set[str] = set()  # `baseline.time` is one name
        self.numeric_names: set[str] = set()
        self.tree = _parse(text)
        self._step = self._compile(self.tree)
        # Finds an overflow among the constants now rather than halfway through a campaign.
        self.numbers({name: np.array([np.nan]) for name in self.names})

    @property
    def is_condition(self) -> bool:
        match self.tree:
            case ast.Compare() | ast.BoolOp() | ast.IfExp() | ast.UnaryOp(ast.Not()):
                return True
        return False

    def check_names(self, known: Collection[str], textual: Collection[str], kind: str) -> None:
        for name in sorted(self.names - set(known)):
            raise unknown(kind, name, known)
        for name in sorted(self.numeric_names & set(textual)):
            raise BadInput(f"'{name}' is text, and is used here as a number")

    def numbers(self, columns: Columns) -> Numbers:
        try:
            with np.errstate(all="ignore", over="raise"):
                return numbers_of(self._step(columns))
        except FloatingPointError:
            raise BadInput(f"'{self.text}' gives a number too large to compute") from None

    def column(self, columns: Columns) -> Column:
        """Numbers or text."""
        with np.errstate(all="ignore"):
            return self._step(columns)

    def holds(self, columns: Columns) -> Mask:
        return _truth(self.numbers(columns))

    def spread(self, means: Columns, stds: Columns) -> Numbers:
        """The standard deviation to first order, for fully correlated metrics."""
        centre = self.numbers(means)
        total = np.zeros_like(centre)
        for name in self.names & stds.keys():
            moved = self.numbers({**means, name: means[name] + stds[name]})
            with np.errstate(invalid="ignore"):
                total = total + np.abs(moved - centre)
        return total

    def conjuncts(self) -> list["Expression"]:
        """Conditions that all hold exactly when this one does."""
        match self.tree:
            case ast.BoolOp(ast.And(), parts):
                return [last for part in parts for last in expression_of(part).conjuncts()]
            case ast.Compare() as chain if len(chain.ops) > 1:
                return [expression_of(link) for link in _links(chain)]
        return [self]

    def _compile(self, node: ast.expr) -> _Step:
        match node:
            case ast.Name("true" | "false") | ast.Constant() | ast.List() | ast.Tuple():
                constant = column_of([_literal(node)])
                return lambda columns: constant
            case ast.Name() | ast.Attribute(ast.Name("baseline")):
                name = ast.unparse(node)
                self.names.add(name)
                return lambda columns: columns[name]
            case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
                return self._on_numbers(_ARITHMETIC[type(operator)], left, right)
            case ast.UnaryOp(ast.Not(), operand):
                return self._apply(lambda column: ~_truth(column), operand)
            case ast.UnaryOp(sign, operand) if type(sign) in _ARITHMETIC:
                return self._on_numbers(_ARITHMETIC[type(sign)], operand)
            case ast.BoolOp(connective, parts):
                join = np.logical_and if isinstance(connective, ast.And) else np.logical_or
                return self._apply(lambda *columns: reduce(join, map(_truth, columns)), *parts)
            case ast.IfExp(test, then, otherwise):
                return self._apply(_choose, test, then, otherwise)
            case ast.Compare(left, [comparison], [right]):
                return self._compare(left, comparison, right)
            case ast.Compare():
                return self._compile(ast.BoolOp(ast.And(), [*_links(node)]))
            case ast.Call(ast.Name(function), [argument], []) if function in _OF_ONE_NUMBER:
                return self._on_numbers(_OF_ONE_NUMBER[function], argument)
            case ast.Call(ast.Name(function), [_, _, *_], []) if function in _OF_SEVERAL_NUMBERS:
                return self._on_numbers(_OF_SEVERAL_NUMBERS[function], *node.args)
            case ast.Call():
                raise BadInput(
                    f"the call {ast.unparse(node)} is not allowed; there are only "
                    f"{', '.join(_OF_ONE_NUMBER)} of one number, and min and max of several"
                )
            case ast.Set([ast.Name(name)]):
                raise BadInput(f"write {name} without braces in an expression")
            case ast.BinOp(op=ast.BitXor()):
                raise BadInput("write a power as **, not ^")
        raise BadInput(f"{ast.unparse(node)} is not allowed in an expression")

    def _compare(self, left: ast.expr, comparison: ast.cmpop, right: ast.expr) -> _Step:
        match comparison, right:
            case ast.Eq(), _:
                return self._apply(np.equal, left, right)
            case ast.NotEq(), _:
                return self._apply(np.not_equal, left, right)
            case ast.NotIn(), _:
                return self._compile(ast.UnaryOp(ast.Not(), ast.Compare(left, [ast.In()], [right])))
            case ast.In(), ast.List(options) | ast.Tuple(options) | ast.Set(options):
                return self._apply(_is_among, left, *options)
            case ast.In(), _:
                return self._apply(np.vectorize(_is_word_of, otypes=[bool]), left, right)
            case ast.Is() | ast.IsNot(), _:
                raise BadInput("compare with == or !=, not with 'is'")
        return self._on_numbers(_ARITHMETIC[type(comparison)], left, right)

    def _apply(self, operation: Callable[..., Column], *operands: ast.expr) -> _Step:
        steps = [self._compile(operand) for operand in operands]
        return lambda columns: operation(*(step(columns) for step in steps))

    def _on_numbers(self, operation: Callable[..., Column], *operands: ast.expr) -> _Step:
        for operand in operands:
            match operand:
                case ast.Constant(str()) | ast.List() | ast.Tuple():
                    raise BadInput(f"{ast.unparse(operand)} is used as a number")
                case ast.Name() | ast.Attribute():
                    self.numeric_names.add(ast.unparse(operand))
        return self._apply(lambda *columns: operation(*map(numbers_of, columns)), *operands)


def expression_of(node: ast.expr) -> Expression:
    return Expression(ast.unparse(node))


def _parse(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise BadInput(f"an expression may have {MAX_LENGTH:,} characters at most")
    too_deep = BadInput(f"an expression may nest {MAX_DEPTH} operations at most")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text.replace("\n", " ").strip(), mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise BadInput(
            f"not a valid expression ({error.args[0]}); the syntax is Python's: ==, and, or, not"
        ) from None
    except (RecursionError, MemoryError):
        raise too_deep from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH + 2):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise too_deep
    return tree


def _literal(node: ast.expr) -> Value:
    match node:
        case ast.Name("true" | "false" as word):
            return word == "true"
        case ast.Constant(str(text)):
            return text
        case ast.Constant(int(number) | float(number)) if abs(number) < 1e308:
            return number
        case ast.List(items) | ast.Tuple(items):
            words = [_literal(item) for item in items]
            return tuple(word for word in words if not isinstance(word, tuple))
    raise BadInput(f"{ast.unparse(node)[:40]} is not a usable number or text")


def _links(chain: ast.Compare) -> list[ast.Compare]:
    sides = pairwise([chain.left, *chain.comparators])
    return [ast.Compare(a, [op], [b]) for op, (a, b) in zip(chain.ops, sides, strict=True)]


def _truth(column: Column) -> Mask:
    return (column if column.dtype == object else np.nan_to_num(column)).astype(bool)


def _choose(test: Column, then: Column, otherwise: Column) -> Column:
    return np.where(_truth(test), then, otherwise)


def _is_among(column: Column, *options: Column) -> Mask:
    return reduce(np.logical_or, (column == option for option in options), np.array([False]))


def _is_word_of(word: object, text: object) -> bool:
    return f" {word} " in f" {text} "
