"""Counts node-hours, and keeps a campaign within `max_node_hours`."""

import math
from collections.abc import Callable

_MAX_RESERVE_SHARE = 0.3
_OVERRUN_SHARE, _OVERRUN_SECONDS = 0.1, 60.0


class NodeHours:
    """Nodes cost for as long as the campaign holds them, busy or not."""

    def __init__(
        self, limit_hours: float | None, spent: float, nodes: int, clock: Callable[[], float]
    ) -> None:
        self._limit = math.inf if limit_hours is None else limit_hours * 3600
        self._booked, self._nodes, self._clock = spent, nodes, clock
        self._booked_at = clock()

    def book(self) -> float:
        """The node-seconds since the last call, for the record that is about to be written."""
        then, self._booked_at = self._booked_at, self._clock()
        self._booked += (amount := (self._booked_at - then) * self._nodes)
        return amount

    def after(self, seconds: float) -> float:
        """The node-hours that the campaign will have spent, this much later."""
        return (self._booked + (self._clock() - self._booked_at + seconds) * self._nodes) / 3600

    @property
    def seconds_left(self) -> float:
        return (self._limit - self._booked) / self._nodes - (self._clock() - self._booked_at)

    def affords(self, seconds: float, reserve: float = 0.0) -> bool:
        reserve = min(reserve, _MAX_RESERVE_SHARE * self._limit / self._nodes)
        return self._limit == math.inf or seconds + reserve < self.seconds_left

    @property
    def is_overrun(self) -> bool:
        """Trials that have started may finish a little late, but one that hangs may not."""
        return -self.seconds_left > _OVERRUN_SHARE * self._limit / self._nodes + _OVERRUN_SECONDS
