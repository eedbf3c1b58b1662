"""What training has measured, and the samples that models learn from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpctune.learning.threads.features import (
    CodeCounts,
    Reading,
    guide_features,
    sizes_of,
    thesis_features,
)
from hpctune.spec.search_space.columns import Numbers

_TIE = 1.03  # of sizes that are this close, the smaller is better


@dataclass(frozen=True)
class Sweep:
    """Trials that differ only in their team."""

    threads: list[int]  # rising
    seconds: Numbers  # for a call: a row for each region, a column for each trial
    readings: list[list[Reading]]  # of each trial

    def seconds_with(self, teams: Sequence[int]) -> Numbers:
        """Speed is interpolated linearly between the measured team sizes."""
        return np.array([1 / np.interp(teams, self.threads, 1 / row) for row in self.seconds])


@dataclass(frozen=True)
class Case:
    """One program beside one workload, on some of a node's processors."""

    program: str
    processors: int
    workload_threads: int
    codes: list[CodeCounts]
    calls: Numbers  # of each region, in proportion
    spinning: Sweep
    adapting: Sweep  # with waiting as under `auto`

    @property
    def speed_up(self) -> float:
        alone, together = self.calls @ self.spinning.seconds_with([1, self.processors])
        return float(alone / together)

    def regions(self) -> Iterator[tuple[int, CodeCounts, float]]:
        """Those whose code was read, each with its share of the time."""
        seconds = self.calls * self.adapting.seconds.min(axis=1)
        for row, code in enumerate(self.codes):
            if code.instructions:
                yield row, code, float(seconds[row] / seconds.sum())


class ThesisSample(NamedTuple):
    program: str
    weight: float
    features: list[float]
    processors: int
    sizes: list[int]
    best: int  # threads
    next_norm: float  # of the environment, with those


class GuideSample(NamedTuple):
    weight: float
    features: list[float]
    speeds: Numbers  # of each size, over the best one's


def thesis_samples(case: Case) -> Iterator[ThesisSample]:
    sweep, processors = case.adapting, case.processors
    sizes = sizes_of(processors, case.workload_threads)
    teams = [threads for threads in sweep.threads if threads in sizes]
    readings = [reading for trial in sweep.readings for reading in trial]
    for row, code, share in case.regions():
        seconds = sweep.seconds_with(teams)[row]
        best = teams[int(np.argmax(seconds <= _TIE * seconds.min()))]
        following = sweep.readings[sweep.threads.index(best)]
        norm = float(np.mean([reading.norm for reading in following]))
        for reading in readings:
            features, weight = thesis_features(code, reading), share / len(readings)
            yield ThesisSample(case.program, weight, features, processors, sizes, best, norm)


def guide_samples(case: Case) -> Iterator[GuideSample]:
    sweep, processors = case.adapting, case.processors
    by_size = sweep.seconds_with(sizes_of(processors, case.workload_threads))
    trials = [at for at, threads in enumerate(sweep.threads) if threads <= processors]
    for row, code, share in case.regions():
        for at in trials:
            readings, seconds = sweep.readings[at], sweep.seconds[row, at]
            # A brief region matters more than its time at its best size says.
            weight = share**0.5 / len(trials) / len(readings)
            for reading in readings:
                workload = reading.workload_threads if case.workload_threads else 0
                features = guide_features(code, processors, workload, sweep.threads[at], seconds)
                yield GuideSample(weight, features, by_size[row].min() / by_size[row])
