"""Measurements as CSV: knobs, then `metric:`, `feature:` and `std:` columns."""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, get_args

from hpctune.errors import BadInput, blame, unknown
from hpctune.interop.measurements.names import FIELD, KNOB, METRIC, Names
from hpctune.interop.measurements.rows import Measurements, Row, cleaned, measured_number
from hpctune.knowledge.records import Status
from hpctune.knowledge.short_trials import PROJECTION_COLUMNS
from hpctune.spec.files.cells import from_cell
from hpctune.spec.files.table import OBSERVATION_COLUMNS, POINT_COLUMNS, Table
from hpctune.spec.search_space.knobs import Domain
from hpctune.spec.values import Value, as_text, is_number

_log = logging.getLogger(__name__)
_PREFIXED = re.compile(r"(metric|feature|std|trial) *:(.*)", re.IGNORECASE | re.DOTALL)


@dataclass
class _Layout:
    """The position of each column, by its role and name."""

    knobs: dict[str, int] = field(default_factory=dict)
    fields: dict[str, int] = field(default_factory=dict)
    metrics: dict[str, int] = field(default_factory=dict)
    stds: dict[str, int] = field(default_factory=dict)
    remarks: dict[str, int] = field(default_factory=dict)  # the columns that `export` ends with


def read_csv(text: str, names: Names, domains: Mapping[str, Domain]) -> Measurements:
    table = Table(text)
    with blame(f"line {table.header_line}"):
        layout = _layout(table, names)
    table.check_widths()
    _find_early_status(table, layout, names)

    def by_row(columns: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
        if not columns:
            return [{} for _ in table.lines]
        rows = zip(*columns.values(), strict=True)
        return [dict(zip(columns, cells, strict=False)) for cells in rows]

    def values(name: str, at: int) -> list[Value]:
        domain = domains.get(name)
        column = table.column(at, name, partial(table.value, domain=domain))
        if any(isinstance(v, str) and (not domain or domain.index(v) is None) for v in set(column)):
            table.check_texts(at, name, column, "put ' before it")
        return column

    def numbers(prefix: str, name: str, at: int) -> list[float]:
        return table.column(at, f"{prefix}:{name}", partial(_number, table, prefix == "std"))

    def remarks(name: str, read: Callable[[str], Any], default: object) -> list[Any]:
        if name not in layout.remarks:
            return [default] * len(table.lines)
        return table.column(layout.remarks[name], name, lambda c: read(c) if c.strip() else default)

    found = Measurements(
        "csv", list(layout.knobs), list(layout.fields), list(layout.metrics), [], names_goal=True
    )
    found.are_points = "measured" in layout.remarks
    found.has_projections = bool(table.export_columns) and any(remarks("projected", _truth, False))
    for knobs, fields, metrics, stds, status, reason, host, is_measured, is_reliable in zip(
        by_row({name: values(name, at) for name, at in layout.knobs.items()}),
        by_row({name: values(name, at) for name, at in layout.fields.items()}),
        by_row({name: numbers("metric", name, at) for name, at in layout.metrics.items()}),
        by_row({name: numbers("std", name, at) for name, at in layout.stds.items()}),
        remarks("status", _status, None),
        remarks("reason", _text, ""),
        remarks("host", _text, ""),
        remarks("measured", _truth, True),
        remarks("reliable", _truth, True),
        strict=True,
    ):
        if is_measured and is_reliable:
            stds = {name: std for name, std in stds.items() if std}
            row = Row(knobs, fields, metrics, stds, status or "ok", reason, host)
            found.rows.append(cleaned(row, status == "ok" or found.are_points))
        else:
            found.skipped["unreliable" if is_measured else "predicted"] += 1
    return found


def _layout(table: Table, names: Names) -> _Layout:
    layout, header = _Layout(), [cell.strip() for cell in table.header]
    matches = [_PREFIXED.fullmatch(text) for text in header]
    prefixes = [match[1].lower() if match else "" for match in matches]
    texts = [match[2].strip() if match else header[at] for at, match in enumerate(matches)]
    if "metric" in prefixes:
        first_metric = prefixes.index("metric")
    elif table.export_columns:
        first_metric = table.export_columns.start  # an export of failures only
    else:
        raise BadInput("the header has no metric; name the columns of results like metric:time")
    knobs_lead = any(texts[at] and not prefixes[at] for at in range(first_metric))
    own = OBSERVATION_COLUMNS + POINT_COLUMNS + PROJECTION_COLUMNS * bool(table.export_columns)

    for at, (prefix, text) in enumerate(zip(prefixes, texts, strict=True)):
        if table.is_blank(at) or prefix == "std":
            continue
        if not text:
            raise BadInput(f"column {at + 1} has no name")
        is_known = names.known(KNOB, text) not in (None, *layout.knobs)
        may_trail = at >= first_metric and not is_known
        if prefix == "metric":
            layout.metrics[names.add(METRIC, text)] = at
        elif prefix == "feature":
            layout.fields[names.add(FIELD, text)] = at
        elif prefix or (may_trail and text.lower() in own):
            layout.remarks[text.lower()] = at
        elif may_trail and knobs_lead:
            _log.warning("left out the column %r; if it is a knob, put it before the metrics", text)
        else:
            layout.knobs[names.add(KNOB, text)] = at

    metrics = {texts[at].lower(): name for name, at in layout.metrics.items()}
    metrics |= {texts[at]: name for name, at in layout.metrics.items()}
    for at in (at for at, prefix in enumerate(prefixes) if prefix == "std"):
        if not (name := metrics.get(texts[at], metrics.get(texts[at].lower()))):
            raise BadInput(f"the column {header[at]!r} has no metric:{texts[at]} beside it")
        if layout.stds.setdefault(name, at) != at:
            raise BadInput(f"the column {header[at]!r} is there twice")
    return layout


def _find_early_status(table: Table, layout: _Layout, names: Names) -> None:
    """Taken for a knob, a status before the metrics would let a failed run win."""
    name = next((name for name in layout.knobs if name.lower() == "status"), None)
    if name and "status" not in layout.remarks and not names.known(KNOB, name):
        words = set(table.column(layout.knobs[name], name, lambda cell: cell.strip().lower()))
        if words - {""} and words <= {"", *get_args(Status)}:
            layout.remarks["status"] = layout.knobs.pop(name)


def _number(table: Table, is_deviation: bool, cell: str) -> float:
    value = table.value(cell)
    if (number := value if is_number(value) else measured_number(cell)) is None:
        raise BadInput(f"{cell.strip()!r} is not a number; leave the cell empty for a failure")
    if is_deviation and number < 0:
        raise BadInput("a standard deviation cannot be negative")
    return float(number)


def _status(cell: str) -> str:
    if (status := cell.strip().lower()) not in get_args(Status):
        raise unknown("status", cell.strip(), get_args(Status))
    return status


def _truth(cell: str) -> bool:
    if (truth := from_cell(cell)) not in (True, False):
        raise BadInput(f"{cell.strip()!r} is neither true nor false")
    return bool(truth)


def _text(cell: str) -> str:
    return as_text(from_cell(cell))
