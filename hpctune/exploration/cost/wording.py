"""How decisions about cost are told, in logs, the status and the report."""

import math

import numpy as np

from hpctune.exploration.cost.stopping import LEAST_GAIN
from hpctune.knowledge.records import Dropped, EndedEarly, Stop
from hpctune.spec.values import describe


def notes(stop: Stop | None) -> list[str]:
    """What a run of a campaign has decided against. Node types that agree share a note."""
    if not stop:
        return []
    texts = [*map(dropped_text, stop.dropped), *map(ended_early_text, stop.ended_early)]
    return list(dict.fromkeys(texts))


def dropped_text(dropped: Dropped) -> str:
    own = {name: v for name, v in dropped.small_input.items() if v != dropped.input.get(name)}
    return (
        f"the small input {describe(own)} was dropped for {describe(dropped.input)}, since "
        f"{dropped.reason}"
    )


def ended_early_text(ended: EndedEarly) -> str:
    where = f" for {describe(ended.input)}" if ended.input else ""
    text = (
        f"the search{where} stopped early, since its last {ended.stalled_for} configurations "
        f"gained under {LEAST_GAIN:.0%}"
    )
    if (saved := ended.node_seconds_saved) is None:
        return text
    took = f"They took about {roughly(ended.node_seconds / 3600)} node-hours"
    if not saved:
        return f"{text}. {took} and saved nothing, so more are unlikely to repay themselves"
    runs = math.ceil(ended.node_seconds / saved)
    return f"{text}. {took}, which that gain repays only after {runs:,} runs of the job"


def roughly(estimate: float) -> str:
    """One significant digit, or two if the first is 1."""
    digits = 2 if f"{estimate:e}".startswith("1") else 1
    return np.format_float_positional(estimate, digits, unique=False, fractional=False, trim="-")
