"""Configurations as points, in coordinates where nearness suggests similar results.

A knob is seen in up to three ways, and a model learns how much each view matters: as a place in
an order, as one of several unrelated values, and as a power of two or not. Pairs of knobs are also
seen as their product: threads times ranks often says more than either.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hpctune.spec.search_space.columns import Indices, Numbers, numbers_of
from hpctune.spec.search_space.intervals import Interval
from hpctune.spec.search_space.knobs import Choices, Domain, LinearRange

Coordinates: TypeAlias = NDArray[np.float32]
Kind: TypeAlias = Literal["order", "category", "identity", "alignment", "product"]

_MAX_IDENTITIES = 32  # among more numbers, a single one is too rarely seen twice
_MAX_CATEGORY_COLUMNS = 64
_MAX_TABULATED = 1024
_MAX_PAIRED = 8


@dataclass(frozen=True)
class View:
    knob: int | list[int]  # several for a product
    kind: Kind
    of: Callable[[Indices], Numbers]  # columns for value indices; unlike values are about 1 apart


@dataclass(frozen=True)
class Span:
    """The numbers of a knob or a feature."""

    domain: Domain
    low: float
    high: float

    @classmethod
    def of(cls, domain: Domain) -> "Span":
        indices = np.array(
            [0, domain.size - 1] if not isinstance(domain, Choices) else range(domain.size)
        )
        numbers = numbers_of(domain.column(indices))
        return cls(domain, float(np.nanmin(numbers)), float(np.nanmax(numbers)))

    def numbers(self, indices: Indices) -> Numbers:
        """Text among them counts as the lowest; its category tells it apart."""
        return np.fmax(numbers_of(self.domain.column(indices)), self.low)

    def logs(self, indices: Indices) -> Numbers:
        """From 0 upwards. For positive numbers."""
        return np.log(self.numbers(indices)) - math.log(self.low)


class Encoding:
    def __init__(self, domains: Iterable[Domain], features: Iterable[Domain] = ()) -> None:
        """Rows have an index for each knob, and then one for each input feature."""
        axes = [*((domain, False) for domain in domains), *((field, True) for field in features)]
        self.views = [view for at, axis in enumerate(axes) for view in _views(at, *axis)]
        self.views = self.views or [View(0, "category", _looking_up(np.zeros((1, 1))))]
        self.knob_count = len({view.knob for view in self.views})
        ordered = {view.knob for view in self.views if view.kind == "order"}
        self.spans = {at: Span.of(domain) for at, (domain, _) in enumerate(axes) if at in ordered}
        positive = [(at, span) for at, span in self.spans.items() if span.low > 0][:_MAX_PAIRED]
        self.views += [_product(dict(pair)) for pair in combinations(positive, 2)]
        first = np.zeros((1, len(axes)), dtype=np.int64)
        widths = [view.of(first[:, view.knob]).shape[1] for view in self.views]
        self.view_of_column: Indices = np.repeat(np.arange(len(widths)), widths)

    def __call__(self, rows: Indices) -> Coordinates:
        return np.hstack([view.of(rows[:, view.knob]) for view in self.views], dtype=np.float32)

    def columns_of(self, *kinds: Kind) -> Indices:
        return np.flatnonzero(np.array([v.kind in kinds for v in self.views])[self.view_of_column])


def _views(knob: int, domain: Domain, is_feature: bool) -> Iterator[View]:
    if isinstance(domain, Interval) and domain.size > _MAX_TABULATED:
        yield View(knob, "order", lambda indices: domain.places(indices)[:, None])
        return
    if isinstance(domain, LinearRange) and domain.size > _MAX_TABULATED:
        yield View(knob, "order", lambda indices: indices[:, None] / (domain.size - 1))
        yield View(knob, "alignment", lambda indices: _magnitude(indices, domain))
        return
    if domain.size == 1:
        return
    numbers = numbers_of(domain.column(np.arange(domain.size)))
    is_number = ~np.isnan(numbers)
    if domain.size == 2 or is_number.sum() < 3:
        yield View(knob, "category", _looking_up(_corners(domain.size)))
        return
    order = np.full(domain.size, 0.5)
    order[is_number] = _places(numbers[is_number], is_feature or isinstance(domain, Interval))
    yield View(knob, "order", _looking_up(order[:, None]))
    if not is_number.all():  # as in ["auto", 1, 2, 4]
        labels = np.where(is_number, 0, np.cumsum(~is_number))
        yield View(knob, "category", _looking_up(_corners(labels.max() + 1)[labels]))
    if domain.size <= _MAX_IDENTITIES:
        yield View(knob, "identity", _looking_up(_corners(domain.size)))
    is_power = (np.frexp(numbers)[0] == 0.5) & (numbers >= 1)
    if 2 < is_power.sum() < (numbers > 0).sum() and not is_feature:
        yield View(knob, "alignment", _looking_up(is_power[:, None] * 1.0))


def _product(spans: dict[int, Span]) -> View:
    (first, second), knobs = spans.values(), list(spans)
    width = sum(math.log(span.high) - math.log(span.low) for span in (first, second))

    def places(pairs: Indices) -> Numbers:
        return (first.logs(pairs[:, 0]) + second.logs(pairs[:, 1]))[:, None] / width

    return View(knobs, "product", places)


def _places(numbers: Numbers, by_size: bool) -> Numbers:
    """From 0 to 1. Unless `by_size`, neighbouring values count as equally far apart."""
    if not by_size:
        numbers = np.argsort(np.argsort(numbers)).astype(float)
    elif (numbers > 0).all():
        numbers = np.log(numbers)
    places: Numbers = (numbers - numbers.min()) / (np.ptp(numbers) or 1.0)
    return places


def _magnitude(indices: Indices, domain: LinearRange) -> Numbers:
    """In a long range, the small values often differ most."""
    places: Numbers = np.log1p(indices)[:, None] / np.log(domain.size)
    return places


def _corners(count: int) -> Numbers:
    """Points that are all 1 apart, or about that if there are many."""
    if count == 2:
        return np.array([[0.0], [1.0]])
    if count <= _MAX_CATEGORY_COLUMNS:
        return np.eye(count) / math.sqrt(2)
    heads = np.random.default_rng(0).random((count, _MAX_CATEGORY_COLUMNS)) < 0.5
    return np.where(heads, 1.0, -1.0) / math.sqrt(2 * _MAX_CATEGORY_COLUMNS)


def _looking_up(table: Numbers) -> Callable[[Indices], Numbers]:
    return lambda indices: table.take(indices, axis=0)
