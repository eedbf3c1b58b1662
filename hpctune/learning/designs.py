"""Which configurations to measure, judged only by where the measured ones lie."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from math import prod
from typing import TypeAlias

import numpy as np

from hpctune.errors import BadInput, unknown
from hpctune.spec.columns import Indices, Numbers
from hpctune.spec.knobs import Domain, Steps
from hpctune.spec.schema import Criterion
from hpctune.spec.space import Space
from hpctune.spec.values import is_number

Row: TypeAlias = tuple[int, ...]

DESIGNS = ("latin_hypercube", "full_factorial", "box_behnken")

_HYPERCUBE_DRAWS = 10
_MAX_LISTED = 100_000
_PROBE_ROWS = 5040  # has many divisors, so that most knobs' values get exactly equal shares
_BELOW_ONE = np.nextafter(1.0, 0.0)

# These cap the effort. Beyond them a design is less even, but as valid and as large.
_MAX_NEIGHBOURS = 1000
_MAX_CANDIDATES = 4000
_MAX_SWAPS = 1500
_MAX_OPERATIONS = 200_000_000
_MAX_CHECKED_CELLS = 100_000
_MAX_COORDINATES = 1024


def check_design(name: str, space: Space) -> None:
    """Raise BadInput if this design cannot be laid over this space."""
    if name not in DESIGNS:
        raise unknown("design", name, DESIGNS)
    if name == "box_behnken" and len(factors := _factors(space)) < 3:
        found = ", ".join(list(space.domains)[knob] for knob in factors) or "none"
        raise BadInput(
            "box_behnken needs three knobs of three or more values, all numbers; "
            f"found: {found}. Use latin_hypercube"
        )


def extend_design(
    name: str,
    criterion: Criterion,
    space: Space,
    count: int,
    taken: Collection[Row],
    generator: np.random.Generator,
) -> list[Row]:
    """`count` distinct valid rows in the gaps that `taken` leaves, or all that are left."""
    check_design(name, space)
    layout, seen = _Layout(space), set(taken)
    chosen: list[Row] = []

    def unseen(rows: Indices) -> list[Row]:
        return [row for row in dict.fromkeys(map(tuple, rows.tolist())) if row not in seen]

    def add(rows: list[Row]) -> None:
        chosen.extend(rows)
        seen.update(rows)

    batches: Iterator[Indices] = iter(())
    if name == "full_factorial":
        batches = _grids(layout, count, len(seen), generator)
    elif name == "box_behnken":
        batches = _box_behnken(layout, count, generator)
    while len(chosen) < count and (batch := next(batches, None)) is not None:
        if fresh := unseen(batch):
            neighbours = layout.sample(seen, generator)
            add(_farthest_first(layout, fresh, count - len(chosen), neighbours))
    # Rows coincide where knobs have few values, so a hypercube may fall short.
    for _ in range(3):
        if len(chosen) < count:
            neighbours = layout.sample(seen, generator)
            wanted = min(count - len(chosen), space.reachable)
            add(unseen(_hypercube(layout, criterion, wanted, neighbours, generator)))
    if len(chosen) < count:
        add(spread_over(space, count - len(chosen), seen, generator))
    return chosen


def spread_over(
    space: Space, count: int, taken: Collection[Row], generator: np.random.Generator
) -> list[Row]:
    """Up to `count` distinct valid rows outside `taken`: all of them, or a Latin hypercube."""
    chosen: dict[Row, None] = {}

    def add(rows: Iterable[Iterable[int]]) -> None:
        for row in map(tuple, rows):
            if len(chosen) < count and row not in taken:
                chosen[row] = None

    if space.reachable > count + len(taken):
        # pydoe takes most of a second to import, which a full sweep need not pay.
        from pydoe import lhs

        draws = 0
        # Points coincide where knobs have few values. Drawing again fills up a large space
        # quickly; a crowded one is small enough to list.
        while len(chosen) < count and (
            draws < _HYPERCUBE_DRAWS or space.reachable > 4 * (count + len(taken))
        ):
            samples = count - len(chosen) if draws < _HYPERCUBE_DRAWS else count
            add(space.at(lhs(len(space.domains), samples=samples, seed=generator)).tolist())
            draws += 1
    if len(chosen) < count:
        # Shuffled, so that neither a drifting machine nor an early stop favours one corner.
        add(generator.permutation(space.everything()).tolist())
    return list(chosen)


class _Axis:
    """One knob's values by rank: numbers in ascending order, categories as they are listed."""

    def __init__(self, domain: Domain) -> None:
        self.size = domain.size
        self.is_numeric = _is_numeric(domain)
        self._order: Indices | None = None  # a range is in order, and may be too long to list
        if self.is_numeric and not isinstance(domain, Steps):
            self._order = np.argsort(domain.column(np.arange(self.size)))

    def indices(self, ranks: Indices) -> Indices:
        return ranks if self._order is None else self._order[ranks]

    def ranks(self, indices: Indices) -> Indices:
        return indices if self._order is None else np.argsort(self._order)[indices]

    def coordinates(self, indices: Indices, max_width: int) -> Numbers:
        """A knob's two ends are 1 apart, and so are any two categories."""
        if self.is_numeric or self.size <= 2:
            return self.ranks(indices)[:, None] / max(self.size - 1, 1)
        width = min(self.size, max_width)
        corners: Numbers = np.eye(width) * 0.5**0.5
        return corners[indices % width]


class _Layout:
    """Where the valid rows of a space lie."""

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
            room = np.maximum(total / (len(edges) - 1) - np.diff(filled), 0)
            room_below = np.concatenate([[0], room.cumsum()])
            squeezed[:, knob] = np.interp(quantiles[:, knob] * room_below[-1], room_below, edges)
        return squeezed

    def valid_near(self, ranks: Indices) -> Indices:
        """The rows of these ranks. A forbidden one gives way to a valid one on the same side."""
        wanted, quantiles = np.empty_like(ranks), np.empty(ranks.shape)
        for knob, axis in enumerate(self.axes):
            wanted[:, knob] = indices = axis.indices(ranks[:, knob])
            first = np.searchsorted(self._probe[knob], indices, side="left") + 0.5
            last = np.searchsorted(self._probe[knob], indices, side="right") - 0.5
            low, high = np.minimum(first, last), np.maximum(first, last)
            middle = (indices + 0.5) / axis.size
            quantiles[:, knob] = np.clip(middle, low / _PROBE_ROWS, high / _PROBE_ROWS)
        rows = self.space.at(np.clip(quantiles, 0, _BELOW_ONE))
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


def _is_numeric(domain: Domain) -> bool:
    return isinstance(domain, Steps) or all(map(is_number, map(domain.value, range(domain.size))))


def _factors(space: Space) -> list[int]:
    """The knobs that have a low, a middle and a high value."""
    domains = enumerate(space.domains.values())
    return [knob for knob, domain in domains if domain.size >= 3 and _is_numeric(domain)]


def _hypercube(
    layout: _Layout,
    criterion: Criterion,
    count: int,
    neighbours: Indices,
    generator: np.random.Generator,
) -> Indices:
    from pydoe import lhs

    if count == 1 and len(neighbours) and criterion in ("maximin", "centermaximin"):
        # A single row has nobody to trade with.
        rows = _hypercube(layout, "random", 100, neighbours, generator).tolist()
        return np.array(_farthest_first(layout, list(map(tuple, rows)), 1, neighbours))
    placement = "center" if criterion in ("center", "centermaximin") else None
    drawn = lhs(len(layout.axes), samples=count, criterion=placement, seed=generator)
    quantiles = layout.in_gaps(drawn, neighbours)
    if criterion in ("random", "center") or not 1 < count <= _MAX_CANDIDATES:
        return layout.at(quantiles)
    # pydoe would judge the points before they are rounded to values, and without the neighbours.
    return _improved(layout, criterion, quantiles, neighbours, generator)


def _improved(
    layout: _Layout,
    criterion: Criterion,
    quantiles: Numbers,
    neighbours: Indices,
    generator: np.random.Generator,
) -> Indices:
    """Let pairs of rows trade quantiles where that helps. The hypercube stays Latin."""
    rows = layout.at(quantiles)
    points = layout.points(np.vstack([rows, neighbours]))
    cost = _correlation if criterion == "correlation" else _crowding
    operations = 4 * points.size * (1 + points.shape[1] // 16 if cost is _correlation else 1)
    swaps = min(_MAX_SWAPS, _MAX_OPERATIONS // operations)
    (count, knobs), pairs_in_sweep = quantiles.shape, min(len(rows) // 2, max(swaps, 1))
    # A sweep passes over the restrictions' tables, whose size grows with the knobs.
    for _ in range(min(swaps // pairs_in_sweep, 50, 400 // knobs)):
        pairs = generator.permutation(count)[: 2 * pairs_in_sweep].reshape(-1, 2)
        is_traded = generator.random((len(pairs), 1, knobs)) < 1 / 3
        traded = np.where(is_traded, quantiles[pairs[:, ::-1]], quantiles[pairs])
        new_rows = layout.at(traded.reshape(-1, knobs))
        new_points = layout.points(new_rows)
        for at, pair in enumerate(pairs):
            both = slice(2 * at, 2 * at + 2)
            before, old_points = cost(points, pair), points[pair]
            points[pair] = new_points[both]
            if cost(points, pair) < before:
                quantiles[pair], rows[pair] = traded[at], new_rows[both]
            else:
                points[pair] = old_points
    return rows


def _crowding(points: Numbers, changed: Indices) -> float:
    """Falls as the changed points move away from their nearest neighbours."""
    squares = ((points[changed, None] - points) ** 2).sum(axis=2)
    squares[np.arange(len(changed)), changed] = np.inf
    return float(((squares + 1e-9) ** -6).sum())


def _correlation(points: Numbers, changed: Indices) -> float:
    """Falls with the correlations between coordinates, the largest above all."""
    centred = points - points.mean(axis=0)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
    return float(np.square(np.square(centred.T @ centred)).sum())


def _farthest_first(layout: _Layout, rows: list[Row], count: int, neighbours: Indices) -> list[Row]:
    """`count` of these shuffled rows, each as far as can be from all before it."""
    points = layout.points(np.array(rows[:_MAX_CANDIDATES]))
    lengths = (points**2).sum(axis=1)

    def squares_to(others: Numbers) -> Numbers:
        # einsum stays on this thread, while BLAS would take the cores on which trials run.
        products = np.einsum("ik,jk->ij", points, others)
        squares = lengths[:, None] - 2 * products + (others**2).sum(axis=1)
        nearest: Numbers = squares.min(axis=1, initial=np.inf)
        return nearest.round(9)  # so that the shuffle breaks ties

    nearest = squares_to(layout.points(neighbours))
    picked: dict[int, None] = {}
    for _ in range(min(count, len(points), _MAX_NEIGHBOURS, _MAX_OPERATIONS // points.size)):
        picked[farthest := int(nearest.argmax())] = None
        nearest = np.minimum(nearest, squares_to(points[[farthest]]))
        nearest[farthest] = -np.inf
    rest = [at for at in range(min(count, len(rows))) if at not in picked]
    return [rows[at] for at in [*picked, *rest][:count]]


def _grids(
    layout: _Layout, count: int, taken: int, generator: np.random.Generator
) -> Iterator[Indices]:
    """The whole space, or grids of 2, 3, 5, 9... levels, each of which holds the one before."""
    if layout.space.reachable <= _MAX_LISTED:
        yield generator.permutation(layout.space.everything())
        return
    sizes = np.array([axis.size for axis in layout.axes])
    is_numeric = np.array([axis.is_numeric for axis in layout.axes])
    for doublings in range(int(sizes.max()).bit_length() + 1):
        levels = np.where(is_numeric, np.minimum(sizes, 2**doublings + 1), sizes)
        spacing = (sizes - 1) / np.maximum(levels - 1, 1)
        total = prod(levels.tolist())
        is_listed = total <= 2 * (count + taken) + _MAX_CANDIDATES
        for _ in range(1 if is_listed else 3):
            if is_listed:
                strides = np.cumprod(levels) // levels
                steps = generator.permutation(total)[:, None] // strides % levels
            else:
                steps = generator.integers(levels, size=(count + _MAX_CANDIDATES, len(levels)))
            yield layout.valid_near(np.minimum((steps * spacing).astype(np.int64), sizes - 1))
        if (levels == sizes).all():
            return


def _box_behnken(layout: _Layout, count: int, generator: np.random.Generator) -> Iterator[Indices]:
    """The centre, then the rest. Knobs that have no middle take each value equally often."""
    from pydoe import bbdesign

    factors = _factors(layout.space)
    signs = bbdesign(len(factors), center=1).astype(np.int8)
    ranks = np.empty((len(signs), len(layout.axes)), dtype=np.int64, order="F")
    every_round_alike = np.random.default_rng(0)
    for knob, axis in enumerate(layout.axes):
        if knob in factors:
            low_middle_high = np.array([0, (axis.size - 1) // 2, axis.size - 1])
            ranks[:, knob] = low_middle_high[signs[:, factors.index(knob)] + 1]
        else:
            ranks[:, knob] = every_round_alike.permutation(len(signs)) * axis.size // len(signs)
    is_centre = ~signs.any(axis=1)
    yield layout.valid_near(ranks[is_centre])
    rest, batch = generator.permutation(np.flatnonzero(~is_centre)), count + _MAX_CANDIDATES
    for start in range(0, len(rest), batch):
        yield layout.valid_near(ranks[rest[start : start + batch]])
