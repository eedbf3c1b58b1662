"""Takes pauses out of a curve, and works out what those that recur add to each unit of work.

A rate that simply included them would depend on whether the trial ended before or after one.
"""

import math
from dataclasses import dataclass

import numpy as np

from hpctune.learning.progress.curve import Curve
from hpctune.spec.search_space.columns import Indices, Numbers

_SHORTEST, _WORTH_WAITING = 0.03, 0.1  # seconds; shorter ones stay in the curve
_QUIET_SECONDS = 2.0
_USUAL = 0.3  # a quantile; not the median, since every other interval may hold a pause
_KINDS = 3  # of pauses, by their length: such as checkpoints, and output


@dataclass
class Pauses:
    rest: Curve  # without them
    cost: float = 0.0  # of those that recur, in seconds per unit of work
    error: float = 0.0  # of that
    first: float = 0.0  # the work by which each kind that recurs has been seen
    ceased_at: float = 0.0  # the work after which a series of them did not go on
    is_undecided: bool = False  # one may yet recur

    @property
    def duration(self) -> float:
        """Of the curve, without the pauses that do not recur."""
        return self.rest.duration + self.cost * self.rest.amount


def without_late_lines(curve: Curve) -> Curve:
    """A line was held up on its way if the next follows far too soon."""
    is_late = np.append(np.diff(curve.seconds) < _usual_seconds(curve) / 2, False)
    return Curve(curve.seconds[~is_late], curve.work[~is_late])


def find_pauses(curve: Curve, start: float = 0.0) -> Pauses:
    """Those after this much work."""
    if curve.intervals < 4:
        return Pauses(curve)
    usual = _usual_seconds(curve)
    excess = np.diff(curve.seconds) - usual
    is_slow = excess > np.maximum(0.2 * usual, 12 * np.quantile(np.abs(excess), _USUAL))
    begins, ends = np.flatnonzero(np.diff(is_slow, prepend=False, append=False)).reshape(-1, 2).T
    lost = np.append(0, np.cumsum(excess))
    lengths = lost[ends] - lost[begins]
    # Otherwise it is the edge of a slower phase, or at the very start, and so warm-up.
    costs = np.concatenate([[np.inf], np.diff(curve.seconds) / np.diff(curve.work), [0]])
    own = (curve.seconds[ends] - curve.seconds[begins]) / (curve.work[ends] - curve.work[begins])
    is_left = (own > 1.15 * np.maximum(costs[begins], costs[ends + 1])) & (curve.work[ends] > start)
    found = Pauses(curve)
    for _ in range(_KINDS):
        if (longest := lengths[is_left].max(initial=0)) < _SHORTEST:
            break
        kind = is_left & (lengths > longest / 2)
        is_left &= ~kind
        if kind.sum() == 1 and longest < _WORTH_WAITING:
            continue
        taken = np.zeros(len(curve.work))
        for begin, end in zip(begins[kind], ends[kind], strict=True):
            taken[begin + 1 : end + 1] = excess[begin:end]
        found.rest = Curve(found.rest.seconds - np.cumsum(taken), curve.work)
        _account(found, ends[kind], lengths[kind], max(start, float(curve.work[0])))
    return found


def _account(found: Pauses, ends: Indices, lengths: Numbers, start: float) -> None:
    """For pauses of one kind."""
    rest, count = found.rest, len(ends)
    places, watched = rest.work[ends], float(rest.work[-1]) - start
    gaps = np.diff(places)
    quiet = max(places[0] - start, rest.work[-1] - places[-1], *gaps)
    before, after = (
        rest.seconds[ends[-1]] - rest.seconds[0],
        rest.seconds[-1] - rest.seconds[ends[-1]],
    )
    if count > 1 and quiet < 1.5 * gaps.mean():  # regular, so count whole cycles
        cost = float(lengths.mean() / gaps.mean())
        # A pause may lie anywhere between two lines.
        unplaced = 0.4 * (places - rest.work[ends - 1]).mean() / math.sqrt(count - 1)
        spread = math.hypot(gaps.std(), unplaced) / gaps.mean()
        error = cost * math.hypot(lengths.std() / lengths.mean(), spread)
    elif after > max(1.3 * before, _QUIET_SECONDS):
        if count > 2 and lengths.sum() > _WORTH_WAITING * count:
            found.ceased_at = max(found.ceased_at, float(places[-1]))
        return
    else:
        found.is_undecided |= count < 3 and bool(lengths.max() >= _WORTH_WAITING)
        cost = error = float(lengths.sum()) / watched if count > 1 else 0.0
    found.cost += cost
    found.error = math.hypot(found.error, error / math.sqrt(count))
    if cost > 0.02 * rest.cost:
        found.first = max(found.first, float(places[0]))


def _usual_seconds(curve: Curve) -> Numbers:
    """For each interval, by the cost of those around it."""
    amounts = np.diff(curve.work)
    costs, count = np.diff(curve.seconds) / amounts, curve.intervals
    width = min(max(count // 8 * 2 + 1, 7), count)
    starts = np.arange(0, count - width + 1, max(width // 16, 1))
    levels = np.quantile(costs[starts[:, None] + np.arange(width)], _USUAL, axis=1)
    usual: Numbers = np.interp(np.arange(count), starts + width // 2, levels) * amounts
    return usual
