"""The search for a trade-off on measured spaces, beside Optuna: the hypervolume that it misses.

Every `metric:` column of a table is a goal. A table with several inputs stands for its first.
"""

import argparse
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from hpctune.learning.designs.space_filling import Row
from hpctune.learning.search.goal_evaluator import GoalEvaluator
from hpctune.learning.search.interface import Search
from hpctune.learning.search.model_search import ModelSearch
from hpctune.learning.search.results import Results
from hpctune.spec.goal import Goal
from hpctune.spec.search_space.columns import Numbers

from harness import report
from replay import kept
from spaces import Measured, geometric_mean, read_table

TABLES = ("brotli", "vp9", "x264")
AFTER = (30, 60)
REFERENCE = 1.1  # where 0 is a goal's best value in the table, and 1 its worst
SCALES: dict[str, Callable[[Numbers], Numbers]] = {"logarithmic": np.log, "linear": np.asarray}


def search_of(tuner: str, measured: Measured, seed: int) -> Search:
    goals = tuple(measured.metrics)
    if tuner == "hpctune":
        evaluator = GoalEvaluator(Goal(minimize=goals), measured.space, {})
        return ModelSearch(Results(evaluator), (), seed)
    from peers import OptunaSearch

    return OptunaSearch(tuner, measured, seed, goals)


def tried(tuner: str, measured: Measured, seed: int, in_flight: int = 1) -> Numbers:
    """The table's lines, in the order of their trials."""
    search, lines = search_of(tuner, measured, seed), list[int]()
    line_of = {tuple(row): at for at, row in enumerate(measured.rows.tolist())}
    running: deque[Row] = deque()
    while len(lines) < AFTER[-1]:
        while len(running) < min(in_flight, AFTER[-1] - len(lines)) and (row := search.propose()):
            running.append(row)
        lines.append(line := line_of[row := running.popleft()])
        metrics = {name: float(column[line]) for name, column in measured.metrics.items()}
        search.observe(row, None if np.isnan(list(metrics.values())).any() else metrics)
    return np.array(lines, dtype=float)


def hypervolume(points: Numbers) -> float:
    """By slices along the last goal, and so independent of the search's own arithmetic."""
    if points.shape[1] == 1:
        return float(REFERENCE - points.min())
    points = np.unique(points, axis=0)
    points = points[(points[:, None] >= points).all(axis=2).sum(axis=1) == 1]
    points = points[np.argsort(points[:, -1])]
    depths = np.diff(points[:, -1], append=REFERENCE).tolist()
    return sum(depth * hypervolume(points[: at + 1, :-1]) for at, depth in enumerate(depths))


def missed(measured: Measured, runs: list[Numbers], scale: str) -> Numbers:
    """The share of the whole table's hypervolume after each of `AFTER`, as a mean of the runs."""
    table = SCALES[scale](np.column_stack(list(measured.metrics.values())))
    table = table - np.nanmin(table, axis=0)
    table = np.nan_to_num(table / np.nanmax(table, axis=0), nan=REFERENCE)
    found = [[hypervolume(table[run[:count].astype(int)]) for count in AFTER] for run in runs]
    shares: Numbers = 1 - np.mean(found, axis=0) / hypervolume(table)
    return shares


def runs_of(tuner: str, measured: Measured, options: argparse.Namespace) -> list[Numbers]:
    runs = []
    for seed in range(options.seeds):
        name = f"{tuner}-{measured.program}-goals-{options.in_flight}-{seed}.txt"
        path = options.keep / name if options.keep and tuner != "hpctune" else None
        runs.append(kept(path, partial(tried, tuner, measured, seed, options.in_flight)))
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of measured spaces")
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--in-flight", type=int, default=1)
    peers = ["gp", "tpe", "nsga2"]
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep Optuna's results")
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    ratios: dict[str, list[Numbers]] = {scale: [] for scale in SCALES}
    for table in options.tables:
        measured = read_table(options.folder / f"{table}.csv")[0]
        runs = {tuner: runs_of(tuner, measured, options) for tuner in ["hpctune", *options.peers]}
        for scale in SCALES:
            shares = {tuner: missed(measured, each, scale) for tuner, each in runs.items()}
            for tuner, each in shares.items():
                report(f"  {table}, {scale}, {tuner}", " / ".join(f"{x:.3%}" for x in each))
            ratios[scale].append(shares.pop("hpctune") / np.min(list(shares.values()), axis=0))
    for scale, by_table in ratios.items():
        for count, each in zip(AFTER, np.transpose(by_table), strict=True):
            figure = f"{geometric_mean(each):.2f} ({', '.join(f'{x:.2f}' for x in each)})"
            name = f"missed over Optuna's best, {scale}, after {count}"
            report(name, figure, "0.5 each", bool(each.max() <= 0.5))


if __name__ == "__main__":
    main()
