"""Observations, operating points and verdicts as JSON and CSV."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any

import msgspec

from hpctune.knowledge.points import Points
from hpctune.knowledge.records import Observation, Verdict
from hpctune.knowledge.selection.ranking import node_type_name
from hpctune.knowledge.short_trials import PROJECTION_COLUMNS, ShortTrials, short_trials_of
from hpctune.spec.files.cells import to_cell, write_rows
from hpctune.spec.files.table import OBSERVATION_COLUMNS, POINT_COLUMNS
from hpctune.spec.values import Value


def observation_fields(observation: Observation) -> dict[str, Any]:
    fields = msgspec.structs.asdict(observation)
    del fields["command"]  # digests, which tell a reader nothing
    del fields["transcript"]  # which `show` prints
    if recording := fields.pop("recording"):
        fields["recording"] = msgspec.json.decode(recording)
    if not fields["stretch"]:
        del fields["stretch"]
    else:
        fields |= (short_trials_of([observation]) or ShortTrials()).fields(observation.metrics)
    leading = {name: fields.pop(name) for name in ("knobs", "input", "metrics", "status", "host")}
    return leading | {"finished": fields.pop("time")} | fields


def observation_row(observation: Observation) -> dict[str, Any]:
    """For a table. As in tables of measurements elsewhere, only a success has metrics."""
    return observation_fields(observation) | ({} if observation.status == "ok" else {"metrics": {}})


def with_std_apart(point: dict[str, Any]) -> dict[str, Any]:
    """With the means as `metrics`, and their standard deviations as `std`."""
    metrics = point["metrics"].items()
    means, stds = ({name: m[part] for name, m in metrics} for part in ("mean", "std"))
    return point | {"metrics": means, "std": stds}


def point_rows(points: Points) -> Iterator[dict[str, Any]]:
    for fields in map(points.fields, range(len(points))):
        yield fields | {"node_type": node_type_name(fields["node_type"])}


def write_json(rows: Iterable[Mapping[str, Any]], output: IO[str]) -> None:
    """A list with an item on each line, written as it is produced."""
    output.write("[")
    for number, row in enumerate(rows):
        output.write(("\n" if number == 0 else ",\n") + msgspec.json.encode(row).decode())
    output.write("\n]\n")


def write_observations_csv(
    observations: Sequence[Observation], knobs: Sequence[str], output: IO[str]
) -> None:
    names = {
        "knobs": list(dict.fromkeys([*knobs, *(name for o in observations for name in o.knobs)])),
        "input": list(dict.fromkeys(name for o in observations for name in o.input)),
        "metrics": list(dict.fromkeys(name for o in observations for name in o.metrics)),
        "std": list(dict.fromkeys(name for o in observations for name in o.std)),
    }
    others = OBSERVATION_COLUMNS + PROJECTION_COLUMNS * any(o.stretch for o in observations)
    _write_csv(map(observation_row, observations), names, others, output)


def write_points_csv(points: Points, output: IO[str]) -> None:
    summary = points.summary
    names = {"knobs": summary.knobs, "input": summary.input_fields}
    names |= {"metrics": summary.metrics, "std": summary.metrics}
    others = POINT_COLUMNS + PROJECTION_COLUMNS * any(points.short.values)
    _write_csv(map(with_std_apart, point_rows(points)), names, others, output)


def write_verdicts_csv(verdicts: Iterable[Verdict], output: IO[str]) -> None:
    _write_csv(map(msgspec.structs.asdict, verdicts), {}, Verdict.__struct_fields__, output)


def _write_csv(
    rows: Iterable[Mapping[str, Any]],
    names: Mapping[str, Sequence[str]],
    others: Sequence[str],
    output: IO[str],
) -> None:
    prefixes = {"knobs": "", "input": "feature:", "metrics": "metric:", "std": "std:"}
    columns = [(group, name) for group in names for name in names[group]]
    header = [prefixes[group] + name for group, name in columns]
    write_rows([header + [f"trial:{name}" if name in header else name for name in others]], output)

    def cells(row: Mapping[str, Any]) -> list[str]:
        named = [_cell(row[group].get(name), group == "metrics") for group, name in columns]
        return named + [_cell(None if row.get(name) == "" else row.get(name)) for name in others]

    write_rows(map(cells, rows), output)


def _cell(value: Value | None, is_metric: bool = False) -> str:
    if value is None:
        return ""
    return to_cell(value).removesuffix(".0") if is_metric else to_cell(value)
