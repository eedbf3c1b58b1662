"""Chooses among the measured sizes. No model is safe enough to advise one that has not run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from hpctune.errors import BadInput
from hpctune.sizing.needs import Need
from hpctune.sizing.request import JobRequest
from hpctune.sizing.runs import Runs
from hpctune.sizing.scaling import Scaling, ScalingRow
from hpctune.sizing.wording import duration, nodes_text
from hpctune.spec.values import Input

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Option:
    runs: Runs
    row: ScalingRow | None  # None if no run has succeeded
    fields: Input  # the job's own
    time: Need
    memory: Need
    largest_process: float  # bytes
    request: JobRequest

    @property
    def nodes(self) -> int:
        return self.runs.size.nodes


def choose(
    options: Sequence[Option],
    scaling: Scaling,
    floor: float,
    deadline: float | None,
    is_own_size: bool,
) -> tuple[Option, str, list[str]]:
    """With the reason and any warnings. `options` are in the order of their nodes."""
    valid = [option for option in options if not option.request.refusal] or options
    if deadline and scaling.rows:
        chosen, why, warnings = _by_deadline(valid, scaling, deadline)
    elif len(options) == 1:
        chosen, warnings = options[0], []
        why = "the size of this input" if is_own_size else "the only size that was measured"
        why = why if scaling.rows else "as the last run had; none has finished"
    else:
        chosen, why, warnings = _by_efficiency(valid, scaling, floor)
    if len(valid) < len(options):
        ideal = _by_deadline(options, scaling, deadline) if deadline else None
        better, _, misses = ideal or _by_efficiency(options, scaling, floor)
        if better.request.refusal:
            why = why.replace("measured size", "measured size within the partition's limits")
            would = "would come closer" if misses else "would serve"
            warnings.append(f"{nodes_text(better.nodes)} {would}, but {better.request.refusal}")
    return chosen, f"{nodes_text(chosen.nodes)}: {why}", warnings


def _by_efficiency(
    options: Sequence[Option], scaling: Scaling, floor: float
) -> tuple[Option, str, list[str]]:
    efficiency = {row.nodes: row.efficiency + _ROUNDING for row in scaling.measured}
    meeting = [option for option in options if efficiency[option.nodes] >= floor]
    if not meeting:
        chosen = max(options, key=lambda option: efficiency[option.nodes])
        return (
            chosen,
            "the most efficient measured size",
            [f"it misses {_percent(floor)} efficiency"],
        )
    why = f"the largest measured size with at least {_percent(floor)} efficiency"
    if meeting[-1].nodes == max(efficiency):
        why += "; a larger size may have that too"
    return meeting[-1], why, []


def _by_deadline(
    options: Sequence[Option], scaling: Scaling, deadline: float
) -> tuple[Option, str, list[str]]:
    seconds = {option.nodes: option.time.amount or math.inf for option in options}
    if min(seconds.values()) == math.inf:
        cause = "the job's total work is unknown" if scaling.is_per_unit else ""
        raise BadInput(
            "a deadline cannot be judged, since " + (cause or "no input near this one has run")
        )
    meeting = [option for option in options if seconds[option.nodes] <= deadline]
    if meeting and scaling.is_weak:
        return meeting[-1], f"the largest measured size that ends within {duration(deadline)}", []
    if meeting:
        costs = {row.nodes: row.node_hours for row in scaling.measured}
        chosen = min(meeting, key=lambda option: costs[option.nodes])
        return chosen, f"the cheapest measured size that ends within {duration(deadline)}", []
    chosen = min(options, key=lambda option: seconds[option.nodes])
    text = f"no measured size is sure to end within {duration(deadline)}"
    hopeful = [row for row in scaling.rows if not row.measured and row.time.mean <= deadline]
    if hopeful and chosen.fields == scaling.input:
        text += f"; {nodes_text(hopeful[0].nodes)} may, by the prediction, so measure that first"
    return chosen, "the fastest measured size", [text]


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
