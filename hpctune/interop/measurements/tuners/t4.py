"""T4 results, as Kernel Tuner and KTT write them."""

import logging
import math
from typing import Any

from msgspec import Struct, field

from hpctune.errors import BadInput, blame, unknown
from hpctune.interop.measurements.documents import as_number, as_value, check_same_names, shaped
from hpctune.interop.measurements.names import KNOB, METRIC, Names
from hpctune.interop.measurements.rows import Measurements, Row, cleaned, deviation
from hpctune.knowledge.records import Status
from hpctune.spec.values import from_text

_log = logging.getLogger(__name__)
_STATUSES: dict[str, Status] = {
    "correct": "ok",
    "compile": "failed",
    "runtime": "failed",
    "constraints": "failed",
    "correctness": "invalid",
    "timeout": "timeout",
}
_PER_SECOND = {
    **dict.fromkeys(("", "s", "sec", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "millisecond", "milliseconds", "miliseconds"), 1e3),
    **dict.fromkeys(("us", "µs", "microsecond", "microseconds"), 1e6),
    **dict.fromkeys(("ns", "nanosecond", "nanoseconds"), 1e9),
}


class _Measurement(Struct, gc=False):
    name: str
    value: Any
    unit: str | None = None


class _Times(Struct, gc=False):
    runtimes: list[Any] | None = None


class _Result(Struct, gc=False):
    configuration: dict[str, Any]
    invalidity: str = "correct"
    correctness: bool | float = 1
    times: _Times = field(default_factory=_Times)
    measurements: list[_Measurement] = []
    objectives: list[str] = []


class _Metadata(Struct):
    timeunit: str = ""
    autotuner: str = ""


class _T4File(Struct):
    results: list[_Result]
    metadata: _Metadata = field(default_factory=_Metadata)


def read_t4(document: object, names: Names) -> Measurements:
    file = shaped(document, _T4File)
    results = file.results
    knobs = {text: names.add(KNOB, text) for text in (results[0].configuration if results else ())}
    objectives = dict.fromkeys(text for result in results for text in result.objectives)
    measured = dict.fromkeys(m.name for result in results for m in result.measurements)
    ordered = [text for text in objectives | measured if text in measured]
    metrics = {text: names.add(METRIC, text) for text in ordered}

    rows = []
    for number, result in enumerate(results):
        where = f"results[{number}]"
        check_same_names(result.configuration, knobs, f"{where}.configuration")
        row = Row({}, {}, {}, {}, *_status(result, where))
        for text, name in knobs.items():
            value = as_value(result.configuration[text], f"{where}.configuration.{text}")
            # KTT writes every value in quotes.
            is_quoted = file.metadata.autotuner == "KTT"
            row.knobs[name] = from_text(value) if is_quoted and isinstance(value, str) else value
        if row.status == "ok":
            _measure(row, result, metrics, file.metadata.timeunit, where)
        rows.append(cleaned(row))

    has_time = any("time" in row.metrics for row in rows)
    units = {m.unit or "" for result in results for m in result.measurements if m.name == "time"}
    units.add(file.metadata.timeunit)
    if has_time and (others := [u for u in sorted(units) if _PER_SECOND.get(u.lower(), 1) != 1]):
        _log.info("converted time from %s to seconds", ", ".join(others))
    found = list(metrics.values())
    if has_time and not found:
        found = [names.add(METRIC, "time")]
    return Measurements("t4", list(knobs.values()), [], found, rows)


def _status(result: _Result, where: str) -> tuple[Status, str]:
    if (status := _STATUSES.get(result.invalidity.lower())) is None:
        raise BadInput(f"{where}: {unknown('invalidity', result.invalidity, _STATUSES)}")
    if status != "ok":
        return status, f"the file's invalidity is {result.invalidity}"
    return ("ok", "") if result.correctness else ("invalid", "the file's correctness is 0")


def _measure(row: Row, result: _Result, metrics: dict[str, str], unit: str, where: str) -> None:
    runtimes = [
        runtime if type(runtime) is float else as_number(runtime, f"{where}.times.runtimes")
        for runtime in result.times.runtimes or ()
    ]
    time_unit = unit
    for number, measurement in enumerate(result.measurements):
        name, value = metrics[measurement.name], measurement.value
        # Kernel Tuner puts the kind of a failure in the place of its number.
        if isinstance(value, str) and value.endswith("Config"):
            row.status, row.reason = "failed", f"the file says {value!a}"
            return
        place = f"{where}.measurements[{number}].value"
        samples = [as_number(v, place) for v in (value if isinstance(value, list) else [value])]
        _record(row, name, samples)
        if name == "time":
            time_unit = measurement.unit or unit
    if runtimes and not metrics:
        _record(row, "time", runtimes)
    if "time" not in row.metrics:
        return
    with blame(where):
        per_second = _per_second(time_unit)
        row.metrics["time"] /= per_second
        if "time" in row.std:
            row.std["time"] /= per_second
        elif len(runtimes) > 1:
            row.std["time"] = deviation(runtimes) / _per_second(unit or time_unit)


def _record(row: Row, name: str, samples: list[float]) -> None:
    row.metrics[name] = sum(samples) / len(samples) if samples else math.nan
    if len(samples) > 1:
        row.std[name] = deviation(samples)


def _per_second(unit: str) -> float:
    if unit.lower() not in _PER_SECOND:
        raise unknown("unit of time", unit, ("seconds", "milliseconds", "microseconds"))
    return _PER_SECOND[unit.lower()]
