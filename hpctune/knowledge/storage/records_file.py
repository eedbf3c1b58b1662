"""The part of the HDF5 file that holds every merged record, from which a journal can be rebuilt."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import msgspec
import numpy as np

from hpctune.knowledge.points import Coded
from hpctune.knowledge.records import Observation, Record, Settled, Steps
from hpctune.knowledge.storage.arrays import (
    open_published,
    read_array,
    read_coded,
    read_json,
    rereading,
    write_array,
    write_coded,
    write_json,
)
from hpctune.knowledge.storage.versions import check_format

_FIELDS = [field for field in msgspec.structs.fields(Observation) if field.name != "metrics"]
# Older files lack these columns. Any other missing column is damage.
_MAY_BE_ABSENT = (
    "nodes",
    "std",
    "recording",
    "origin",
    "successes_before",
    "resources",
    "command",
    "output_words",
    "stretch",
    "overhead",
    "is_small",
    "at_least",
    "size",
    "transcript",
    "copy_of",
)


def write_records(file: h5py.File, records: Sequence[Record], merged: Mapping[str, int]) -> None:
    write_json(file, "merged", merged)
    write_json(file, "records", [r for r in records if not isinstance(r, Observation | Steps)])
    if steps := [record for record in records if isinstance(record, Steps)]:
        write_array(
            file, "steps", np.frombuffer(msgspec.json.Encoder().encode_lines(steps), np.uint8)
        )
    for settled in [record for record in records if isinstance(record, Settled)][-1:]:
        write_json(file, "settled", settled)
    observations = [record for record in records if isinstance(record, Observation)]
    group = file.create_group("observations")
    for field in _FIELDS:
        cells = [getattr(observation, field.name) for observation in observations]
        if field.type is float:
            write_array(group, field.name, np.array(cells, dtype=float))
        else:
            write_coded(group, field.name, Coded.of(cells))
    metrics = group.create_group("metrics", track_order=True)
    for name in dict.fromkeys(name for observation in observations for name in observation.metrics):
        write_array(metrics, name, np.array([o.metrics.get(name, np.nan) for o in observations]))


@rereading
def read_merged(path: Path) -> dict[str, int]:
    with open_published(path) as file:
        merged: dict[str, int] = read_json(file, "merged", dict[str, int])
        return merged


def read_settled(path: Path) -> tuple[Settled | None, float]:
    """The settled input groups, and an estimate of the seconds that publishing takes."""
    check_format(path)  # a run in a settled group writes without reading the journal
    return _read_settled(path)


@rereading
def _read_settled(path: Path) -> tuple[Settled | None, float]:
    with open_published(path) as file:
        seconds = 2e-4 * len(file["observations/time"]) + 2e-8 * len(file.get("steps", ()))
        return read_json(file, "settled", Settled) if "settled" in file else None, seconds


@rereading
def read_records(path: Path, with_steps: bool = True) -> tuple[list[Record], dict[str, int]]:
    with open_published(path) as file:
        group = file["observations"]
        rows = len(group["time"])
        columns: dict[str, list[Any]] = {"metrics": [{} for _ in range(rows)]}
        for name in group["metrics"]:
            numbers = read_array(group, f"metrics/{name}", rows, float)
            for row in np.flatnonzero(~np.isnan(numbers)).tolist():
                columns["metrics"][row][name] = numbers.item(row)
        for field in _FIELDS:
            if field.type is float:
                columns[field.name] = read_array(group, field.name, rows, float).tolist()
            elif field.name in group or field.name not in _MAY_BE_ABSENT:
                columns[field.name] = read_coded(group, field.name, rows, field.type).cells()
        records: list[Record] = read_json(file, "records", list[Record])
        if with_steps and "steps" in file:
            records += msgspec.json.Decoder(Steps).decode_lines(file["steps"][()].data)
        records += (
            Observation(**dict(zip(columns, cells, strict=True)))
            for cells in zip(*columns.values(), strict=True)
        )
        return records, read_json(file, "merged", dict[str, int])
