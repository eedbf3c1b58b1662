"""The `configurations` file: a CSV table with a column for each knob."""

import re
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import TypeAlias

from hpctune.errors import BadInput
from hpctune.spec.files.reading import read_text
from hpctune.spec.files.table import Table
from hpctune.spec.search_space.knobs import Domain, declared_value
from hpctune.spec.values import NAME, Value

Listing: TypeAlias = dict[str, list[Value]]  # each knob's column


def read_listing(
    path: Path,
    declared: Mapping[str, Domain],
    placeholders: Collection[str],
    conditional: Collection[str] = (),
) -> Listing:
    """A header takes the case of the knob or placeholder that it spells. The cell of a conditional
    knob may be empty."""
    table = Table(read_text(path))
    if not table.lines:
        raise BadInput("the file lists no configuration")
    known = {name.lower(): name for name in (*sorted(placeholders), *declared)}
    positions: dict[str, int] = {}
    is_past_knobs = False
    for position, cell in enumerate(table.header):
        name = cell.strip()
        # In a table of measurements, the knobs come first.
        is_past_knobs |= name.lower().startswith(("metric:", "feature:"))
        is_other = (is_past_knobs and name.lower() not in known) or position in table.export_columns
        if is_other or table.is_blank(position):
            continue
        if not re.fullmatch(NAME, name):
            raise BadInput(
                f"line {table.header_line} must name the knobs, and column {position + 1}, "
                f"{cell!r}, is no name of letters, digits and _"
            )
        if name not in declared and name not in placeholders:
            name = known.get(name.lower(), name)
        if name in positions:
            raise BadInput(f"line {table.header_line} names '{name}' twice")
        positions[name] = position

    table.check_widths()
    columns = {}
    for name, position in positions.items():
        columns[name] = table.column(
            position, name, partial(_value, table, declared.get(name), name in conditional)
        )
        if name not in declared:
            remedy = "list the column's values under [knobs]"
            table.check_texts(position, name, columns[name], remedy)
    return columns


def _value(table: Table, domain: Domain | None, may_be_empty: bool, cell: str) -> Value:
    value = table.value(cell, domain)
    if domain is None or (may_be_empty and not cell.strip()):
        return value
    if (own := declared_value(domain, value)) is None:
        raise BadInput(f"{cell.strip()!r} is not one of the values under [knobs]")
    return own
