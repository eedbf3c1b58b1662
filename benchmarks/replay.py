"""Runs a search against recorded measurements."""

import heapq
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from hpctune.learning.designs.space_filling import Row
from hpctune.learning.search.interface import Search
from hpctune.spec.search_space.columns import Numbers

from spaces import Measured


def replay(
    search: Search, measured: Measured, trials: int, in_flight: int = 1, enough: float = 1.0
) -> Numbers:
    """The best found over the optimum, after each trial. A trial lasts as long as its metric.

    Once that is down to `enough`, the search stops.
    """
    running: list[tuple[float, Row]] = []
    found: list[float] = []
    now, failing_takes = 0.0, float(np.nanmedian(measured.values))
    while len(found) < trials and not (found and found[-1] <= enough * measured.optimum):
        while len(running) < min(in_flight, trials - len(found)) and (row := search.propose()):
            value = measured.value_of[row]
            heapq.heappush(running, (now + (failing_takes if math.isnan(value) else value), row))
        now, row = heapq.heappop(running)
        found.append(value := measured.value_of[row])
        search.observe(row, None if math.isnan(value) else {"time": value})
    found += found[-1:] * (trials - len(found))
    return np.fmin.accumulate(found) / measured.optimum


def kept(path: Path | None, compute: Callable[[], Numbers]) -> Numbers:
    """A peer's runs are slow, and depend on nothing but their seeds."""
    if path and path.exists():
        return np.loadtxt(path)
    result = compute()
    if path:
        np.savetxt(path, result)
    return result
