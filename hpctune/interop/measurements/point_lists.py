"""mARGOt's lists of operating points, and our own JSON exports, which have the same outline."""

from collections.abc import Collection
from typing import Any

from msgspec import Struct

from hpctune.errors import BadInput, unknown
from hpctune.interop.measurements.documents import as_number, as_value, check_same_names, shaped
from hpctune.interop.measurements.names import FIELD, KNOB, METRIC, Names
from hpctune.interop.measurements.rows import ABSENT, Measurements, Row, cleaned
from hpctune.knowledge.records import Status
from hpctune.spec.values import Value, from_text


class _Entry(Struct):
    knobs: dict[str, Any]
    metrics: dict[str, Any]
    features: dict[str, Any] = {}
    # The rest is only in our exports.
    input: dict[str, Any] = {}
    std: dict[str, float] = {}
    status: Status | None = None
    reason: str = ""
    host: str = ""
    measured: bool = True
    reliable: bool = True
    projected: bool = False


def chosen_block(blocks: Collection[str], wanted: str | None) -> str:
    if wanted is None and len(blocks) != 1:
        choice = f"choose one with --block: {', '.join(blocks)}"
        raise BadInput(f"the file has {len(blocks)} blocks" + (f"; {choice}" if blocks else ""))
    if wanted is not None and wanted not in blocks:
        raise unknown("block", wanted, blocks)
    return next(iter(blocks)) if wanted is None else wanted


def read_margot(document: object, names: Names, block: str | None) -> Measurements:
    blocks = shaped(document, dict[str, Any])
    block = chosen_block([name for name in blocks if isinstance(blocks[name], list)], block)
    found = _read("margot", blocks[block], block, names)
    found.name, found.distance = str(as_value(block, "the block's name")), "euclidean"
    return found


def read_export(document: object, names: Names) -> Measurements:
    return _read("json", document, "", names)


def _read(form: str, content: object, block: str, names: Names) -> Measurements:
    entries = shaped(content, list[_Entry], block)
    if not entries:
        return Measurements(form, [], [], [], [])
    first, inputs = entries[0], "features" if form == "margot" else "input"
    # Our exports leave out a knob where it does not apply.
    absent = {text: ABSENT for entry in entries if form == "json" for text in entry.knobs}
    knobs = {text: names.add(KNOB, text) for text in absent or first.knobs}
    fields = {text: names.add(FIELD, text) for text in first.features or first.input}
    measured = dict.fromkeys(text for entry in entries for text in entry.metrics)
    metrics = {text: names.add(METRIC, text) for text in measured}
    # Boost's property trees quote every number. A quoted metric tells that one wrote the file.
    means = (m[0] if isinstance(m, list) and m else m for m in first.metrics.values())
    is_quoted = all(isinstance(mean, str) for mean in means) and bool(first.metrics)

    def values(given: dict[str, Any], wanted: dict[str, str], where: str) -> dict[str, Value]:
        check_same_names(given, wanted, where)
        plain = {name: as_value(given[text], f"{where}.{text}") for text, name in wanted.items()}
        return {
            n: from_text(v) if is_quoted and isinstance(v, str) else v for n, v in plain.items()
        }

    found = Measurements(form, [*knobs.values()], [*fields.values()], [*metrics.values()], [])
    found.are_points, found.is_own = first.status is None, form == "json"
    for number, entry in enumerate(entries):
        found.has_projections |= entry.projected
        if not (entry.measured and entry.reliable):
            found.skipped["unreliable" if entry.measured else "predicted"] += 1
            continue
        where = f"{block}[{number}]"
        row = Row(
            values(absent | entry.knobs, knobs, f"{where}.knobs"),
            values(entry.features or entry.input, fields, f"{where}.{inputs}"),
            {},
            {metrics[text]: std for text, std in entry.std.items() if text in metrics},
            entry.status or "ok",
            str(as_value(entry.reason, f"{where}.reason")),
            str(as_value(entry.host, f"{where}.host")),
        )
        if form == "margot":
            check_same_names(entry.metrics, metrics, f"{where}.metrics")
        for text, metric in entry.metrics.items():
            mean, std = _moments(metric, f"{where}.metrics.{text}")
            row.metrics[metrics[text]] = mean
            if std is not None:
                row.std[metrics[text]] = std
        found.rows.append(cleaned(row, is_said_ok=form == "json"))
    return found


def _moments(metric: object, field: str) -> tuple[float, float | None]:
    match metric:
        case [mean, std] | {"mean": mean, "std": std}:
            if (deviation := as_number(std, field)) < 0:
                raise BadInput(f"{field}: a standard deviation cannot be negative")
            return as_number(mean, field), deviation
        case list() | dict():
            raise BadInput(f"{field}: a metric is a number, or [mean, standard deviation]")
    return as_number(metric, field), None
