"""Tells a lasting change of the machine from noise and from a passing slowdown."""

import numpy as np

from hpctune.knowledge.points import Histories, summarise
from hpctune.knowledge.records import Observation, Summary
from hpctune.knowledge.short_trials import PROJECTED
from hpctune.spec.schema import LearnTable
from hpctune.spec.values import key_of

_AGREEING = 0.85  # of the recent runs
_DEVIATIONS = 2


def find_drift(
    summary: Summary, histories: Histories, settings: LearnTable
) -> tuple[float, dict[str, float]] | None:
    """Since when a metric of the goal has been off, and by which factor each one is."""
    trials = [[o for o in history if o.phase != "exploit"] for history in histories.values()]
    points = summarise(summary, trials)
    rows = {key_of(points.configuration(row)): row for row in range(len(points))}
    explored_until = max((o.time for history in trials for o in history), default=0)
    later = (
        o for h in histories.values() for o in h if o.time > explored_until and o.status == "ok"
    )
    recent = _recent([o for o in later if key_of(o.knobs) in rows], settings)
    if not recent:
        return None
    own, factors, since = [rows[key_of(o.knobs)] for o in recent], {}, []
    # Jobs run whole, so of what short trials measure only the rate can be expected of them.
    has_short = any(points.short.values)
    for metric in (name for name in summary.metrics if name == "rate" or not has_short):
        observed = np.array([o.metrics.get(metric, np.nan) for o in recent])
        mean, std = points.mean[metric][own], points.std[metric][own]
        with np.errstate(all="ignore"):
            logs = np.log(observed / mean)
        is_off = (abs(logs) > np.log1p(settings.drift)) & (abs(observed - mean) > _DEVIATIONS * std)
        for is_beyond in (is_off & np.isfinite(logs) & (sign * logs > 0) for sign in (1, -1)):
            if is_beyond.mean() >= _AGREEING:
                factors[metric] = float(np.exp(np.median(logs[is_beyond])))
                if has_short or metric in summary.goal.names():
                    since.append(recent[is_beyond.argmax()].time)
    if has_short and "rate" in factors:
        factors |= {name: 1 / factors["rate"] for name in PROJECTED if name in summary.metrics}
    return (min(since), factors) if since else None


def _recent(observations: list[Observation], settings: LearnTable) -> list[Observation]:
    """None if they are too few. Steps must also span some time, since they react by themselves."""
    observations.sort(key=lambda o: o.time)
    first = len(observations) - settings.drift_runs
    if first >= 0 and observations[-1].origin == "step":
        start = observations[-1].time - settings.drift_seconds
        first = min(first, sum(o.time <= start for o in observations) - 1)
    return observations[first:] if first >= 0 else []
