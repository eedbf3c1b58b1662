"""Designs on a grid of levels, as batches of rows with the most informative first."""

from collections.abc import Iterator
from math import prod

import numpy as np

from hpctune.learning.designs.layout import MAX_CANDIDATES, Layout, is_numeric_knob
from hpctune.spec.search_space.columns import Indices
from hpctune.spec.search_space.space import Space

_MAX_LISTED = 100_000


def grids(
    layout: Layout, count: int, taken: int, generator: np.random.Generator
) -> Iterator[Indices]:
    """The whole space, or grids of 2, 3, 5, 9... levels, each of which holds the one before."""
    if layout.space.reachable <= _MAX_LISTED and not layout.space.continuous:
        yield generator.permutation(layout.space.everything())
        return
    sizes = np.array([axis.size for axis in layout.axes])
    is_numeric = np.array([axis.is_numeric for axis in layout.axes])
    for doublings in range(int(sizes.max()).bit_length() + 1):
        levels = np.where(is_numeric, np.minimum(sizes, 2**doublings + 1), sizes)
        spacing = (sizes - 1) / np.maximum(levels - 1, 1)
        total = prod(levels.tolist())
        is_listed = total <= 2 * (count + taken) + MAX_CANDIDATES
        for _ in range(1 if is_listed else 3):
            if is_listed:
                strides = np.cumprod(levels) // levels
                steps = generator.permutation(total)[:, None] // strides % levels
            else:
                steps = generator.integers(levels, size=(count + MAX_CANDIDATES, len(levels)))
            yield layout.valid_near(np.minimum((steps * spacing).astype(np.int64), sizes - 1))
        if (levels == sizes).all():
            return


def three_level_knobs(space: Space) -> list[int]:
    """The knobs that have a low, a middle and a high value."""
    domains = enumerate(space.domains.values())
    return [knob for knob, domain in domains if domain.size >= 3 and is_numeric_knob(domain)]


def box_behnken(layout: Layout, count: int, generator: np.random.Generator) -> Iterator[Indices]:
    """The centre, then the rest. Knobs that have no middle take each value equally often."""
    from pydoe import bbdesign

    factors = three_level_knobs(layout.space)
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
    rest, batch = generator.permutation(np.flatnonzero(~is_centre)), count + MAX_CANDIDATES
    for start in range(0, len(rest), batch):
        yield layout.valid_near(ranks[rest[start : start + batch]])
