"""The interface between the planner and a way of searching."""

from collections import deque
from collections.abc import Collection, Iterable, Mapping
from typing import Protocol

import numpy as np

from hpctune.learning.designs.space_filling import Row, spread_over
from hpctune.spec.search_space.space import Space

FIRST_TRIALS = 4  # spread over the space, unless there is a prior


class Search(Protocol):
    """Explores the space of one input. Many proposals may be in flight at once."""

    def propose(self) -> Row | None:
        """A row not proposed before. None if there is none, at least until more is observed."""

    def observe(self, row: Row, metrics: Mapping[str, float] | None, node: str = "") -> None:
        """Learn a result, from this run or an earlier one. None stands for a failure.

        `node` names where it was measured, if that is known.
        """

    def observe_pruned(self, row: Row, metrics: Mapping[str, float], node: str = "") -> None:
        """Learn of a trial that was ended early, and whose time would have been higher."""


class ListedSearch:
    """Proposes given rows, but for those that are taken."""

    def __init__(self, rows: Iterable[Row], taken: Collection[Row] = ()) -> None:
        self._rows = deque(row for row in dict.fromkeys(rows) if row not in taken)

    def propose(self) -> Row | None:
        return self._rows.popleft() if self._rows else None

    def observe(self, row: Row, metrics: Mapping[str, float] | None, node: str = "") -> None:
        """A design does not depend on results."""

    def observe_pruned(self, row: Row, metrics: Mapping[str, float], node: str = "") -> None:
        """Nor on these."""


class DesignSearch(ListedSearch):
    """Fixes its proposals in advance: the whole space, or a Latin hypercube."""

    def __init__(self, space: Space, count: int, taken: Collection[Row], seed: int) -> None:
        generator = np.random.default_rng([seed, len(taken)])
        super().__init__(spread_over(space, count, taken, generator) if count > 0 else ())
