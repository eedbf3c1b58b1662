"""Which column of a table holds what: knobs, then `metric:`, `feature:` and `std:` columns."""

import logging
import re
import shlex
from dataclasses import dataclass, field

from hpctune.errors import BadInput, unknown
from hpctune.interop.measurements.names import FIELD, KNOB, METRIC, Names, choice_of, split_unit
from hpctune.interop.measurements.outcomes import is_time
from hpctune.interop.measurements.tables.statuses import StatusColumn, names_status, status_column
from hpctune.knowledge.short_trials import PROJECTION_COLUMNS
from hpctune.spec.files.numbers import SECONDS_IN
from hpctune.spec.files.table import OBSERVATION_COLUMNS, POINT_COLUMNS, Table

_log = logging.getLogger(__name__)
_PREFIXED = re.compile(r"(metric|feature|std|trial) *:(.*)", re.IGNORECASE | re.DOTALL)


@dataclass
class Layout:
    """The position of each column, by its role and name."""

    format: str = "csv"
    knobs: dict[str, int] = field(default_factory=dict)
    fields: dict[str, int] = field(default_factory=dict)
    metrics: dict[str, int] = field(default_factory=dict)
    stds: dict[str, int] = field(default_factory=dict)
    remarks: dict[str, int] = field(default_factory=dict)  # the columns that `export` ends with
    statuses: list[StatusColumn] = field(default_factory=list)
    factors: dict[str, float] = field(default_factory=dict)  # that turn a metric into seconds
    names_goal: bool = True
    is_maximized: bool = False


def plain_layout(table: Table, names: Names) -> Layout:
    layout, header = Layout(), [cell.strip() for cell in table.header]
    matches = [_PREFIXED.fullmatch(text) for text in header]
    texts = [match[2].strip() if match else header[at] for at, match in enumerate(matches)]
    prefixes = [
        match[1].lower() if match else _chosen_prefix(header[at], names)
        for at, match in enumerate(matches)
    ]
    check_choices(texts, names)
    if "metric" not in prefixes and not table.export_columns:  # which may hold only failures
        prefixes[_column_of_times(table, texts)] = "metric"
    first_metric = prefixes.index("metric") if "metric" in prefixes else table.export_columns.start
    leading = (at for at in range(first_metric) if texts[at] and not prefixes[at])
    knobs_lead = any(not names_status(texts[at]) for at in leading)
    own = OBSERVATION_COLUMNS + POINT_COLUMNS + PROJECTION_COLUMNS * bool(table.export_columns)

    for at, (prefix, text) in enumerate(zip(prefixes, texts, strict=True)):
        if table.is_blank(at) or prefix == "std":
            continue
        if not text and (at or not is_row_index(table)):
            raise BadInput(f"column {at + 1} has no name")
        is_known = names.known(KNOB, text) not in (None, *layout.knobs)
        may_trail = at >= first_metric and not is_known
        may_be_status = prefix == "trial" or not (prefix or is_known)
        if not text:
            continue
        if prefix == "metric":
            add_metric(layout, names, text, at, may_have_unit=not matches[at])
        elif prefix == "feature":
            layout.fields[names.add(FIELD, text)] = at
        elif may_be_status and (status := status_column(table, at, text, may_trail and knobs_lead)):
            layout.statuses.append(status)
        elif prefix == "trial" or (not prefix and may_trail and text.lower() in own):
            layout.remarks[text.lower()] = at
        elif names.roles.knobs and not prefix:
            continue
        elif may_trail and knobs_lead and not prefix:
            _log.warning("left out the column %r; --knob, --metric or --feature takes it", text)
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


def check_choices(texts: list[str], names: Names) -> None:
    for choice in (*names.roles.metrics, *names.roles.knobs, *names.roles.features):
        if not any(choice_of(text, [choice]) for text in texts):
            raise unknown("column", choice, filter(None, texts))


def add_metric(layout: Layout, names: Names, text: str, at: int, may_have_unit: bool) -> None:
    """`time[ms]` becomes `time`, in seconds."""
    bare, unit = split_unit(text)
    choice = choice_of(text, names.roles.metrics)
    is_renamed_time = choice and is_time(names.roles.metrics[choice])
    has_unit = may_have_unit and unit in SECONDS_IN and (is_time(bare) or is_renamed_time)
    name = names.add(METRIC, text, called=bare if has_unit else text)
    layout.metrics[name] = at
    if has_unit and SECONDS_IN[unit] != 1:
        layout.factors[name] = SECONDS_IN[unit]
        _log.info("converted %s from %s to seconds", name, unit)


def is_row_index(table: Table) -> bool:
    """Whether the first column is the one without a name in which pandas numbers the rows."""
    cells = table.column(0, "", str.strip)
    return all(cell.isdigit() for cell in cells) and len(set(cells)) == len(cells)


def _chosen_prefix(text: str, names: Names) -> str:
    roles = names.roles
    choices = (("metric", roles.metrics), ("feature", roles.features), ("knob", roles.knobs))
    return next((prefix for prefix, chosen in choices if choice_of(text, chosen)), "")


def _column_of_times(table: Table, texts: list[str]) -> int:
    """JUBE's table does not tell its parameters from its results."""
    times = [at for at, text in enumerate(texts) if is_time(text)]
    if table.is_ruled and len(times) == 1:
        _log.info("the metric is the column %r; --metric chooses others", texts[times[0]])
        return times[0]
    example = texts[times[0]] if times else next(filter(None, reversed(texts)))
    raise BadInput(
        f"the header has no metric; give --metric {shlex.quote(example[:40])} for each column of "
        "results, or name such columns like metric:time"
    )
