"""The tables that each type of plug-in gets, and the checks on the table that it returns."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from hpctune.learning.designs.space_filling import Row, spread_over
from hpctune.plugins.plugin import Plugin
from hpctune.plugins.tables import (
    Fault,
    Table,
    bad_cell,
    column,
    finite_numbers,
    is_finite,
    row_count,
)
from hpctune.spec.search_space.columns import Indices, Numbers, numbered
from hpctune.spec.search_space.intervals import Interval
from hpctune.spec.search_space.knobs import Choices, Domain, declared_value
from hpctune.spec.search_space.space import Space
from hpctune.spec.values import Configuration, Value, describe, is_number

_POINT_ID = "point:id"  # no knob has a colon in its name
_MAX_LISTED = 100_000
_SAMPLED = 10_000
_MAX_RANGE_VALUES = 1000


def plugin_design(
    plugin: Plugin, space: Space, count: int, taken: Collection[Row], seed: int
) -> list[Row]:
    """Up to `count` distinct valid rows outside `taken`. None means that the design is done."""
    seen = set(taken)
    offered = space.reachable if space.reachable <= _MAX_LISTED else max(_SAMPLED, count)
    candidates = spread_over(space, offered, seen, np.random.default_rng(seed))
    tables = {
        "knobs": _knob_values(space),
        "candidates": _table_of(space, candidates),
        "taken": _table_of(space, sorted(seen)),
    }
    with plugin.answer(tables, count=count, seed=seed) as result:
        rows = _valid_rows(space, result) if result else []
    return [row for row in dict.fromkeys(rows) if row not in seen][:count]


def plugin_model(
    plugin: Plugin, metric: str, known: Table, values: Numbers, wanted: Table
) -> Numbers:
    """A prediction of the metric for each row of `wanted`."""
    tables = {"known": known | {f"metric:{metric}": values.tolist()}, "wanted": wanted}
    with plugin.answer(tables, metric=metric) as result:
        return finite_numbers(result, "prediction", row_count(wanted))


def plugin_clustering(plugin: Plugin, features: Table) -> Indices:
    """A label for each input, numbered from 0 in the order of first appearance."""
    if not features:
        return np.zeros(1, dtype=np.int64)  # without features, all inputs are the same one
    with plugin.answer({"features": features}) as result:
        labels = column(result, "label", row_count(features))
        for number, label in enumerate(labels, 1):
            if str(label).lower() in ("", "nan", "-nan"):
                raise bad_cell(label, "label", number, "every input needs a cluster")
    return numbered(labels)


def plugin_prediction(
    plugin: Plugin, observations: Table, points: Table, metrics: Sequence[str]
) -> tuple[Indices, dict[str, Numbers], dict[str, Numbers]]:
    """The rows of `points` to store, ascending, with each metric's means and deviations."""
    numbered: Table = {_POINT_ID: list(range(row_count(points))), **points}
    with plugin.answer({"observations": observations, "points": numbered}) as result:
        kept = _point_ids(result, row_count(points))
        means = {name: finite_numbers(result, f"metric:{name}") for name in metrics}
        stds = {name: finite_numbers(result, f"std:{name}") for name in metrics}
        for name, deviations in stds.items():
            for at in np.flatnonzero(deviations < 0).tolist():
                raise bad_cell(float(deviations[at]), f"std:{name}", at + 1, "below 0")
    order = np.argsort(kept)
    return (
        kept[order],
        {name: numbers[order] for name, numbers in means.items()},
        {name: numbers[order] for name, numbers in stds.items()},
    )


def _knob_values(space: Space) -> Table:
    table: Table = {"knob": [], "value": []}
    for name, domain in space.domains.items():
        shown = domain.size if isinstance(domain, Choices) else min(domain.size, _MAX_RANGE_VALUES)
        indices = [at * (domain.size - 1) // max(shown - 1, 1) for at in range(shown)]
        if isinstance(domain, Interval) and shown < domain.size:
            shown = len(indices := np.unique(domain.at(np.linspace(0, 1, shown))).tolist())
        table["knob"] += [name] * shown
        table["value"] += map(domain.value, indices)
    return table


def _table_of(space: Space, rows: Sequence[Row]) -> Table:
    table: Table = {}
    for knob, (name, domain) in enumerate(space.domains.items()):
        # The values of a range are computed, which is too slow to do for every cell.
        values = {index: domain.value(index) for index in {row[knob] for row in rows}}
        table[name] = [values[row[knob]] for row in rows]
    return table


def _valid_rows(space: Space, result: Table) -> list[Row]:
    columns = [_declared(column(result, n), n, domain) for n, domain in space.domains.items()]
    configurations: list[Configuration] = [
        dict(zip(space.domains, values, strict=True)) for values in zip(*columns, strict=True)
    ]
    if configurations:
        for at in np.flatnonzero(~space.contains(configurations)).tolist():
            raise Fault(
                f"returned {describe(configurations[at])} in row {at + 1}, "
                "which is not a valid configuration"
            )
    rows = np.array(list(map(space.row, configurations)), dtype=np.int64)
    return list(map(tuple, space.canonical(rows.reshape(-1, len(space.domains))).tolist()))


def _declared(cells: Iterable[Value], name: str, domain: Domain) -> list[Value]:
    values = []
    for number, cell in enumerate(cells, 1):
        value = None if is_number(cell) and not is_finite(cell) else declared_value(domain, cell)
        if value is None:
            raise bad_cell(cell, name, number, "not one of the knob's values")
        values.append(value)
    return values


def _point_ids(result: Table, count: int) -> Indices:
    ids: dict[int, None] = {}
    for number, cell in enumerate(finite_numbers(result, _POINT_ID).tolist(), 1):
        if not cell.is_integer() or not 0 <= cell < count:
            raise bad_cell(result[_POINT_ID][number - 1], _POINT_ID, number, "no point has that id")
        if cell in ids:
            raise bad_cell(int(cell), _POINT_ID, number, "an earlier row has that id")
        ids[int(cell)] = None
    return np.array(list(ids), dtype=np.int64)
