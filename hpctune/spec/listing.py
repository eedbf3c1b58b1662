"""The `configurations` file: a CSV table with a column for each knob."""

import csv
import io
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from hpctune.errors import BadInput
from hpctune.spec.cells import from_cell
from hpctune.spec.files import read_text
from hpctune.spec.knobs import Domain, declared_value
from hpctune.spec.values import NAME, Value, is_number

_NO_VALUE = re.compile(r"|#.*|n/?a|nan|null|[-?]+|[\[(].*[\])]", re.IGNORECASE)  # or a unit
_WITH_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+([eE][+-]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}([,. '\u00a0\u202f][0-9]{3})+([.,][0-9]+)?")

_Line = tuple[int, list[str]]


def read_listing(
    path: Path, declared: Mapping[str, Domain], placeholders: Collection[str]
) -> dict[str, list[Value]]:
    """Each knob's column. A header takes the case of the knob or placeholder that it spells."""
    delimiter, lines = _split(read_text(path))
    (header_number, header), *rows = lines
    if not rows:
        raise BadInput("the file lists no configuration")
    known = {name.lower(): name for name in (*sorted(placeholders), *declared)}
    positions: dict[str, int] = {}
    is_past_knobs = False
    for position, cell in enumerate(header):
        name = cell.strip()
        # In a table of measurements, the knobs come first.
        is_past_knobs |= name.lower().startswith(("metric:", "feature:"))
        if is_past_knobs and name.lower() not in known:
            continue
        if not name and not any(any(cells[position : position + 1]) for _, cells in rows):
            continue
        if not re.fullmatch(NAME, name):
            raise BadInput(
                f"line {header_number} must name the knobs, and column {position + 1}, "
                f"{cell!r}, is no name of letters, digits and _"
            )
        if name not in declared and name not in placeholders:
            name = known.get(name.lower(), name)
        if name in positions:
            raise BadInput(f"line {header_number} names '{name}' twice")
        positions[name] = position

    columns: dict[str, list[Value]] = {name: [] for name in positions}
    seen: dict[tuple[str, str], Value] = {}
    for number, cells in rows:
        if len(cells) < len(header) or any(cell.strip() for cell in cells[len(header) :]):
            raise BadInput(f"line {number} has {len(cells)} cells for {len(header)} columns")
        if cells == header:
            continue
        for name, position in positions.items():
            cell = cells[position]
            if (name, cell) not in seen:
                try:
                    seen[name, cell] = _value(cell, delimiter, declared.get(name))
                except BadInput as error:
                    raise BadInput(f"line {number}, column {name}: {error}") from None
            columns[name].append(seen[name, cell])
    for name, column in columns.items():
        odd = [v for v in dict.fromkeys(column) if isinstance(v, str) and _NO_VALUE.fullmatch(v)]
        if odd and name not in declared and any(map(is_number, column)):
            raise BadInput(
                f"column {name} has {odd[0]!r} among its numbers; if that is a value, list the "
                "column's values under [knobs]"
            )
    return columns


def _split(text: str) -> tuple[str, list[_Line]]:
    """The delimiter, and the lines that hold cells, from the header on."""
    if "\0" in text:
        raise BadInput("the file is not UTF-8 text; save it as CSV in UTF-8")
    # A header has none of these inside a name, while a row may have decimal commas.
    header = re.search(
        rf'^[ "]*{NAME}[ "]*([,;\t])[ "]*[A-Za-z_]', "\n".join(text.splitlines()[:9]), re.M
    )
    delimiter = header[1] if header else ","
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        lines = [(reader.line_num, cells) for cells in reader if any(c.strip() for c in cells)]
    except csv.Error as error:
        raise BadInput(f"line {reader.line_num}: {error}") from None
    if not lines:
        raise BadInput("the file is empty")
    # Lines of one cell above a header of several are a title.
    widths = [sum(bool(cell.strip()) for cell in cells) for _, cells in lines[:9]]
    title = next((at for at, width in enumerate(widths) if width > 1), 0) if header else 0
    return delimiter, lines[title:]


def _value(cell: str, delimiter: str, domain: Domain | None) -> Value:
    text, value = cell.strip(), from_cell(cell)
    if domain and (spelled := domain.spelled(text)) is not None:
        return spelled
    if _MAYBE_THOUSANDS.fullmatch(text) and (isinstance(value, str) or delimiter == ";"):
        raise BadInput(
            f"{text} is ambiguous; write numbers without thousands separators, give a decimal "
            "another number of places, or put ' before text"
        )
    if _WITH_COMMA.fullmatch(text):
        if delimiter != ";":
            raise BadInput(f"{text} is ambiguous; use a decimal point, or put ' before text")
        value = from_cell(text.replace(",", "."))
    if domain is None:
        return value
    if (own := declared_value(domain, value)) is None:
        raise BadInput(f"{text!r} is not one of the values under [knobs]")
    return own
