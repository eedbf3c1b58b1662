"""The part of the HDF5 file that jobs read: `/campaign` and `/points`."""

from pathlib import Path

import h5py
import numpy as np

from hpctune.errors import BadInput
from hpctune.knowledge.points import Coded, Points, Run
from hpctune.knowledge.records import Summary
from hpctune.knowledge.short_trials import ShortTrials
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
from hpctune.spec.trial.resources import NodeResources
from hpctune.spec.values import Input, Value

_LATER_FLAGS = ("superseded", "exact_only", "rough")  # not in format 1
_RARE_FLAGS = ("stale", "implausible")  # absent if no point has them


def write_points(file: h5py.File, points: Points) -> None:
    write_json(file, "campaign", points.summary)
    group = file.create_group("points")
    write_json(group, "pruned", points.pruned)
    for name, column in points.knobs.items():
        write_coded(group, f"knobs/{name}", column)
    for name in points.mean:
        write_array(group, f"metrics/{name}/mean", points.mean[name])
        write_array(group, f"metrics/{name}/std", points.std[name])
    for name in ("input", "node_type", "build"):
        write_coded(group, name, getattr(points, name))
    for name in ("resources", "reruns", "short"):
        if any(getattr(points, name).values):
            write_coded(group, name, getattr(points, name))
    for name in ("runs", "failures"):
        write_array(group, name, getattr(points, name).astype(np.uint32))
    raised = [name for name in _RARE_FLAGS if getattr(points, name).any()]
    for name in ("reliable", "confirmed", "measured", *_LATER_FLAGS, *raised):
        write_array(group, name, getattr(points, name).astype(np.uint8))


def read_points(path: Path) -> Points:
    if (points := read_points_if_any(path)) is None:
        raise BadInput(f"{path} holds thread data, but no campaign")
    return points


@rereading
def read_points_if_any(path: Path) -> Points | None:
    with open_published(path) as file:
        if "campaign" not in file and "points" not in file and "records" in file:
            return None
        summary: Summary = read_json(file, "campaign", Summary)
        group = file["points"]
        rows, is_first_format = len(group["runs"]), file.attrs["format_version"] == 1
        flags = {
            name: np.zeros(rows, bool) if is_first_format else read_array(group, name, rows, bool)
            for name in _LATER_FLAGS
        }
        for name in _RARE_FLAGS:
            flags[name] = (
                read_array(group, name, rows, bool) if name in group else np.zeros(rows, bool)
            )
        return Points(
            summary=summary,
            knobs={k: read_coded(group, f"knobs/{k}", rows, Value) for k in summary.knobs},
            input=read_coded(group, "input", rows, Input),
            node_type=read_coded(group, "node_type", rows, str),
            build=read_coded(group, "build", rows, str),
            resources=read_coded(group, "resources", rows, NodeResources | None)
            if "resources" in group
            else Coded([None], np.zeros(rows, np.int64)),
            reruns=read_coded(group, "reruns", rows, tuple[Run, ...])
            if "reruns" in group
            else Coded([()], np.zeros(rows, np.int64)),
            short=read_coded(group, "short", rows, ShortTrials | None)
            if "short" in group
            else Coded([None], np.zeros(rows, np.int64)),
            mean={m: read_array(group, f"metrics/{m}/mean", rows, float) for m in summary.metrics},
            std={m: read_array(group, f"metrics/{m}/std", rows, float) for m in summary.metrics},
            runs=read_array(group, "runs", rows, np.int64),
            failures=read_array(group, "failures", rows, np.int64),
            reliable=read_array(group, "reliable", rows, bool),
            confirmed=read_array(group, "confirmed", rows, bool),
            measured=read_array(group, "measured", rows, bool),
            pruned=0 if is_first_format else read_json(group, "pruned", int),
            **flags,
        )
