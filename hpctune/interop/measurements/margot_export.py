"""Operating points as a list that mARGOt reads."""

import json
import logging
import math
from collections.abc import Collection
from typing import IO, Any

import numpy as np

from hpctune.errors import BadInput, unknown
from hpctune.interop.measurements.export import write_json
from hpctune.interop.measurements.names import identifier
from hpctune.knowledge.points import Points
from hpctune.spec.search_space.columns import Mask
from hpctune.spec.values import as_text, is_number

_log = logging.getLogger(__name__)


def write_margot(
    points: Points, stated: Collection[str], block: str | None, node: str | None, output: IO[str]
) -> None:
    """`stated` names the metrics that were imported as [mean, std], be that std 0."""
    rows = _complete(points, _usable(points, node))
    # mARGOt declares once for each metric whether it is a distribution.
    spread = {n for n, std in points.std.items() if n in stated or (std[rows] > 0).any()}
    inputs = points.input.values
    if texts := {name for given in inputs for name, v in given.items() if not is_number(v)}:
        _log.warning("mARGOt takes only numbers as features, unlike %s", ", ".join(sorted(texts)))

    def entry(row: int) -> dict[str, Any]:
        # It would take a list for a mean and a deviation.
        knobs = points.configuration(row).items()
        return ({"features": points.input[row]} if points.summary.input_fields else {}) | {
            "knobs": {name: as_text(v) if isinstance(v, tuple) else v for name, v in knobs},
            "metrics": {
                name: [m["mean"], m["std"]] if name in spread else _plain(m["mean"])
                for name, m in points.metrics(row).items()
                if math.isfinite(m["mean"])
            },
        }

    output.write(f"{{{json.dumps(block or _block_name(points.summary.name))}: ")
    write_json(map(entry, np.flatnonzero(rows).tolist()), output)
    output.write("}\n")


def _usable(points: Points, node_type: str | None) -> Mask:
    """mARGOt knows neither node types nor points that are a last resort."""
    rows = ~points.superseded
    if node_type is not None:
        if node_type not in points.node_type.values:
            raise unknown("node type", node_type, points.node_type.values)
        rows &= points.node_type.equals(node_type)
    elif len(kinds := [kind for kind in points.node_type.values if kind]) > 1:
        _log.warning("this mixes node types; choose one with --node-type: %s", ", ".join(kinds))
    unreliable = rows & ~points.reliable & ~points.is_baseline
    if unreliable.any():
        _log.warning("left out %d point(s) that also failed", unreliable.sum())
    if any(short and short.bounds for short in points.short.values):
        _log.warning("the times are projected from short trials, which this format cannot say")
    usable: Mask = rows & ~unreliable
    return usable


def _complete(points: Points, rows: Mask) -> Mask:
    """mARGOt needs the same metrics in every point, while imports may have only some."""
    for name, mean in points.mean.items():
        has = rows & np.isfinite(mean)
        if has.any() and (lacking := rows.sum() - has.sum()):
            _log.warning("left out %d point(s) that have no %s", lacking, name)
            rows = has
    return rows


def _block_name(campaign: str) -> str:
    """mARGOt makes a C++ name of it."""
    try:
        return campaign if campaign.isidentifier() else identifier(campaign)
    except BadInput:
        return "block"


def _plain(number: float) -> float:
    """A whole number has no decimals, since mARGOt may have declared its metric an int."""
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
