"""Tells warm-up from the steady state, and chooses the stretch of work that a study compares."""

import math

import numpy as np

from hpctune.learning.progress.curve import Curve
from hpctune.learning.progress.pace import Stretch
from hpctune.learning.progress.pauses import Pauses, find_pauses

_TAIL = 0.6  # of a trial's duration, which is to be steady
_SHORTEST = 2.0  # seconds of a stretch
_PRECISION = 0.025
WIDEST = 10.0  # a logarithm, so that no bound overflows


def is_steady(pauses: Pauses, slack: float) -> bool:
    """`slack` times the usual error will do."""
    blocks = pauses.rest.tail(_TAIL).blocks()
    error = math.hypot(blocks.error * blocks.cost, pauses.error) / (blocks.cost + pauses.cost)
    return not blocks.has_trend and error < _PRECISION * slack


def warm_up_end(curve: Curve, amount: float, tolerance: float) -> float:
    """The first work from which on `amount` of it costs what the curve's tail does."""
    tail = curve.tail(_TAIL).blocks()
    steady = curve.tail(_TAIL * 0.75).cost
    count = max(int(np.searchsorted(curve.seconds, curve.seconds[0] + 0.55 * curve.duration)), 1)
    starts = curve.work[:count]
    # A short part that is far off is warm-up, even if others make up for it.
    is_off = np.abs(np.log(curve.costs(starts, amount / 8) / steady)) > 0.2 + 5 * tail.deviation
    first = 0
    if is_off.any():  # there is a warm-up, so it is worth leaving all of it out
        first = min(int(np.searchsorted(starts, starts[is_off][-1] + amount / 8)), count - 1)
        tolerance /= 2
    misses = np.abs(curve.costs(starts[first:], amount) / steady - 1)
    return float(starts[first + np.argmax(misses <= max(tolerance, misses.min()))])


def choose_stretch(curve: Curve, is_settled: bool, total: float | None, longest: float) -> Stretch:
    """The earliest and shortest that stands for the whole curve, since every trial pays for it."""
    pauses = find_pauses(curve)
    rest, tail = pauses.rest, pauses.rest.tail(_TAIL)
    blocks = tail.blocks()
    seconds = min(max(tail.duration * (blocks.error / _PRECISION) ** 2, _SHORTEST), longest)
    lines = min(2 if blocks.deviation < 0.05 else 3, tail.intervals)
    amount = max(seconds / (tail.cost + pauses.cost), lines * tail.amount / tail.intervals)
    if not blocks.has_trend:
        tolerance = 1.5 * blocks.error * math.sqrt(tail.amount / amount)
        start = max(warm_up_end(rest, amount, max(tolerance, _PRECISION)), pauses.ceased_at)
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
        job_ratio=job_ratio(pauses, start, end, None if is_settled else total),
    )


def job_ratio(pauses: Pauses, start: float, end: float, total: float | None) -> tuple[float, float]:
    """Bounds on the job's cost over this stretch's. A trend may stop, or go on until `total`."""
    tail = pauses.rest.tail(_TAIL)
    blocks, own = tail.blocks(), float(pauses.rest.costs(start, end - start))
    margin = min(2 * blocks.error, WIDEST)
    costs = [own, tail.cost * math.exp(-margin), tail.cost * math.exp(margin)]
    if blocks.has_trend and total:
        middle = float(tail.work[0]) + tail.amount / 2
        change = blocks.change * (1 + 2 / blocks.t_value) * max(total / 2 - middle, 0) / tail.amount
        # As a straight line, and twice as steep, since it may bend. No cost falls below 0.
        costs.append(tail.cost * max(1 + 2 * change, 0.01))
    low, high = ((cost + pauses.cost) / (own + pauses.cost) for cost in (min(costs), max(costs)))
    return low, high
