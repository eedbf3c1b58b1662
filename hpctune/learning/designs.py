"""Which configurations to measure when nothing is known yet."""

from collections.abc import Collection, Iterable
from typing import TypeAlias

import numpy as np

from hpctune.spec.space import Space

Row: TypeAlias = tuple[int, ...]

_HYPERCUBE_DRAWS = 10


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
