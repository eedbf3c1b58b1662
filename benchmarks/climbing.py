"""Replays the rule of `hpctune scale` on published strong-scaling series.

FOLDER holds scaling.csv, which docs/benchmarks.md describes.
"""

import argparse
import csv
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpctune.scaling.climbing import Result, next_step
from hpctune.sizing import EFFICIENCY

from harness import report

Times = Mapping[int, float]
NOISES, SEEDS = (0.01, 0.03), 20


class Replay(NamedTuple):
    found: int
    truth: int
    is_inside: bool  # the series goes on beyond its largest efficient size
    node_seconds: float
    swept: float  # the node-seconds of one run of every size


def read_series(folder: Path) -> list[Times]:
    series = defaultdict[str, dict[int, float]](dict)
    with (folder / "scaling.csv").open() as file:
        for row in csv.DictReader(file):
            series[row["series"]][int(row["nodes"])] = float(row["time"])
    return list(series.values())


def largest_efficient(times: Times) -> int:
    first = min(times)
    return max(n for n in times if first * times[first] >= EFFICIENCY * n * times[n])


def replay(times: Times, noise: float, random: np.random.Generator) -> Replay:
    runs, results = defaultdict[int, list[float]](list), dict[int, Result]()
    while nodes := next_step(sorted(times), results, EFFICIENCY).nodes:
        runs[nodes].append(times[nodes] * random.lognormal(0, noise))
        results[nodes] = Result(statistics.fmean(runs[nodes]), len(runs[nodes]))
    truth = largest_efficient(times)
    return Replay(
        found=largest_efficient({n: statistics.fmean(own) for n, own in runs.items()}),
        truth=truth,
        is_inside=truth < max(times),
        node_seconds=sum(n * sum(own) for n, own in runs.items()),
        swept=sum(n * seconds for n, seconds in times.items()),
    )


def summarise(name: str, replays: Sequence[Replay], has_targets: bool) -> None:
    inside = [each for each in replays if each.is_inside]
    for which, own in (("all series", replays), ("limit inside", inside)):
        right = sum(each.found == each.truth for each in own)
        above = sum(each.found > each.truth for each in own)
        figure = f"{right / len(own):.1%} ({right} of {len(own)}; {above} too large)"
        report(f"{name}: right, {which}", figure, "95%" * has_targets, right >= 0.95 * len(own))
    share = sum(each.node_seconds for each in inside) / sum(each.swept for each in inside)
    median = statistics.median(each.node_seconds / each.swept for each in inside)
    figure = f"{share:.3f} summed, {median:.2f} median"
    report(f"{name}: node-hours over a sweep's", figure, "0.25" * has_targets, share <= 0.25)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    series, random = read_series(parser.parse_args().folder), np.random.default_rng(0)
    summarise("as measured", [replay(times, 0, random) for times in series], has_targets=True)
    for noise in NOISES:
        replays = [replay(times, noise, random) for times in series * SEEDS]
        summarise(f"simulated noise of {noise:.0%}", replays, has_targets=False)


if __name__ == "__main__":
    main()
