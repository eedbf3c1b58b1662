"""The table of time, speed-up, efficiency and cost by the number of nodes."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from hpctune.learning.sizing.noise import run_interval
from hpctune.learning.sizing.scaling_law import LEAST_SIZES, predict_times
from hpctune.sizing.runs import Best, Runs
from hpctune.spec.values import Configuration, Input, is_number, key_of

_DOUBLINGS = 2  # beyond the largest measured size, that are predicted unasked
_WEAK_TOLERANCE = 1.25  # by which the work of a node may differ between sizes


@dataclass(frozen=True)
class Interval:
    """Nine runs in ten lie between `low` and `high`."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class ScalingRow:
    nodes: int
    time: Interval
    speedup: float  # over the smallest measured size. With weak scaling, of the work per second
    efficiency: float
    node_hours: float
    measured: bool  # else predicted from the measured sizes
    projected: bool = False  # measured in short trials
    runs: int = 0
    knobs: Configuration = field(default_factory=dict)
    input: Input = field(default_factory=dict)

    def fields(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Scaling:
    rows: tuple[ScalingRow, ...]  # by their nodes
    input: Input  # what the rows' inputs have in common
    is_weak: bool = False  # the work grows with the nodes
    is_per_unit: bool = False  # the job's length is unknown, so times are for a unit of progress

    @property
    def measured(self) -> list[ScalingRow]:
        return [row for row in self.rows if row.measured]


def scaling_of(best: Sequence[Best], wanted: Collection[int], is_weak: bool) -> Scaling:
    """`wanted` sizes are predicted, if enough others were measured."""
    if not best:
        return Scaling((), {}, is_weak)
    is_per_unit = any(map(has_no_length, best))
    times = {each.runs.size.nodes: _measured_time(each, is_per_unit) for each in best}
    first = best[0].runs.size.nodes

    def row(nodes: int, time: Interval, **more: Any) -> ScalingRow:
        speedup = times[first].mean / time.mean * (nodes / first if is_weak else 1)
        efficiency = speedup * first / nodes
        return ScalingRow(nodes, time, speedup, efficiency, nodes * time.mean / 3600, **more)

    rows = [
        row(
            each.runs.size.nodes,
            times[each.runs.size.nodes],
            measured=True,
            projected=bool(each.points.intervals(each.choice.row)),
            runs=int(each.points.runs[each.choice.row]),
            knobs=each.points.summary.applying(each.runs.knobs, each.runs.input),
            input=each.runs.input,
        )
        for each in best
    ]
    if len(times) >= LEAST_SIZES:
        further = {max(times) * 2**count for count in range(1, _DOUBLINGS + 1)}
        predicted = _predicted(times, sorted({*wanted, *further} - times.keys()), is_weak)
        rows += (row(nodes, time, measured=False) for nodes, time in predicted.items())
    shared = {
        name: value
        for name, value in best[0].runs.input.items()
        if all(each.runs.input[name] == value for each in best)
    }
    return Scaling(tuple(sorted(rows, key=lambda r: r.nodes)), shared, is_weak, is_per_unit)


def has_no_length(best: Best) -> bool:
    """Its trials were ended early, and nothing tells how much work the job has."""
    short = best.points.short[best.choice.row]
    return bool(short and not short.bounds)


def growing_fields(every: Iterable[Runs], in_step: bool = True) -> list[str]:
    """The input's numbers, if each size has an input of its own and they grow with the nodes.

    `in_step` also asks that their product is the nodes' times a constant, or is its square or cube
    root, as the side of a grid is.
    """
    pairs = {(runs.size.nodes, key_of(runs.input)): runs.input for runs in every if runs.has_worked}
    nodes, inputs = [count for count, _ in pairs], list(pairs.values())
    if not 1 < len(pairs) == len(set(nodes)) == len({key for _, key in pairs}):
        return []
    varying = [name for name in inputs[0] if len({fields[name] for fields in inputs}) > 1]
    names = [n for n in varying if all(is_number(v := each[n]) and v > 0 for each in inputs)]
    work = np.log(np.array([[each[n] for n in names] for each in inputs], dtype=float)).sum(axis=1)
    spreads = (np.ptp(power * work - np.log(nodes)) for power in (1, 2, 3))
    is_in_step = bool(names) and min(spreads) <= math.log(_WEAK_TOLERANCE)
    return varying if is_in_step or not in_step else []


def _measured_time(best: Best, is_per_unit: bool) -> Interval:
    points, row = best.points, best.choice.row
    mean, spread = best.mean("time"), float(points.std["time"][row]) / best.mean("time")
    if is_per_unit:
        good = (o for o in best.runs.compared if o.status == "ok")
        each = np.array([1 / o.stretch.rate for o in good if o.stretch and o.stretch.rate > 0])
        mean, spread = float(each.mean()), float(each.std(ddof=len(each) > 1) / each.mean())
    elif projected := points.intervals(row).get("time"):
        return Interval(mean, projected["low"], projected["high"])
    factor = run_interval(spread, int(points.runs[row]))
    return Interval(mean, mean / factor, mean * factor)


def _predicted(times: dict[int, Interval], wanted: list[int], is_weak: bool) -> dict[int, Interval]:
    """Weak scaling is the strong scaling of one node's share of the work."""
    nodes, others = np.array(list(times), dtype=float), np.array(wanted, dtype=float)
    seconds = np.array([time.mean for time in times.values()]) / nodes**is_weak
    columns = np.array(predict_times(nodes, seconds, others)) * others**is_weak
    return {
        count: Interval(*cells) for count, cells in zip(wanted, columns.T.tolist(), strict=True)
    }
