"""The models of `hpctune advise` on published measurements, beside simpler ones.

FOLDER holds scaling.csv, parsec.csv and requests.csv, which docs/benchmarks.md describes.
"""

import argparse
import csv
import json
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import nnls
from scipy.special import stdtrit

from hpctune.cli.output.printing import table
from hpctune.learning.sizing.scaling_law import Calibration, posterior, predict_times
from hpctune.learning.sizing.upper_bound import upper_bound
from hpctune.spec.search_space.columns import Numbers

FLOOR = 0.7
RUNS, SPLITS = 20, 100
Model = Callable[[Numbers, Numbers, Numbers], Numbers]


@dataclass(frozen=True)
class Series:
    app: str
    nodes: Numbers
    seconds: Numbers
    known: int = 4  # the smallest sizes, from which the others are predicted

    @property
    def question(self) -> tuple[Numbers, Numbers, Numbers]:
        return self.nodes[: self.known], self.seconds[: self.known], self.nodes[self.known :]

    @property
    def truth(self) -> Numbers:
        return self.seconds[self.known :]

    def error(self, predicted: Numbers) -> float:
        return float(np.median(np.abs(predicted / self.truth - 1)))

    def largest_efficient(self, later: Numbers) -> int:
        """Its position, if the sizes that are not known take these times."""
        costs = self.nodes * np.r_[self.seconds[: self.known], later]
        return int(np.flatnonzero(costs[0] >= FLOOR * costs).max())


def rows_of(path: Path) -> list[dict[str, str]]:
    with path.open() as file:
        return list(csv.DictReader(file))


def scaling_series(folder: Path, known: int) -> list[Series]:
    found = defaultdict(list)
    for row in rows_of(folder / "scaling.csv"):
        found[row["app"], row["series"]].append((float(row["nodes"]), float(row["time"])))
    return [Series(app, *_columns(pairs), known) for (app, _), pairs in found.items()]


def parsec_series(folder: Path) -> list[Series]:
    """Cores stand for nodes."""
    found = defaultdict(list)
    for row in rows_of(folder / "parsec.csv"):
        if (cores := int(row["cores"])).bit_count() == 1 and row["metric:speedup"]:
            key = row["feature:program"], row["feature:size"], row["ghz"]
            found[key].append((float(cores), 1 / float(row["metric:speedup"])))
    return [Series(key[0], *_columns(pairs)) for key, pairs in found.items() if len(pairs) > 4]


def _columns(pairs: list[tuple[float, float]]) -> tuple[Numbers, Numbers]:
    nodes, seconds = np.array(sorted(pairs)).T
    return nodes, seconds


def calibrate(every: Sequence[Series]) -> Calibration:
    """The prior with the least error, and an interval of 92%, since other programs stray more."""

    def error(overhead: float) -> float:
        means = (posterior(*series.question, overhead)[0] for series in every)
        return sum(np.abs(np.log(s.truth) - m).mean() for s, m in zip(every, means, strict=True))

    overhead = min(np.arange(-3, 0, 0.25).tolist(), key=error)
    scores = []
    for series in every:
        mean, std = posterior(*series.question, overhead)
        scores += ((np.log(series.truth) - mean) / std).tolist()
    low, high = np.quantile(scores, [0.04, 0.96]).round(2).tolist()
    return Calibration(overhead, low, high)


def fitted(*terms: Callable[[Numbers], Numbers]) -> Model:
    """A sum of these terms with no negative weight, fitted to relative errors."""

    def predict(nodes: Numbers, seconds: Numbers, wanted: Numbers) -> Numbers:
        design = np.column_stack([term(nodes) / seconds for term in terms])
        times: Numbers = np.column_stack([t(wanted) for t in terms]) @ nnls(design, nodes**0)[0]
        return times

    return predict


amdahl = fitted(np.ones_like, np.reciprocal)
with_logarithm = fitted(np.ones_like, np.reciprocal, np.log)


def blend(nodes: Numbers, seconds: Numbers, wanted: Numbers) -> Numbers:
    at = np.r_[nodes[-1], wanted]
    power = at ** np.polyfit(np.log(nodes), np.log(seconds), 1)[0]
    product = amdahl(nodes, seconds, at) * with_logarithm(nodes, seconds, at) * power
    times: Numbers = seconds[-1] * (product[1:] / product[0]) ** (1 / 3)
    return times


def rivals(every: Sequence[Series], extrap: Path | None) -> Iterator[tuple[str, list[Numbers]]]:
    models = {"Amdahl's law": amdahl, "a + b/n + c log n": with_logarithm, "their blend": blend}
    for name, model in models.items():
        yield name, [model(*series.question) for series in every]
    if extrap:
        questions = json.dumps([[part.tolist() for part in s.question] for s in every])
        command = [str(extrap), "-W", "ignore", str(Path(__file__).with_name("extrap_peer.py"))]
        answer = subprocess.check_output(command, input=questions, text=True)
        yield "Extra-P", list(map(np.array, json.loads(answer)))


def scores(every: Sequence[Series], predicted: Sequence[Numbers], apps: list[str]) -> list[str]:
    pairs = list(zip(every, predicted, strict=True))
    errors = [
        np.median([series.error(times) for series, times in pairs if app in ("", series.app)])
        for app in ("", *apps)
    ]
    signs = np.array(
        [
            series.largest_efficient(times) - series.largest_efficient(series.truth)
            for series, times in pairs
            if np.divide(*(series.nodes * series.seconds)[[0, series.known - 1]]) >= FLOOR
        ]
    )
    return [
        *(f"{e:.1%}" for e in errors),
        f"{np.mean(signs == 0):.0%}",
        f"{np.mean(signs > 0):.0%}",
    ]


def compare_times(
    title: str, every: Sequence[Series], held_out: dict[str, Calibration], extrap: Path | None
) -> None:
    apps = sorted(held_out)
    rows = [[title, "median error", *apps, "finds", "too many", "inside", "high/low"]]
    ours = {"hpctune, held out": held_out} if held_out else {}
    ours["hpctune, as shipped"] = {}
    for name, calibrations in ours.items():
        results = [predict_times(*s.question, calibrations.get(s.app)) for s in every]
        truth = np.concatenate([series.truth for series in every])
        _, low, high = np.concatenate(results, axis=1)
        interval = [
            f"{np.mean((low <= truth) & (truth <= high)):.1%}",
            f"{np.median(high / low):.1f}",
        ]
        rows.append([name, *scores(every, [each[0] for each in results], apps), *interval])
    rows += ([name, *scores(every, times, apps), "", ""] for name, times in rivals(every, extrap))
    print(table(rows), end="\n\n")


def line_through_logarithms(sizes: Numbers, used: Numbers, wanted: Numbers) -> Numbers:
    x, at = (np.column_stack([np.ones(len(each)), np.log(each)]) for each in (sizes, wanted))
    weights, (squares,), *_ = np.linalg.lstsq(x, np.log(used))
    leverage = (at @ np.linalg.inv(x.T @ x) * at).sum(axis=1)
    spread = np.sqrt(squares / (len(x) - 2) * (1 + leverage))
    bounds: Numbers = 1.05 * np.exp(at @ weights + stdtrit(len(x) - 2, 0.99) * spread)
    return bounds


RULES: dict[str, Model] = {
    "hpctune": upper_bound,
    "the largest so far, plus 20%": lambda _, used, wanted: np.full(len(wanted), 1.2 * used.max()),
    "a line's 99% bound, plus 5%": line_through_logarithms,
}


def asked_over_used(rule: Model, runs: Numbers, known: int, splits: int) -> tuple[float, float]:
    """The mean of its logarithm, and how often it is below 1. A run is a size and an amount."""
    random, logs = np.random.default_rng(0), []
    for _ in range(splits):
        seen, others = np.split(random.permutation(runs), [known])
        logs.append(np.log(rule(seen[:, :1], seen[:, 1], others[:, :1]) / others[:, 1]))
    return float(np.mean(logs)), float(np.mean(np.array(logs) < 0))


def summary(results: Sequence[tuple[float, float]]) -> str:
    ratio, too_little = np.mean(results, axis=0)
    return f"{np.exp(ratio):.3f}, {too_little:.2%}"


def compare_requests(folder: Path) -> None:
    tasks = defaultdict(list)
    for row in rows_of(folder / "requests.csv"):
        tasks[row["task"]].append([float(row[n]) for n in ("input_mib", "time", "memory_mib")])
    pipelines = sorted({task.partition("/")[0] for task in tasks})
    rows = [["asked over used, too little", "", "all", *pipelines]]
    cases = [(name, RUNS, SPLITS) for name in RULES] + [("hpctune", n, 20) for n in (3, 10)]
    for name, known, splits in cases:
        for column, metric in ((1, "time"), (2, "memory")):
            results = {
                task: asked_over_used(RULES[name], np.array(runs)[:, [0, column]], known, splits)
                for task, runs in tasks.items()
            }
            groups = ([r for t, r in results.items() if t.startswith(p)] for p in ("", *pipelines))
            rows.append([f"{name}, from {known} runs", metric, *map(summary, groups)])
    print(table(rows), end="\n\n")


def simulate_requests() -> None:
    random, spreads = np.random.default_rng(0), (0.02, 0.05, 0.15, 0.5)
    rows = [["simulated, log-normal noise", *(f"{spread:.0%}" for spread in spreads)]]
    sizes = random.lognormal(0, 0.5, 2000)
    noise = random.normal(0, 1, len(sizes))
    for known in (3, RUNS, 200):
        tables = (np.column_stack([sizes, sizes * np.exp(s * noise)])[:500] for s in spreads)
        cells = (summary([asked_over_used(upper_bound, runs, known, SPLITS)]) for runs in tables)
        rows.append([f"hpctune, from {known} runs", *cells])
    print(table(rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--extrap", type=Path, metavar="PYTHON", help="one that has Extra-P")
    parser.add_argument("--only", choices=["times", "requests"])
    arguments = parser.parse_args()
    if arguments.only != "requests":
        every = scaling_series(arguments.folder, 4)
        print(f"fitted to all: {calibrate(every)}\nshipped:       {Calibration()}\n")
        apps = {series.app for series in every}
        held_out = {app: calibrate([s for s in every if s.app != app]) for app in apps}
        compare_times("from four sizes", every, held_out, arguments.extrap)
        compare_times("from three sizes", scaling_series(arguments.folder, 3), held_out, None)
        compare_times("PARSEC, from four", parsec_series(arguments.folder), {}, arguments.extrap)
    if arguments.only != "times":
        compare_requests(arguments.folder)
        simulate_requests()


if __name__ == "__main__":
    main()
