"""Where the valid rows of a space lie, and how far apart they are."""

from collections.abc import Collection
from functools import cached_property
from typing import TypeAlias

import numpy as np

from hpctune.spec.search_space.columns import Indices, Numbers
from hpctune.spec.search_space.intervals import Interval
from hpctune.spec.search_space.knobs import Choices, Domain
from hpctune.spec.search_space.space import Space
from hpctune.spec.values import is_number

Row: TypeAlias = tuple[int, ...]

_PROBE_ROWS = 5040  # has many divisors, so that most knobs' values get exactly equal shares
_BELOW_ONE = np.nextafter(1.0, 0.0)

# These cap the effort. Beyond them a design is less even, but as valid and as large.
MAX_CANDIDATES = 4000
MAX_OPERATIONS = 200_000_000
_MAX_NEIGHBOURS = 1000
_MAX_CHECKED_CELLS = 100_000
_MAX_COORDINATES = 1024


class _Axis:
    """One knob's values by rank: numbers in ascending order, categories as they are listed."""

    def __init__(self, domain: Domain) -> None:
        self.size, self.scale = domain.size, domain if isinstance(domain, Interval) else None
        self.is_numeric = is_numeric_knob(domain)
        self._order: Indices | None = None  # a range is in order, and may be too long to list
        if self.is_numeric and isinstance(domain, Choices):
            self._order = np.argsort(domain.column(np.arange(self.size)))

    def indices(self, ranks: Indices) -> Indices:
        return ranks if self._order is None else self._order[ranks]

    def ranks(self, indices: Indices) -> Indices:
        return indices if self._order is None else np.argsort(self._order)[indices]

    def coordinates(self, indices: Indices, max_width: int) -> Numbers:
        """A knob's two ends are 1 apart, and so are any two categories."""
        if self.scale:
            return self.scale.places(indices)[:, None]
        if self.is_numeric or self.size <= 2:
            return self.ranks(indices)[:, None] / max(self.size - 1, 1)
        width = min(self.size, max_width)
        corners: Numbers = np.eye(width) * 0.5**0.5
        return corners[indices % width]


class Layout:
    def __init__(self, space: Space) -> None:
        self.space = space
        self.axes = [_Axis(domain) for domain in space.domains.values()]

    def points(self, rows: Indices) -> Numbers:
        """Coordinates in which distances and correlations mean something."""
        width = min(max(_MAX_COORDINATES // len(self.axes), 3), 64)
        return np.hstack([axis.coordinates(rows[:, k], width) for k, axis in enumerate(self.axes)])

    def sample(self, rows: Collection[Row], generator: np.random.Generator) -> Indices:
        """These rows, or as many as a new row can be compared with."""
        listed = sorted(rows)
        picked = generator.permutation(len(listed))[:_MAX_NEIGHBOURS]
        return np.array([listed[at] for at in picked], dtype=np.int64).reshape(-1, len(self.axes))

    def at(self, quantiles: Numbers) -> Indices:
        """Like `Space.at`, but the quantiles count ranks and not places in the knob's list."""
        listed = np.empty_like(quantiles)
        for knob, slots in enumerate(self._slots_by_rank):
            slot, within = np.divmod(np.minimum(quantiles[:, knob], _BELOW_ONE) * _PROBE_ROWS, 1)
            listed[:, knob] = (slots[slot.astype(np.int64)] + within) / _PROBE_ROWS
        return self.space.at(np.minimum(listed, _BELOW_ONE))

    def in_gaps(self, quantiles: Numbers, neighbours: Indices) -> Numbers:
        """Squeeze each knob's quantiles into the strata where `neighbours` have too few rows."""
        total = len(quantiles) + len(neighbours)
        edges = np.linspace(0, 1, min(total, _PROBE_ROWS) + 1)
        squeezed = quantiles.copy()
        for knob, axis in enumerate(self.axes if len(neighbours) else ()):
            ranks, counts = np.unique(axis.ranks(neighbours[:, knob]), return_counts=True)
            probe = np.sort(axis.ranks(self._probe[knob]))
            # The rows of one value are spread over all the quantiles that lead to it.
            spans = np.searchsorted(probe, np.column_stack([ranks, ranks + 1])) / _PROBE_ROWS
            rows_below = np.column_stack([counts.cumsum() - counts, counts.cumsum()])
            filled = np.interp(edges, spans.ravel(), rows_below.ravel())
            filled[0] = 0
            allocation = np.maximum(total / (len(edges) - 1) - np.diff(filled), 0)
            room_below = np.concatenate([[0], allocation.cumsum()])
            squeezed[:, knob] = np.interp(quantiles[:, knob] * room_below[-1], room_below, edges)
        return squeezed

    def valid_near(self, ranks: Indices) -> Indices:
        """The rows at these ranks. An invalid row is replaced by a valid one on the same side.

        Evenly spaced ranks of a logarithmic knob give values that are evenly spaced on its scale.
        """
        wanted, quantiles = np.empty_like(ranks), np.empty(ranks.shape)
        for knob, axis in enumerate(self.axes):
            indices = axis.indices(ranks[:, knob])
            middle = (indices + 0.5) / axis.size
            if axis.scale:
                indices = axis.scale.at(middle := indices / max(axis.size - 1, 1))
            wanted[:, knob] = indices
            first = np.searchsorted(self._probe[knob], indices, side="left") + 0.5
            last = np.searchsorted(self._probe[knob], indices, side="right") - 0.5
            low, high = np.minimum(first, last), np.maximum(first, last)
            quantiles[:, knob] = np.clip(middle, low / _PROBE_ROWS, high / _PROBE_ROWS)
        rows = self.space.at(np.clip(quantiles, 0, _BELOW_ONE))
        wanted = self.space.canonical(wanted)
        moved = np.flatnonzero((rows != wanted).any(axis=1))[: _MAX_CHECKED_CELLS // len(self.axes)]
        if len(moved):
            configurations = [self.space.configuration(row) for row in wanted[moved].tolist()]
            needlessly = moved[self.space.contains(configurations)]
            rows[needlessly] = wanted[needlessly]
        return rows

    @cached_property
    def _probe(self) -> Indices:
        """For each knob, its sorted indices in an even sample: each value's share of the space."""
        centres = np.tile((np.arange(_PROBE_ROWS) + 0.5) / _PROBE_ROWS, (len(self.axes), 1))
        # A seed of its own, so that every round replaces a forbidden row by the same one.
        quantiles = np.random.default_rng(0).permuted(centres, axis=1).T
        return np.sort(np.ascontiguousarray(self.space.at(quantiles).T), axis=1)

    @cached_property
    def _slots_by_rank(self) -> list[Indices]:
        pairs = zip(self.axes, self._probe, strict=True)
        return [np.argsort(axis.ranks(indices), kind="stable") for axis, indices in pairs]


def is_numeric_knob(domain: Domain) -> bool:
    return not isinstance(domain, Choices) or all(
        map(is_number, map(domain.value, range(domain.size)))
    )


def farthest_first(layout: Layout, rows: list[Row], count: int, neighbours: Indices) -> list[Row]:
    """`count` of these shuffled rows, each as far as can be from all before it."""
    points = layout.points(np.array(rows[:MAX_CANDIDATES]))
    lengths = (points**2).sum(axis=1)

    def squares_to(others: Numbers) -> Numbers:
        # einsum stays on this thread, while BLAS would take the cores on which trials run.
        products = np.einsum("ik,jk->ij", points, others)
        squares = lengths[:, None] - 2 * products + (others**2).sum(axis=1)
        nearest: Numbers = squares.min(axis=1, initial=np.inf)
        return nearest.round(9)  # so that the shuffle breaks ties

    nearest = squares_to(layout.points(neighbours))
    picked: dict[int, None] = {}
    for _ in range(min(count, len(points), _MAX_NEIGHBOURS, MAX_OPERATIONS // points.size)):
        picked[farthest := int(nearest.argmax())] = None
        nearest = np.minimum(nearest, squares_to(points[[farthest]]))
        nearest[farthest] = -np.inf
    rest = [at for at in range(min(count, len(rows))) if at not in picked]
    return [rows[at] for at in [*picked, *rest][:count]]
