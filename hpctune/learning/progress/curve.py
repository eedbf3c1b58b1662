"""Seconds against work, and what can be read from that curve."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpctune.spec.search_space.columns import Numbers

_BLOCKS = 8
_MAX_SAMPLES = 1024


class Arrivals:
    """Progress lines, in bounded memory.

    Of those that arrive together only the last is kept: the others have waited in a buffer.
    """

    def __init__(self) -> None:
        self.seconds: list[float] = []
        self.work: list[float] = []
        self._resolution, self._closes = 0.02, -math.inf

    def add(self, seconds: float, work: float) -> None:
        if seconds < self._closes:
            self.seconds[-1], self.work[-1] = seconds, work
            return
        if len(self.work) > _MAX_SAMPLES:
            self.seconds, self.work = self.seconds[::2], self.work[::2]
            self._resolution = (seconds - self.seconds[0]) / len(self.work)
        self.seconds.append(seconds)
        self.work.append(work)
        self._closes = seconds + self._resolution


@dataclass(frozen=True)
class Blocks:
    """Consecutive parts of a curve, of about equal duration. Ratios are to their mean cost."""

    cost: float
    count: int
    deviation: float  # of one block's cost
    change: float  # of the fitted line, from the first block's start to the last one's end
    t_value: float  # of that change

    @property
    def error(self) -> float:
        return self.deviation / math.sqrt(self.count)

    @property
    def lasting_error(self) -> float:
        """For intervals. A machine's slow spell outlasts a block, so only about three count."""
        return self.deviation / math.sqrt(min(self.count, 3))

    @property
    def has_trend(self) -> bool:
        change = abs(self.change)
        return (change > 0.015 and self.t_value > 4) or (change > 0.08 and self.t_value > 2)


@dataclass(frozen=True)
class Curve:
    """Both rise strictly. A cost is in seconds per unit of work."""

    seconds: Numbers
    work: Numbers

    @property
    def intervals(self) -> int:
        return len(self.work) - 1

    @property
    def duration(self) -> float:
        return float(self.seconds[-1] - self.seconds[0])

    @property
    def amount(self) -> float:
        return float(self.work[-1] - self.work[0])

    @property
    def cost(self) -> float:
        return self.duration / self.amount

    def seconds_at(self, work: float) -> float:
        return float(np.interp(work, self.work, self.seconds))

    def costs(self, starts: Any, amount: float) -> Any:
        """Over this much work from each start, or over what is left of it."""
        ends = np.minimum(starts + amount, self.work[-1])
        began, ended = (np.interp(each, self.work, self.seconds) for each in (starts, ends))
        return (ended - began) / (ends - starts)

    def between(self, start: float, end: float = math.inf) -> "Curve":
        """With the intervals that these lie in, and at least one."""
        first = int(np.searchsorted(self.work, start, "right")) - 1
        first = min(max(first, 0), self.intervals - 1)
        last = max(int(np.searchsorted(self.work, end)), first + 1)
        return Curve(self.seconds[first : last + 1], self.work[first : last + 1])

    def tail(self, share: float) -> "Curve":
        """The last part of its duration."""
        since = self.seconds[-1] - share * self.duration
        return self.between(float(np.interp(since, self.seconds, self.work)))

    def blocks(self) -> Blocks:
        wanted = np.linspace(self.seconds[0], self.seconds[-1], _BLOCKS + 1)
        edges = np.unique(np.interp(wanted, self.seconds, np.arange(len(self.work))).round())
        seconds, work = self.seconds[edges.astype(int)], self.work[edges.astype(int)]
        ratios = np.diff(seconds) / np.diff(work) / self.cost
        deviation = float(ratios.std(ddof=1)) if len(ratios) > 1 else 0.0
        if len(ratios) < 3:
            return Blocks(self.cost, len(ratios), deviation, 0.0, 0.0)
        places = (work[1:] + work[:-1]) / 2 / self.amount
        places, ratios = places - places.mean(), ratios - ratios.mean()
        change = float(places @ ratios / (places @ places))
        residuals = ratios - change * places
        error = math.sqrt(residuals @ residuals / (len(ratios) - 2) / (places @ places))
        return Blocks(self.cost, len(ratios), deviation, change, abs(change) / (error or 1e-12))
