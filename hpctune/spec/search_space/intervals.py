"""Continuous and logarithmic knobs, whose values are told apart by their place on a scale."""

import math
from abc import ABC, abstractmethod
from fractions import Fraction
from functools import lru_cache

import numpy as np

from hpctune.spec.search_space.columns import Indices, Numbers
from hpctune.spec.values import Value, from_text, is_number

MIN_STEPS = 2500  # of a continuous knob; its values get the fewest digits that give so many


class Interval(ABC):
    """Places run from 0 at `low` to 1 at `high`."""

    is_text = False
    size: int

    def __init__(self, low: float, high: float, is_log: bool) -> None:
        self.is_log = is_log
        self._start = self._scaled(np.array(float(low)))
        self._width = self._scaled(np.array(float(high))) - self._start or 1.0

    @abstractmethod
    def value(self, index: int) -> Value: ...

    @abstractmethod
    def index(self, value: Value) -> int | None: ...

    @abstractmethod
    def column(self, indices: Indices) -> Numbers: ...

    @abstractmethod
    def shares(self, indices: Indices) -> Numbers:
        """How much of the scale is nearest to each value."""

    @abstractmethod
    def _nearest(self, numbers: Numbers) -> Indices: ...

    @abstractmethod
    def spelled(self, text: str) -> Value | None: ...

    def places(self, indices: Indices) -> Numbers:
        return self._place_of(self.column(indices))

    def at(self, places: Numbers) -> Indices:
        scaled = self._start + np.clip(places, 0, 1) * self._width
        return self._nearest(np.exp(scaled) if self.is_log else scaled)

    def _place_of(self, numbers: Numbers) -> Numbers:
        return (self._scaled(numbers) - self._start) / self._width

    def _scaled(self, numbers: Numbers) -> Numbers:
        return np.log(numbers) if self.is_log else numbers


class Continuous(Interval):
    """Every number between the ends belongs to it. Those that are tried have few digits."""

    def __init__(self, low: float, high: float, is_log: bool) -> None:
        super().__init__(low, high, is_log)
        self._numbers = _round_numbers(float(low), float(high), is_log)
        self._borders = self._numbers[:-1] + np.diff(self._numbers) / 2
        self.size = len(self._numbers)

    def value(self, index: int) -> Value:
        return float(self._numbers[index])

    def index(self, value: Value) -> int | None:
        """That of the nearest number to try."""
        if is_number(value) and self._numbers[0] <= value <= self._numbers[-1]:
            return int(self._borders.searchsorted(float(value)))
        return None

    def spelled(self, text: str) -> Value | None:
        return None if self.index(from_text(text)) is None else float(text)

    def column(self, indices: Indices) -> Numbers:
        return self._numbers[indices]

    def shares(self, indices: Indices) -> Numbers:
        return np.diff(self._place_of(self._borders), prepend=0, append=1)[indices]

    def _nearest(self, numbers: Numbers) -> Indices:
        return self._borders.searchsorted(numbers)


class LogIntegers(Interval):
    def __init__(self, low: int, high: int) -> None:
        super().__init__(low - 0.5, high + 0.5, is_log=True)
        self._low, self.size = low, high - low + 1

    def value(self, index: int) -> Value:
        return self._low + index

    def index(self, value: Value) -> int | None:
        if is_number(value) and 0 <= value - self._low < self.size and value % 1 == 0:
            return int(value) - self._low
        return None

    def spelled(self, text: str) -> Value | None:
        index = self.index(from_text(text))
        return None if index is None else self.value(index)

    def column(self, indices: Indices) -> Numbers:
        return (indices + self._low).astype(float)

    def shares(self, indices: Indices) -> Numbers:
        shares: Numbers = np.log1p(1 / (self.column(indices) - 0.5)) / self._width
        return shares

    def _nearest(self, numbers: Numbers) -> Indices:
        return np.clip(np.rint(numbers - self._low), 0, self.size - 1).astype(np.int64)


@lru_cache(maxsize=256)
def _round_numbers(low: float, high: float, is_log: bool) -> Numbers:
    """Both ends, and between them all numbers of so many decimals, or so many digits."""
    if low == high:
        return np.array([low])
    parts = {0: (Fraction(low), Fraction(high))}
    if is_log:
        powers = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 1)
        ends = [Fraction(low), *(Fraction(10) ** power for power in powers[1:]), Fraction(high)]
        parts = {power: (ends[at], ends[at + 1]) for at, power in enumerate(powers)}
    steps = sum((last - first) / Fraction(10) ** power for power, (first, last) in parts.items())
    digits = math.ceil(math.log10(MIN_STEPS) - math.log10(steps))
    numbers = [low, high]
    for power, (first, last) in parts.items():
        unit = Fraction(10) ** (exponent := power - digits)
        counts = range(math.ceil(first / unit), math.floor(last / unit) + 1)
        numbers += [float(f"{count}e{exponent}") for count in counts]
    return np.unique(numbers)
