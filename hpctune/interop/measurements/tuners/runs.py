"""Turns the runs in a tuner's JSON, under that tuner's names, into measurements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hpctune.interop.measurements.documents import as_number, as_value
from hpctune.interop.measurements.names import FIELD, KNOB, METRIC, Names
from hpctune.interop.measurements.outcomes import Outcome
from hpctune.interop.measurements.rows import ABSENT, Measurements, Row, cleaned
from hpctune.spec.values import Value


@dataclass
class Run:
    where: str  # in the file
    knobs: Mapping[str, Any]
    metrics: Mapping[str, Any]
    fields: Mapping[str, Any] = field(default_factory=dict)
    std: Mapping[str, float] = field(default_factory=dict)
    outcome: Outcome = "ok"
    reason: str = ""


def measurements_of(form: str, runs: Sequence[Run], names: Names) -> Measurements:
    def named(role: str, part: str) -> dict[str, str]:
        texts = dict.fromkeys(text for run in runs for text in getattr(run, part))
        return {text: names.add(role, text) for text in texts}

    def values(given: Mapping[str, Any], wanted: dict[str, str], where: str) -> dict[str, Value]:
        return {
            name: ABSENT if given.get(text) is None else as_value(given[text], f"{where}.{text}")
            for text, name in wanted.items()
        }

    knobs, fields, metrics = named(KNOB, "knobs"), named(FIELD, "fields"), named(METRIC, "metrics")
    found = Measurements(form, [*knobs.values()], [*fields.values()], [*metrics.values()], [])
    for run in runs:
        if run.outcome == "unfinished":
            found.skipped[run.outcome] += 1
            continue
        results = run.metrics.items() if run.outcome == "ok" else ()
        row = Row(
            values(run.knobs, knobs, run.where),
            values(run.fields, fields, run.where),
            {metrics[text]: as_number(value, f"{run.where}.{text}") for text, value in results},
            {metrics[text]: std for text, std in run.std.items() if text in metrics},
            run.outcome,
            run.reason,
        )
        found.rows.append(cleaned(row))
    return found
