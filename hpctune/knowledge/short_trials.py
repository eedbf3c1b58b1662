"""What it means for an operating point that its trials were ended before the job's end."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from hpctune.knowledge.records import Observation
from hpctune.spec.trial.metrics import NODE_HOURS

PROJECTED = ("time", NODE_HOURS)
CONFIDENCE = 0.9
PROJECTION_COLUMNS = (
    "projected",
    "settled",
    *(f"{name}_{end}" for name in PROJECTED for end in ("low", "high")),
)


class ShortTrials(Struct, frozen=True, omit_defaults=True):
    bounds: tuple[float, float] | None = None  # of `time`, over its mean; None without a total
    is_settled: bool = True

    def intervals(self, means: Mapping[str, float]) -> dict[str, dict[str, float]]:
        """Of those metrics that are projected."""
        if not self.bounds:
            return {}
        low, high = self.bounds
        known = (name for name in PROJECTED if math.isfinite(means.get(name, math.nan)))
        return {name: {"low": low * means[name], "high": high * means[name]} for name in known}

    def fields(self, means: Mapping[str, float]) -> dict[str, Any]:
        """A value for each of `PROJECTION_COLUMNS`."""
        intervals = self.intervals(means)
        ends = {f"{name}_{end}": v for name in intervals for end, v in intervals[name].items()}
        marks = {"projected": bool(intervals), "settled": self.is_settled}
        return dict.fromkeys(PROJECTION_COLUMNS) | marks | ends


def is_short(observation: Observation) -> bool:
    stretch = observation.stretch
    return bool(stretch and (stretch.time_interval or not stretch.is_whole))


def short_trials_of(runs: Sequence[Observation]) -> ShortTrials | None:
    """Repeats do not narrow the interval: most of it is about work that none of them has seen."""
    if not (short := [(o.metrics, o.stretch) for o in runs if o.stretch and is_short(o)]):
        return None
    is_settled = all(stretch.is_settled for _, stretch in short)
    logs = np.log([(m["time"], *s.time_interval) for m, s in short if s.time_interval])
    if not len(logs):
        return ShortTrials(None, is_settled)
    between = 2 * logs[:, 0].std(ddof=1) / math.sqrt(len(logs)) if len(logs) > 1 else 0.0
    below, above = np.hypot((logs[:, 1:] - logs[:, :1]).mean(axis=0), between).tolist()
    return ShortTrials((math.exp(-below), math.exp(above)), is_settled)
