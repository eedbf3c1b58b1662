"""Finds the valid combinations of knobs that restrictions tie together.

Knobs that share no restriction are independent, so a space of 10^12 configurations is usually
a product of a few small tables. Only a block that is too large to list is sampled.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Protocol

import numpy as np

from hpctune.errors import BadInput
from hpctune.spec.search_space.columns import Columns, Indices, Mask, Numbers
from hpctune.spec.search_space.conditions import Conditional, FixedUnlessItApplies, When
from hpctune.spec.search_space.intervals import Continuous, Interval
from hpctune.spec.search_space.knobs import Domain, indices_at, shares_of

MAX_TESTED = 20_000_000
MAX_LISTED_CELLS = 4_000_000
SAMPLE_ROWS = 100_000
_CHUNK_CELLS = 1_000_000


class Condition(Protocol):
    @property
    def text(self) -> str: ...

    @property
    def names(self) -> set[str]: ...

    def holds(self, columns: Columns) -> Mask: ...


@dataclass(frozen=True)
class Block:
    """Valid value indices of some knobs, a row each: all of them, or a random sample."""

    names: tuple[str, ...]
    table: Indices
    estimated_size: int | None = None  # set when the table is a sample
    weights: Numbers | None = None  # how often each row is to be drawn, unless all alike

    def at(self, quantiles: np.ndarray) -> Indices:
        """Rows for points of the unit cube; each knob takes its quantile among the rows left.

        This carries a design's even spread over to the valid rows, which snapping to the
        nearest valid row would not: that crowds the edge of the restrictions.
        """
        low = np.zeros(len(quantiles), dtype=np.int64)
        high = np.full(len(quantiles), len(self.table))
        changes = np.zeros(len(self.table) - 1, dtype=bool)
        below = None if self.weights is None else np.append(0, self.weights.cumsum())
        for position in range(len(self.names)):
            changes |= self.table[1:, position] != self.table[:-1, position]
            starts = np.concatenate([[0], np.flatnonzero(changes) + 1, [len(self.table)]])
            if below is None:
                row = low + (quantiles[:, position] * (high - low)).astype(np.int64)
            else:
                wanted = below[low] + quantiles[:, position] * (below[high] - below[low])
                row = np.clip(np.searchsorted(below, wanted, side="right") - 1, low, high - 1)
            run = np.searchsorted(starts, row, side="right")
            low, high = starts[run - 1], starts[run]
        return self.table[low]


NO_KNOBS = Block((), np.zeros((1, 0), dtype=np.int64))


class BlockFinder:
    def __init__(
        self, domains: Mapping[str, Domain], fields: Columns, conditional: Conditional
    ) -> None:
        # A knob follows those that decide on it, so that a design spreads over those first.
        self._domains = {name: domains[name] for name in domains if name not in conditional}
        self._domains |= {name: domains[name] for name in conditional}
        self._fields, self._conditional = fields, conditional

    def find(self, restrictions: Sequence[Condition], listed: Block) -> list[Block]:
        """Blocks that cover every restricted, conditional or listed knob."""
        groups: list[tuple[set[str], list[Condition]]] = [(set(listed.names), [])]
        fixed = [FixedUnlessItApplies(*pair) for pair in self._conditional.items()]
        for condition in (*restrictions, *fixed):
            names, conditions = condition.names & self._domains.keys(), [condition]
            for group in [group for group in groups if group[0] & names]:
                groups.remove(group)
                names, conditions = names | group[0], group[1] + conditions
            groups.append((names, conditions))
        blocks = [
            self._solve(conditions, listed if names & set(listed.names) else NO_KNOBS)
            for names, conditions in groups
        ]
        return [block for block in blocks if block.names]

    def _solve(self, conditions: list[Condition], listed: Block) -> Block:
        """Add one knob at a time, and drop rows as soon as a condition can judge them."""
        pending, block = list(conditions), listed
        named = {name for c in conditions for name in c.names & self._domains.keys()}
        is_uneven = any(
            name in self._conditional or isinstance(self._domains[name], Interval) for name in named
        )
        while pending:
            pending.sort(key=lambda c: prod(self._domains[n].size for n in self._missing(c, block)))
            added = self._missing(pending[0], block)[:1]
            ready = [c for c in pending if set(self._missing(c, block)) <= set(added)]
            larger = self._extend(block, added, ready)
            if larger is None:
                if is_uneven:
                    return self._sample_unevenly(listed, conditions)
                return self._sample(block, pending)
            if not len(larger.table):
                applied = [c for c in conditions if c in ready or c not in pending]
                raise BadInput(f"no configuration satisfies {_quote(applied)}")
            block, pending = larger, [c for c in pending if c not in ready]
        block = _sorted(block) if block.names else block
        return replace(block, weights=self._chances(block, block.names)) if is_uneven else block

    def _extend(self, block: Block, added: list[str], ready: list[Condition]) -> Block | None:
        names = (*block.names, *added)
        width = prod(self._domains[name].size for name in added)
        total = len(block.table) * width
        # Nobody needs the exact count of a continuous knob's values.
        is_fine = any(isinstance(self._domains[name], Continuous) for name in names)
        if added and total > (_CHUNK_CELLS if is_fine else MAX_TESTED):
            return None
        kept, cells, chunk = [], 0, _CHUNK_CELLS // (len(names) + 1)
        for start in range(0, total, chunk):
            row, value = np.divmod(np.arange(start, min(start + chunk, total)), width)
            table = np.column_stack([block.table[row], value]) if added else block.table[row]
            kept.append(table[self._valid(names, table, ready)])
            cells += kept[-1].size
            if added and cells > MAX_LISTED_CELLS:
                return None
        return Block(names, np.concatenate(kept))

    def _sample(self, block: Block, pending: list[Condition]) -> Block:
        added = list(dict.fromkeys(name for c in pending for name in self._missing(c, block)))
        names, sizes = (*block.names, *added), [self._domains[name].size for name in added]
        generator = np.random.default_rng(0)
        kept, found, drawn, chunk = [], 0, 0, _CHUNK_CELLS // len(names)
        while found < SAMPLE_ROWS and drawn < MAX_TESTED:
            rows = block.table[generator.integers(len(block.table), size=chunk)]
            table = np.column_stack([rows, *(generator.integers(n, size=chunk) for n in sizes)])
            kept.append(table[self._valid(names, table, pending)])
            found, drawn = found + len(kept[-1]), drawn + chunk
        if not found:
            raise _none_found(drawn, pending)
        size = len(block.table) * prod(sizes) * found // drawn
        return _sorted(Block(names, np.concatenate(kept), size))

    def _sample_unevenly(self, listed: Block, conditions: list[Condition]) -> Block:
        """Each knob is drawn on its own scale, and only where it applies."""
        named = {name for condition in conditions for name in condition.names}
        added = [name for name in self._domains if name in named and name not in listed.names]
        names, generator = (*listed.names, *added), np.random.default_rng(0)
        kept, found, drawn, chunk = [], 0, 0, min(_CHUNK_CELLS // len(names), SAMPLE_ROWS)
        while found < SAMPLE_ROWS and drawn < MAX_TESTED:
            rows = listed.table[generator.integers(len(listed.table), size=chunk)]
            columns = (indices_at(self._domains[name], generator.random(chunk)) for name in added)
            table = self.canonical(names, np.column_stack([rows, *columns]))
            kept.append(table[self._valid(names, table, conditions)])
            found, drawn = found + len(kept[-1]), drawn + chunk
        if not found:
            raise _none_found(drawn, conditions)
        sample = Block(names, np.concatenate(kept))
        size = len(listed.table) * (1 / self._chances(sample, added)).sum() / drawn
        return _sorted(replace(sample, estimated_size=round(size) or 1, weights=np.ones(found)))

    def canonical(self, names: Sequence[str], table: Indices) -> Indices:
        """With its fixed value for each knob that does not apply."""
        table = table.copy()
        for name, applies in self.applying(names, table).items():
            fixed = self._domains[name].index(self._conditional[name].otherwise)
            table[~applies, names.index(name)] = fixed or 0
        return table

    def applying(self, names: Sequence[str], table: Indices) -> dict[str, Mask]:
        """For each conditional knob among these, the rows in which it applies."""
        whens = {name: self._conditional[name] for name in names if name in self._conditional}
        columns = self._columns(names, table, list(whens.values()))
        return {name: np.broadcast_to(w.holds(columns), len(table)) for name, w in whens.items()}

    def _chances(self, block: Block, drawn: Sequence[str]) -> Numbers:
        """Of each row, if these knobs are drawn one by one. So a value that makes many more
        knobs apply is no likelier than one that makes none apply."""
        chances, applying = np.ones(len(block.table)), self.applying(block.names, block.table)
        for name in drawn:
            shares = shares_of(self._domains[name], block.table[:, block.names.index(name)])
            chances *= np.where(applying.get(name, True), shares, 1)
        return np.maximum(chances, 1e-300)

    def _missing(self, condition: Condition, block: Block) -> list[str]:
        return [n for n in self._domains if n in condition.names and n not in block.names]

    def _valid(self, names: Sequence[str], table: Indices, conditions: list[Condition]) -> Mask:
        columns, valid = self._columns(names, table, conditions), np.ones(len(table), dtype=bool)
        for condition in conditions:
            valid &= condition.holds(columns)
        return valid

    def _columns(
        self, names: Sequence[str], table: Indices, conditions: Sequence[Condition | When]
    ) -> Columns:
        used = {name for condition in conditions for name in condition.names}
        columns = dict(self._fields)
        for position, name in enumerate(names):
            if name in used:
                columns[name] = self._domains[name].column(table[:, position])
        return columns


def _sorted(block: Block) -> Block:
    table = block.table[order := np.lexsort(block.table.T[::-1])]
    distinct = np.concatenate([[True], (table[1:] != table[:-1]).any(axis=1)])
    weights = block.weights
    if weights is not None:
        weights = np.add.reduceat(weights[order], np.flatnonzero(distinct))
    return Block(block.names, table[distinct], block.estimated_size, weights)


def _none_found(drawn: int, conditions: Sequence[Condition]) -> BadInput:
    return BadInput(
        f"none of {drawn:,} random configurations satisfies {_quote(conditions)}; if some "
        "do, narrow the ranges or list them in a `configurations` file"
    )


def _quote(conditions: Sequence[Condition]) -> str:
    own = (each for each in conditions if not isinstance(each, FixedUnlessItApplies))
    return " and ".join(f'"{condition.text}"' for condition in own)
