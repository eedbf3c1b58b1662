"""The valid configurations of one input."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import prod

import msgspec
import numpy as np

from hpctune.spec.search_space.blocks import NO_KNOBS, Block, BlockFinder, Condition
from hpctune.spec.search_space.columns import Indices, Mask, Numbers, column_of, constant_columns
from hpctune.spec.search_space.conditions import When, canonical
from hpctune.spec.search_space.expressions import Expression
from hpctune.spec.search_space.intervals import Continuous
from hpctune.spec.search_space.knobs import Knob, domain_of, indices_at
from hpctune.spec.values import Configuration, Input, Value


class SpaceDefinition(msgspec.Struct, frozen=True, kw_only=True):
    knobs: dict[str, Knob]
    restrictions: tuple[str, ...] = ()
    # The `configurations` file, by column, as indices into each knob's values.
    listed: dict[str, list[int]] = {}
    conditional: dict[str, When] = {}

    @property
    def names(self) -> set[str]:
        """The knobs and input fields that decide which configurations there are."""
        users: list[Expression | When] = [*map(Expression, self.restrictions)]
        return {name for user in (*users, *self.conditional.values()) for name in user.names}


class Space:
    """Configurations as rows of value indices, a column for each knob."""

    def __init__(self, definition: SpaceDefinition, fields: Input, *further: Condition) -> None:
        self.domains = {name: domain_of(knob) for name, knob in definition.knobs.items()}
        parts = (part for text in definition.restrictions for part in Expression(text).conjuncts())
        self._restrictions: list[Condition] = [*parts, *further]
        self._listed = definition.listed
        self._fields = fields
        self.conditional = definition.conditional
        self.continuous = [n for n, each in self.domains.items() if isinstance(each, Continuous)]
        self._finder = BlockFinder(self.domains, constant_columns(fields), self.conditional)

    def solve(self) -> None:
        """Work out the valid configurations now, to raise BadInput if there are none."""
        _ = self._blocks

    @cached_property
    def size(self) -> int:
        """The number of valid configurations; an estimate unless `is_exact`."""
        sizes = (block.estimated_size or len(block.table) for block in self._blocks)
        return prod(sizes) * prod(self._free_sizes.values())

    @cached_property
    def reachable(self) -> int:
        """How many configurations `everything` has, which is `size` when that is exact."""
        return prod(len(block.table) for block in self._blocks) * prod(self._free_sizes.values())

    @property
    def is_exact(self) -> bool:
        return all(block.estimated_size is None for block in self._blocks)

    def at(self, quantiles: Numbers) -> Indices:
        """Valid rows for points of [0, 1)^knobs. Evenly spread points give evenly spread rows."""
        rows = np.empty(quantiles.shape, dtype=np.int64)
        for name in self._free_sizes:
            where = self._positions([name])
            rows[:, where] = indices_at(self.domains[name], quantiles[:, where])
        for block in self._blocks:
            where = self._positions(block.names)
            rows[:, where] = block.at(quantiles[:, where])
        return rows

    def everything(self) -> Indices:
        rows = np.empty((self.reachable, len(self.domains)), dtype=np.int64)
        rest = np.arange(self.reachable)
        for name, size in self._free_sizes.items():
            rest, digit = np.divmod(rest, size)
            rows[:, self._positions([name])] = digit[:, None]
        for block in self._blocks:
            rest, digit = np.divmod(rest, len(block.table))
            rows[:, self._positions(block.names)] = block.table[digit]
        return rows

    def configuration(self, row: Sequence[int]) -> Configuration:
        pairs = zip(self.domains.items(), row, strict=True)
        return {name: domain.value(index) for (name, domain), index in pairs}

    def row(self, configuration: Mapping[str, Value]) -> tuple[int, ...] | None:
        """None if some value is not one of its knob's. Restrictions are not consulted."""
        row = []
        for name, domain in self.domains.items():
            index = domain.index(configuration[name])
            if index is None:
                return None
            row.append(index)
        return tuple(row)

    def applying(self, rows: Indices) -> Mask:
        """For each row and knob, whether the knob applies."""
        applies = np.ones(rows.shape, dtype=bool)
        for name, column in self._finder.applying(list(self.domains), rows).items():
            applies[:, self._positions([name])[0]] = column
        return applies

    def ever_applies(self, knob: str) -> bool:
        block = next(block for block in self._blocks if knob in block.names)
        return bool(self._finder.applying(block.names, block.table)[knob].any())

    def canonical(self, rows: Indices) -> Indices:
        """With its fixed value for each knob that does not apply."""
        return self._finder.canonical(list(self.domains), rows)

    def contains(self, configurations: Sequence[Configuration]) -> Mask:
        """Whatever values they have for the knobs that do not apply."""
        configurations = canonical(self.conditional, configurations, self._fields)
        allowed = self.allows(configurations)
        for name, domain in self.domains.items():
            values = [configuration[name] for configuration in configurations]
            if foreign := {value for value in set(values) if domain.index(value) is None}:
                allowed &= [value not in foreign for value in values]
        if self._listed:
            rows = map(self.row, configurations)
            allowed &= np.array([bool(row and self._is_listed(row)) for row in rows], dtype=bool)
        return allowed

    def are_valid(self, rows: Indices) -> Mask:
        columns = constant_columns(self._fields)
        for at, (name, domain) in enumerate(self.domains.items()):
            if any(name in restriction.names for restriction in self._restrictions):
                columns[name] = domain.column(rows[:, at])
        valid: Mask = (self.canonical(rows) == rows).all(axis=1)
        for restriction in self._restrictions:
            valid &= restriction.holds(columns)
        if self._listed:
            valid &= np.array(list(map(self._is_listed, rows.tolist())), dtype=bool)
        return valid

    def allows(self, configurations: Sequence[Configuration]) -> Mask:
        """Which configurations meet the restrictions."""
        columns = constant_columns(self._fields)
        for name in {n for r in self._restrictions for n in r.names} & self.domains.keys():
            columns[name] = column_of([configuration[name] for configuration in configurations])
        allowed = np.ones(len(configurations), dtype=bool)
        for restriction in self._restrictions:
            allowed &= restriction.holds(columns)
        return allowed

    def _is_listed(self, row: Sequence[int]) -> bool:
        where, listed = self._listing
        return not where or tuple(map(row.__getitem__, where)) in listed

    @cached_property
    def _listing(self) -> tuple[list[int], set[tuple[int, ...]]]:
        rows = set(map(tuple, self._listed_block.table.tolist()))
        return self._positions(list(self._listed)), rows

    @cached_property
    def _listed_block(self) -> Block:
        if not (names := tuple(self._listed)):
            return NO_KNOBS
        table = np.column_stack(list(self._listed.values()))
        return Block(names, self._finder.canonical(names, table))

    @cached_property
    def _blocks(self) -> list[Block]:
        return self._finder.find(self._restrictions, self._listed_block)

    @cached_property
    def _free_sizes(self) -> dict[str, int]:
        tied = {name for block in self._blocks for name in block.names}
        return {name: domain.size for name, domain in self.domains.items() if name not in tied}

    def _positions(self, names: Sequence[str]) -> list[int]:
        order = list(self.domains)
        return [order.index(name) for name in names]
