"""The values that one knob can take, numbered from 0."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from math import lcm
from typing import TypeAlias

import msgspec
import numpy as np

from hpctune.errors import BadInput
from hpctune.spec.search_space.columns import Column, Indices, Numbers, column_of
from hpctune.spec.search_space.intervals import Continuous, Interval, LogIntegers
from hpctune.spec.values import Value, as_text, is_number, is_textual

MAX_STEPS = 2**53
MAX_FACTOR_STEPS = 10_000
_AT_EACH_END = 20


class Range(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    min: int | float
    max: int | float
    step: int | float | None = None
    factor: int | float | None = None
    continuous: bool | None = None
    log: bool | None = None


Knob: TypeAlias = tuple[Value, ...] | Range


class KnobTable(msgspec.Struct, frozen=True, kw_only=True):
    """A knob as a campaign file gives it: `values` or a range, and when it applies."""

    values: tuple[Value, ...] | None = None
    min: int | float | None = None
    max: int | float | None = None
    step: int | float | None = None
    factor: int | float | None = None
    continuous: bool | None = None
    log: bool | None = None
    when: str | None = None

    def knob(self) -> Knob:
        keys = {key: v for key in Range.__struct_fields__ if (v := getattr(self, key)) is not None}
        if self.values is not None:
            for key in keys:
                raise BadInput(f"give values or a range, not both; {key} belongs to a range")
            return self.values
        for key in (key for key in ("min", "max") if key not in keys):
            raise BadInput(f"the key {key} is missing; give min and max, or else values")
        return Range(**keys)


class Choices:
    """Listed values."""

    def __init__(self, values: Sequence[Value]) -> None:
        self._values = list(dict.fromkeys(values))
        self._indices = {value: index for index, value in enumerate(self._values)}
        self._column = column_of(self._values)
        self.size = len(self._values)
        self.is_text = is_textual(self._values)

    def value(self, index: int) -> Value:
        return self._values[index]

    def index(self, value: Value) -> int | None:
        return self._indices.get(value)

    def spelled(self, text: str) -> Value | None:
        """The value that fills a placeholder with this text."""
        return self._spellings.get(text)

    @cached_property
    def _spellings(self) -> dict[str, Value]:
        return {as_text(value): value for value in reversed(self._values)}

    def column(self, indices: Indices) -> Column:
        return self._column[indices]


class LinearRange:
    """Evenly spaced numbers, never listed. Decimal arithmetic keeps 0.1 + 0.2 at 0.3."""

    is_text = False

    def __init__(self, low: float, high: float, step: float) -> None:
        self._low, self._step = _decimal(low), _decimal(step)
        self._integers = isinstance(low, int) and isinstance(step, int)
        self.size = (_decimal(high) - self._low) // self._step + 1

    def value(self, index: int) -> Value:
        if self._integers:
            return self._low.numerator + index * self._step.numerator
        return float(self._low + index * self._step)

    def index(self, value: Value) -> int | None:
        if not is_number(value):
            return None
        if self._integers:
            index = int((value - self._low.numerator) // self._step.numerator)
        else:
            index = round((_decimal(value) - self._low) / self._step)
        return index if 0 <= index < self.size and self.value(index) == value else None

    def spelled(self, text: str) -> Value | None:
        try:
            index = self.index(float(text))
        except (ValueError, OverflowError):
            return None
        return None if index is None else self.value(index)

    def column(self, indices: Indices) -> Column:
        scale = lcm(self._low.denominator, self._step.denominator)
        return (float(self._low * scale) + indices * float(self._step * scale)) / float(scale)


Domain: TypeAlias = Choices | LinearRange | Interval


def domain_of(knob: Knob) -> Domain:
    if isinstance(knob, tuple):
        if not knob:
            raise BadInput("a knob needs at least one value")
        return Choices(knob)
    if knob.min > knob.max:
        raise BadInput(f"the range is backwards: min {knob.min} is above max {knob.max}")
    if knob.continuous or knob.log:
        return _interval(knob)
    if knob.factor is not None:
        if knob.step is not None:
            raise BadInput("give step or factor, not both")
        return Choices(_multiples(knob.min, knob.max, knob.factor))
    if knob.step is None and (_decimal(knob.max) - _decimal(knob.min)).denominator != 1:
        raise BadInput(
            "steps of 1 do not lead from min to max; give a step or a factor, or continuous = true"
        )
    if knob.step is not None and knob.step <= 0:
        raise BadInput(f"step must be above 0, not {knob.step}")
    steps = LinearRange(knob.min, knob.max, knob.step or 1)
    if steps.size > MAX_STEPS:
        raise BadInput(f"a range may have {MAX_STEPS:.0e} values at most")
    return steps


def declared_value(domain: Domain, value: Value) -> Value | None:
    """The domain's own form of a value: 32 for "32", and ("-O2",) for "-O2"."""
    index, text = domain.index(value), as_text(value)
    equal = None if index is None else domain.value(index)
    if equal is not None and as_text(equal) == text:
        return equal
    spelled = domain.spelled(text)
    return equal if spelled is None else spelled


def some_values(domain: Domain) -> list[Value]:
    """All that are listed, or those of a range that are likely to be the widest."""
    if isinstance(domain, Choices) or domain.size <= 2 * _AT_EACH_END:
        return list(map(domain.value, range(domain.size)))
    ends = (*range(_AT_EACH_END), *range(domain.size - _AT_EACH_END, domain.size))
    return list(map(domain.value, ends))


def indices_at(domain: Domain, quantiles: Numbers) -> Indices:
    """Evenly spread points of [0, 1) give values that are evenly spread on the knob's scale."""
    if isinstance(domain, Interval):
        return domain.at(quantiles)
    return (quantiles * domain.size).astype(np.int64)


def shares_of(domain: Domain, indices: Indices) -> Numbers:
    """How often `indices_at` gives each."""
    if isinstance(domain, Interval):
        return domain.shares(indices)
    return np.full(len(indices), 1 / domain.size)


def _interval(knob: Range) -> Interval:
    key = "log" if knob.log else "continuous"
    if knob.step is not None or knob.factor is not None:
        raise BadInput(f"give {key} or {'factor' if knob.step is None else 'step'}, not both")
    if knob.log and knob.min <= 0:
        raise BadInput("a range with log needs a min above 0")
    if not knob.continuous and isinstance(knob.min, int) and isinstance(knob.max, int):
        if knob.max > MAX_STEPS:
            raise BadInput(f"a range of integers with log may reach {MAX_STEPS:.0e} at most")
        return LogIntegers(knob.min, knob.max)
    if knob.continuous is False:
        raise BadInput("for whole numbers, write min and max as integers")
    if not 1e-300 < (knob.max - knob.min or 1) < 1e300:
        raise BadInput("min and max must lie between 1e-300 and 1e300 apart")
    return Continuous(knob.min, knob.max, bool(knob.log))


def _multiples(low: float, high: float, factor: float) -> list[Value]:
    if factor <= 1 or low <= 0:
        raise BadInput("a range with a factor needs a factor above 1 and a min above 0")
    integers = isinstance(low, int) and (isinstance(high, int) or isinstance(factor, int))
    values: list[Value] = []
    exact = _decimal(low)
    while exact <= _decimal(high):
        if len(values) == MAX_FACTOR_STEPS:
            raise BadInput(f"a range with a factor may have {MAX_FACTOR_STEPS:,} values at most")
        values.append(round(exact) if integers else float(exact))
        exact *= _decimal(factor)
    return values


def _decimal(number: float) -> Fraction:
    return Fraction(str(number))
