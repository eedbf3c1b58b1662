"""Reads the rows of a table, once its layout is known."""

import math
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from hpctune.errors import BadInput, blame
from hpctune.interop.measurements.absent_knobs import explained_gaps
from hpctune.interop.measurements.names import Names
from hpctune.interop.measurements.outcomes import Outcome, outcome_of
from hpctune.interop.measurements.rows import ABSENT, Measurements, Row, cleaned, measured_number
from hpctune.interop.measurements.tables.dialects import dialect_of
from hpctune.interop.measurements.tables.layout import Layout, plain_layout
from hpctune.spec.files.cells import from_cell
from hpctune.spec.files.numbers import Ambiguous, NotANumber, read_number
from hpctune.spec.files.table import Table
from hpctune.spec.search_space.knobs import Domain
from hpctune.spec.values import Value, as_text, is_number

_Said = tuple[Outcome | None, str]  # with the reason
_LOWER_BOUND = re.compile(r">=? *\d.*")


def read_table(
    text: str, names: Names, domains: Mapping[str, Domain], form: str | None = None
) -> Measurements:
    table = Table(text)
    table.check_widths()
    with blame(f"line {table.header_line}"):
        dialect = None if form == "csv" or table.export_columns else dialect_of(table, form)
        layout = dialect.layout(table, names) if dialect else plain_layout(table, names)

    def by_row(columns: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
        if not columns:
            return [{} for _ in table.lines]
        rows = zip(*columns.values(), strict=True)
        return [dict(zip(columns, cells, strict=False)) for cells in rows]

    def values(name: str, at: int) -> list[Value]:
        column = table.column(at, name, partial(table.value, domain=domains.get(name)))
        return _from_pandas(column) if dialect else column

    positions = {**layout.knobs, **layout.fields}
    given = {name: values(name, at) for name, at in positions.items()}
    may_be_empty = set(given) if dialect else _may_be_empty(given, layout, names)
    _check_texts(table, positions, given, may_be_empty, domains)

    def numbers(prefix: str, name: str, at: int) -> list[float]:
        read = partial(_number, table, prefix == "std", layout.factors.get(name, 1.0))
        return table.column(at, f"{prefix}:{name}", read)

    def remarks(name: str, read: Callable[[str], Any], default: object) -> list[Any]:
        if name not in layout.remarks:
            return [default] * len(table.lines)
        return table.column(layout.remarks[name], name, lambda c: read(c) if c.strip() else default)

    found = Measurements(layout.format, [*layout.knobs], [*layout.fields], [*layout.metrics], [])
    found.names_goal, found.is_maximized = layout.names_goal, layout.is_maximized
    found.are_points, found.is_own = "measured" in layout.remarks, bool(table.export_columns)
    found.has_projections = found.is_own and any(remarks("projected", _truth, False))
    for knobs, fields, metrics, stds, (status, said), reason, host, is_measured, is_reliable in zip(
        by_row({name: given[name] for name in layout.knobs}),
        by_row({name: given[name] for name in layout.fields}),
        by_row({name: numbers("metric", name, at) for name, at in layout.metrics.items()}),
        by_row({name: numbers("std", name, at) for name, at in layout.stds.items()}),
        _statuses(table, layout),
        remarks("reason", _text, ""),
        remarks("host", _text, ""),
        remarks("measured", _truth, True),
        remarks("reliable", _truth, True),
        strict=True,
    ):
        if status == "unfinished":
            found.skipped[status] += 1
        elif is_measured and is_reliable:
            stds = {name: std for name, std in stds.items() if std}
            row = Row(knobs, fields, metrics, stds, status or "ok", reason or said, host)
            found.rows.append(cleaned(row, (status == "ok" and not dialect) or found.are_points))
        else:
            found.skipped["unreliable" if is_measured else "predicted"] += 1
    return found


def _may_be_empty(given: Mapping[str, list[Value]], layout: Layout, names: Names) -> set[str]:
    """The conditional knobs. A single gap is likelier a slip, whatever seems to explain it."""
    explained = explained_gaps(given, layout.knobs)
    return {*names.conditional, *(name for name in explained if given[name].count(ABSENT) > 1)}


def _check_texts(
    table: Table,
    positions: Mapping[str, int],
    given: Mapping[str, list[Value]],
    may_be_empty: set[str],
    domains: Mapping[str, Domain],
) -> None:
    for name, column in given.items():
        domain, allowed = domains.get(name), {ABSENT} if name in may_be_empty else set()
        texts = (value for value in set(column) - allowed if isinstance(value, str))
        if any(not domain or domain.index(text) is None for text in texts):
            table.check_texts(positions[name], name, column, "put ' before it", allowed)


def _statuses(table: Table, layout: Layout) -> list[_Said]:
    """Of each row. Any column that tells of a failure decides, a metric's too."""
    results = [(at, name, _failure_in) for name, at in layout.metrics.items()]
    said: list[_Said] = [(None, "")] * len(table.lines)
    for at, name, read in (*layout.statuses, *results):
        column = table.column(at, name, partial(_with_reason, name, read))
        if any(outcome for outcome, _ in set(column)):
            pairs = zip(said, column, strict=True)
            said = [new if new[0] and old[0] in (None, "ok") else old for old, new in pairs]
    return said


def _with_reason(name: str, read: Callable[[str], Outcome | None], cell: str) -> _Said:
    outcome = read(cell)
    is_plain = outcome in (None, "ok", cell.strip().lower())
    word = ascii(cell.strip()[:80])[1:-1]
    return outcome, "" if is_plain else f"the file's {name} is {word}"


def _failure_in(cell: str) -> Outcome | None:
    """Of a metric's cell that has a word, or a bound such as >3600, in the place of its number."""
    if not (text := cell.strip()) or text[0].isdigit():
        return None
    outcome = "timeout" if _LOWER_BOUND.fullmatch(text) else outcome_of(text)
    return None if outcome == "ok" else outcome


def _from_pandas(column: list[Value]) -> list[Value]:
    """A knob that does not apply has no value, and pandas then writes its 16 as 16.0."""
    column = [ABSENT if value in ("nan", "NaN") else value for value in column]
    present = [value for value in column if value != ABSENT]
    if len(present) < len(column) and all(isinstance(v, float) and v.is_integer() for v in present):
        return [int(value) if isinstance(value, float) else value for value in column]
    return column


def _number(table: Table, is_deviation: bool, factor: float, cell: str) -> float:
    if _failure_in(cell):
        return math.nan
    try:
        value = table.value(cell)
    except BadInput:  # it takes no thousands separators, since a knob's value may be a list
        if len(re.findall(r"\d\D(?=\d)", cell)) < 2:  # one mark alone may be the decimal one
            raise
        value = cell
    if (number := value if is_number(value) else measured_number(cell)) is None:
        try:
            number = read_number(cell)
        except Ambiguous as error:
            raise BadInput(f"{error}; use a decimal point") from None
        except NotANumber as error:
            raise BadInput(f"{error}; leave the cell empty for a failure") from None
        factor = 1.0 if re.search("[:a-z]", cell) else factor  # a duration gives seconds
    if is_deviation and number < 0:
        raise BadInput("a standard deviation cannot be negative")
    return float(number) * factor


def _truth(cell: str) -> bool:
    if (truth := from_cell(cell)) not in (True, False):
        raise BadInput(f"{cell.strip()!r} is neither true nor false")
    return bool(truth)


def _text(cell: str) -> str:
    return as_text(from_cell(cell))
