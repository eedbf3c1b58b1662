"""The tables that tuners write, told by their headers."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from hpctune.errors import BadInput
from hpctune.interop.measurements.names import FIELD, KNOB, METRIC, Names, choice_of
from hpctune.interop.measurements.outcomes import Outcome
from hpctune.interop.measurements.rows import measured_number
from hpctune.interop.measurements.tables.layout import Layout, add_metric, check_choices
from hpctune.interop.measurements.tables.statuses import StatusColumn, read_word
from hpctune.spec.files.numbers import printed_number
from hpctune.spec.files.table import Table

_log = logging.getLogger(__name__)
# What Ray Tune adds to the results that a trial reports.
_RAY_COLUMNS = (
    "timestamp|done|training_iteration|trial_id|date|time_this_iter_s|time_total_s|pid|hostname"
    r"|node_ip|\w+_since_restore|checkpoint_dir_name|logdir|experiment_(?:id|tag)|warmup_time"
    "|timesteps_total|episodes_total|should_checkpoint"
)


@dataclass(frozen=True)
class Dialect:
    """Regexes for whole headers. The group of a knob's or a metric's is its name."""

    name: str
    marks: tuple[str, ...]  # each matches some column
    knob: str
    metric: str
    status: str = ""
    names_goal: bool = False
    is_maximized: bool = False
    finish: Callable[[Table, Layout, Names], None] = lambda *_: None

    def fits(self, table: Table) -> bool:
        if _positions(table, _OWN_METRIC) and _OWN_METRIC not in self.marks:
            return False
        return all(_positions(table, mark) for mark in self.marks)

    def layout(self, table: Table, names: Names) -> Layout:
        layout = Layout(self.name, names_goal=self.names_goal, is_maximized=self.is_maximized)
        header, roles = [cell.strip() for cell in table.header], names.roles
        knobs = _positions(table, self.knob)
        metrics = {
            at: name
            for at, name in _positions(table, self.metric).items()
            if at not in knobs and (self.name != "ray" or _has_numbers(table, at))
        }
        check_choices([*header, *knobs.values(), *metrics.values()], names)
        for at, text in enumerate(header):
            spellings = (text, knobs.get(at) or metrics.get(at) or text)
            if any(choice_of(each, roles.features) for each in spellings):
                layout.fields[names.add(FIELD, spellings[1])] = at
            elif choice_of(text, roles.metrics) and text != spellings[1]:
                layout.metrics[names.add(METRIC, text, called=spellings[1])] = at
            elif at in metrics or choice_of(text, roles.metrics):
                add_metric(layout, names, spellings[1], at, may_have_unit=False)
            elif any(choice_of(each, roles.knobs) for each in spellings) or (
                at in knobs and not roles.knobs
            ):
                layout.knobs[names.add(KNOB, spellings[1])] = at
        layout.statuses = [
            StatusColumn(at, header[at], read_word) for at in _positions(table, self.status)
        ]
        self.finish(table, layout, names)
        return layout


def _positions(table: Table, regex: str) -> dict[int, str]:
    """Of the columns that match, each with its name."""
    matches = (re.fullmatch(regex, cell.strip(), re.IGNORECASE) for cell in table.header)
    return {at: m[m.lastindex or 0] for at, m in enumerate(matches) if m and m[0]}


def _has_numbers(table: Table, at: int) -> bool:
    cells = set(table.column(at, "", str.strip)) - {""}
    return bool(cells) and all(
        measured_number(cell.replace(",", ".")) is not None for cell in cells
    )


def _optuna(table: Table, layout: Layout, _: Names) -> None:
    def read(cell: str) -> Outcome | None:
        excesses = (printed_number(part) or 0 for part in cell.strip("[]() ").split(","))
        return "invalid" if any(excess > 0 for excess in excesses) else None

    for at in _positions(table, r"system_attrs_constraints.*|constraints_.+"):
        layout.statuses.append(StatusColumn(at, table.header[at].strip(), read))


def _ray(table: Table, layout: Layout, _: Names) -> None:
    """The table does not say that a trial crashed or was stopped; it then has fewer iterations."""
    for at in _positions(table, "training_iteration"):
        most = max(table.column(at, "", lambda cell: printed_number(cell) or 0), default=0)

        def read(cell: str, most: float = most) -> Outcome | None:
            return "pruned" if 0 < (printed_number(cell) or 0) < most else None

        layout.statuses.append(StatusColumn(at, "training_iteration", read))


def _hyperfine(table: Table, layout: Layout, names: Names) -> None:
    if not layout.knobs:
        layout.knobs[names.add(KNOB, "command")] = min(_positions(table, "command"))
    mean = min(_positions(table, "mean"))
    name = next((name for name, at in layout.metrics.items() if at == mean), None)
    name = name or names.add(METRIC, "time")
    layout.metrics = {name: mean} | layout.metrics
    layout.stds[name] = min(_positions(table, "stddev"))
    _log.warning(
        "hyperfine's CSV does not say which runs failed; if you gave it --ignore-failure, import "
        "its --export-json instead"
    )


_OLD_KNOB = r"(?!(?:objective|elapsed_sec|id|duration)$).+"
_OWN_METRIC = "metric *: *(.+)"
_OPTUNA = Dialect(
    "optuna",
    ("params_.+", "values?(_.+)?"),
    knob="params_(.+)",
    metric=rf"value|values_\d+|values?_(.+)|{_OWN_METRIC}",
    status="state",
    finish=_optuna,
)
DIALECTS = (
    _OPTUNA,
    replace(_OPTUNA, marks=("params_.+", "number", "state", _OWN_METRIC), names_goal=True),
    Dialect(
        "deephyper",
        ("p:.+", r"objective(_\d+)?"),
        knob="p:(.+)",
        metric=r"objective(?:_\d+)?",
        status="job_status",
        names_goal=True,
        is_maximized=True,
    ),
    Dialect(  # before version 0.4
        "deephyper",
        ("id", "objective", "elapsed_sec", "duration"),
        knob=_OLD_KNOB,
        metric="objective",
        names_goal=True,
        is_maximized=True,
    ),
    Dialect("ytopt", ("objective", "elapsed_sec"), _OLD_KNOB, "objective", names_goal=True),
    Dialect(
        "ray",
        ("config/.+", "trial_id|training_iteration"),
        knob="config/(.+)",
        metric=f"(?!(?:{_RAY_COLUMNS})$)(.+)",
        finish=_ray,
    ),
    Dialect(
        "hyperfine",
        ("command", "mean", "stddev", "median"),
        knob="parameter_(.+)",
        metric="",
        names_goal=True,
        finish=_hyperfine,
    ),
)


def dialect_of(table: Table, form: str | None) -> Dialect | None:
    fitting = (each for each in DIALECTS if form in (None, each.name) and each.fits(table))
    if not (dialect := next(fitting, None)) and form:
        raise BadInput(f"the header is not one that {form} writes")
    return dialect
