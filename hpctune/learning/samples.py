"""Configurations with their input features, in each of the forms that some model reads."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from hpctune.learning.encoding import Coordinates, Encoding
from hpctune.spec.columns import Indices, Numbers, numbers_of
from hpctune.spec.knobs import Domain, Steps
from hpctune.spec.values import Value

_MAX_PAIRED = 12


class Axes:
    """The knobs, and then the features."""

    def __init__(self, knobs: Mapping[str, Domain], features: Mapping[str, Domain]) -> None:
        self.domains, self.knob_count = {**knobs, **features}, len(knobs)
        self.encoding = Encoding(knobs.values(), features.values())
        ordered = [view.knob for view in self.encoding.views if view.kind == "order"]
        self.ranges = {at: _range_of(list(self.domains.values())[at]) for at in ordered}


@dataclass(frozen=True)
class Samples:
    axes: Axes
    rows: Indices  # a value index for each axis

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: Indices | slice) -> "Samples":
        return Samples(self.axes, self.rows[chosen])

    def chunks(self, size: int) -> Iterator["Samples"]:
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))

    def configuration_numbers(self) -> Indices:
        """From 0, and equal for rows with the same knobs."""
        return np.unique(self.rows[:, : self.axes.knob_count], axis=0, return_inverse=True)[
            1
        ].ravel()

    @cached_property
    def coordinates(self) -> Coordinates:
        return self.axes.encoding(self.rows)

    @cached_property
    def plain(self) -> Numbers:
        """Numbers from 0 to 1, evenly and logarithmically, and a column for each category."""
        columns = [self.coordinates[:, self.axes.encoding.columns_of("category")].astype(float)]
        for at, (low, high) in self.axes.ranges.items():
            columns.append((self._numbers(at) - low) / (high - low))
            if low > 0:
                columns.append(np.log(self._numbers(at) / low) / np.log(high / low))
        return np.column_stack(columns)

    @cached_property
    def simple(self) -> Coordinates:
        """Without a column for each single number."""
        return self.coordinates[:, self.axes.encoding.columns_of("order", "category", "alignment")]

    @cached_property
    def with_products(self) -> Coordinates:
        """For trees, which cannot multiply: threads times ranks often says more than either."""
        positive = [at for at, (low, _) in self.axes.ranges.items() if low > 0][:_MAX_PAIRED]
        logs = [np.log(self._numbers(at)) for at in positive]
        products = [(first + second).round(6) for first, second in combinations(logs, 2)]
        return np.column_stack([self.simple, *products]).astype(np.float32)

    def table(self) -> dict[str, list[Value]]:
        """As a plug-in reads it."""
        return {
            name: values_at(domain, indices)
            for (name, domain), indices in zip(self.axes.domains.items(), self.rows.T, strict=True)
        }

    def _numbers(self, at: int) -> Numbers:
        """Text among numbers counts as the lowest; its category tells it apart."""
        domain = list(self.axes.domains.values())[at]
        return np.nan_to_num(
            numbers_of(domain.column(self.rows[:, at])), nan=self.axes.ranges[at][0]
        )


def values_at(domain: Domain, indices: Indices) -> list[Value]:
    # The values of a range are computed, which is too slow to do for every cell.
    values = {index: domain.value(index) for index in np.unique(indices).tolist()}
    return [values[index] for index in indices.tolist()]


def _range_of(domain: Domain) -> tuple[float, float]:
    spanning = (
        np.array([0, domain.size - 1]) if isinstance(domain, Steps) else np.arange(domain.size)
    )
    numbers = numbers_of(domain.column(spanning))
    return float(np.nanmin(numbers)), float(np.nanmax(numbers))
