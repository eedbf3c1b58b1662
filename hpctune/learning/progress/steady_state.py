"""Tells warm-up from the steady state, and chooses the stretch of work that a study compares."""

import math

import numpy as np

from hpctune.learning.progress.curve import Curve
from hpctune.learning.progress.pace import Stretch
from hpctune.learning.progress.pauses import Pauses, find_pauses

_TAIL = 0.6  # of a trial's duration, which is to be steady
_LATEST = 0.45  # of it, which no warm-up reaches into
_WORTH_A_STRETCH = 0.05  # the bias for which every trial would wait as long again as it measures
_SHORTEST = 2.0  # seconds of a stretch
_PRECISION = 0.025
WIDEST = 10.0  # a logarithm, so that no bound overflows


def is_steady(pauses: Pauses, slack: float) -> bool:
    """`slack` times the usual error will do."""
    blocks = pauses.rest.tail(_TAIL).blocks()
    error = math.hypot(blocks.error * blocks.cost, pauses.error) / (blocks.cost + pauses.cost)
    return not blocks.has_trend and error < _PRECISION * slack


def warm_up_end(curve: Curve, amount: float) -> float:
    """The first work from which on `amount` of it costs hardly more than the curve's tail."""
    noise, steady = curve.tail(_TAIL).blocks().deviation, curve.tail(_LATEST).cost
    count = int(np.searchsorted(curve.seconds, curve.seconds[-1] - _LATEST * curve.duration))
    starts = curve.work[: max(count, 1)]
    # A short part that is far off is warm-up, even if others make up for it.
    is_off = np.abs(np.log(curve.costs(starts, amount / 8) / steady)) > 0.2 + 5 * noise
    if is_off.any():
        starts = starts[starts >= min(starts[is_off][-1] + amount / 8, starts[-1])]
    misses = np.maximum(curve.costs(starts, amount) / steady - 1 - 2 * noise, 0)
    return float(starts[np.argmin(misses + _WORTH_A_STRETCH * starts / amount)])


def choose_stretch(curve: Curve, is_settled: bool, total: float | None, longest: float) -> Stretch:
    """The earliest and shortest that stands for the whole curve, since every trial pays for it."""
    pauses = find_pauses(curve)
    rest, tail = pauses.rest, pauses.rest.tail(_TAIL)
    blocks = tail.blocks()
    seconds = min(max(tail.duration * (blocks.error / _PRECISION) ** 2, _SHORTEST), longest)
    lines = min(2 if blocks.deviation < 0.05 else 3, tail.intervals)
    amount = max(seconds / (tail.cost + pauses.cost), lines * tail.amount / tail.intervals)
    if not blocks.has_trend:
        start = max(warm_up_end(rest, amount), pauses.ceased_at if is_settled else 0)
    else:  # none stands for the rest, so only keep clear of the very start
        start = float(
            rest.work[
                min(int(np.searchsorted(rest.seconds, rest.seconds[0] + 0.5)), rest.intervals)
            ]
        )
        amount = max(
            float(np.interp(rest.seconds_at(start) + longest, rest.seconds, rest.work)) - start,
            lines * rest.amount / rest.intervals,
        )
    start = min(start, float(rest.work[-2]))
    pauses = find_pauses(curve, start)
    end = float(rest.between(start, max(start + amount * (1 - 1e-9), pauses.first)).work[-1])
    # Sparse lines take as long as they take, so the clock says nothing about them.
    watched = curve.seconds_at(max(start, pauses.first)) - float(curve.seconds[0])
    is_by_clock = watched > 0.2 and rest.duration / rest.intervals < _SHORTEST
    return Stretch(
        start=start,
        end=end,
        seconds=watched + 0.5 if is_by_clock else 0.0,
        is_settled=is_settled,
        job_factor=_job_factor(pauses, start, end),
        job_ratio=job_ratio(pauses, start, end, None if is_settled else total),
    )


def _job_factor(pauses: Pauses, start: float, end: float) -> float:
    """The latest cost over the stretch's, as far as noise does not explain the difference."""
    latest, own = pauses.rest.tail(_LATEST), float(pauses.rest.costs(start, end - start))
    blocks, excess = latest.blocks(), (latest.cost - own) / (own + pauses.cost)
    noise = _PRECISION**2 + blocks.error**2 * (1 + latest.amount / (end - start))
    return 1 + excess - noise / excess if excess**2 > noise else 1.0


def job_ratio(pauses: Pauses, start: float, end: float, total: float | None) -> tuple[float, float]:
    """Bounds on the job's cost over this stretch's. A trend may stop, or go on until `total`."""
    tail = pauses.rest.tail(_TAIL)
    blocks, own = tail.blocks(), float(pauses.rest.costs(start, end - start))
    margin = min(2 * blocks.lasting_error, WIDEST)
    costs = [
        own,
        pauses.rest.tail(_LATEST).cost,
        tail.cost * math.exp(-margin),
        tail.cost * math.exp(margin),
    ]
    if blocks.has_trend and total:
        middle = float(tail.work[0]) + tail.amount / 2
        change = blocks.change * (1 + 2 / blocks.t_value) * max(total / 2 - middle, 0) / tail.amount
        # As a straight line, and twice as steep, since it may bend. A falling cost levels off.
        costs.append(tail.cost * (1 + 2 * abs(change)) ** math.copysign(1, change))
    low, high = ((cost + pauses.cost) / (own + pauses.cost) for cost in (min(costs), max(costs)))
    return low, high
