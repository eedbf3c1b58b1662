"""The search on conditional and on continuous knobs, beside Optuna."""

import argparse
import csv
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from functions import FUNCTIONS, Function

from hpctune.learning.search.goal_evaluator import GoalEvaluator
from hpctune.learning.search.model_search import ModelSearch
from hpctune.learning.search.results import Results
from hpctune.spec.campaign import campaign_of
from hpctune.spec.decoding import decode_table
from hpctune.spec.goal import Goal
from hpctune.spec.schema import CampaignFile
from hpctune.spec.search_space.columns import Numbers
from hpctune.spec.values import Configuration, from_text, is_textual

from harness import report
from replay import kept

AFTER = (10, 30, 60)
LEAST_REGRET = 1e-4  # so that digits which nobody needs do not decide a mean

MERGING, LANDMARKS = "heuristic == 'mergeAndShrink'", "heuristic == 'landmarkCount'"
PATTERNS = "heuristic == 'iPDB'"
# Every other knob of the table has one value.
FAST_DOWNWARD = {
    "heuristic": "",
    **dict.fromkeys(["shrink", "method", "beforeShrinking", "beforeMerging"], MERGING),
    **dict.fromkeys(["factory", "resonableOrders", "onlyCausalLMs"], LANDMARKS),
    **dict.fromkeys(["conjunctiveLMs", "noOrders"], LANDMARKS),
    **dict.fromkeys(["pdbMaxSize", "collectionMaxSize", "numSamples", "minImprovement"], PATTERNS),
    "random": f"{PATTERNS} or ({MERGING} and shrink == 'fPreserving')",
}
ONE_MOMENT = f"not {MERGING} or beforeShrinking or beforeMerging"


@dataclass(frozen=True)
class Problem:
    name: str
    file: dict[str, Any]  # the keys of a campaign file
    value: Callable[[Configuration], float]
    suggest: Callable[[Any], float]  # Optuna's objective
    score: Callable[[Numbers], Numbers]  # of the best value so far, as either tuner is given it


def continuous(function: Function) -> Problem:
    box = {f"x{at}": ends for at, ends in enumerate(function.box)}
    knobs = {
        name: {"min": low, "max": high, "continuous": True} for name, (low, high) in box.items()
    }
    return Problem(
        f"{function.name}, {len(box)} knobs",
        {"knobs": knobs},
        lambda configuration: function.value(np.array(list(configuration.values()))),
        lambda trial: function.value(np.array([trial.suggest_float(n, *box[n]) for n in box])),
        lambda best: np.maximum(best - function.optimum, LEAST_REGRET),
    )


def fast_downward(path: Path, without: str = "") -> Problem:
    with path.open(newline="") as file:
        lines = [line for line in csv.DictReader(file) if line["heuristic"] != without]
    values = {
        name: sorted({from_text(line[name]) for line in lines if line[name]})
        for name in FAST_DOWNWARD
    }

    def applying(value_of: Callable[[str], Any]) -> tuple[Any, ...]:
        """Asks only for the knobs that apply."""
        heuristic = value_of("heuristic")
        names = [n for n, when in FAST_DOWNWARD.items() if when == f"heuristic == '{heuristic}'"]
        found = {name: value_of(name) for name in names}
        if heuristic == "iPDB" or found.get("shrink") == "fPreserving":
            found["random"] = value_of("random")
        if found.get("beforeShrinking") == 0:  # the other moment is then the only one left
            found["beforeMerging"] = 1
        return heuristic, *found.values()

    times = {
        applying(lambda name, line=line: from_text(line[name])): float(line["metric:time"])  # type: ignore[misc]
        for line in lines
    }

    def suggested(trial: Any, name: str) -> Any:
        if is_textual(values[name]):
            return trial.suggest_categorical(name, values[name])
        return values[name][trial.suggest_int(name, 0, len(values[name]) - 1)]

    knobs = {
        name: {"values": values[name], "when": when} if when else values[name]
        for name, when in FAST_DOWNWARD.items()
    }
    return Problem(
        "FastDownward" + f" without {without}" * bool(without),
        {"knobs": knobs, "restrictions": [ONE_MOMENT]},
        lambda configuration: times[applying(configuration.__getitem__)],
        lambda trial: times[applying(partial(suggested, trial))],
        lambda best: best / min(times.values()),
    )


def ours(problem: Problem, seed: int) -> Numbers:
    file = decode_table({"command": "true", **problem.file}, CampaignFile)
    space = campaign_of(file, Path("benchmark.toml")).spaces[0]
    search = ModelSearch(Results(GoalEvaluator(Goal(), space, {})), (), seed)
    found: list[float] = []
    while len(found) < AFTER[-1] and (row := search.propose()):
        found.append(problem.value(space.configuration(row)))
        search.observe(row, {"time": found[-1]})
    return np.array(found)


def theirs(sampler: str, problem: Problem, seed: int) -> Numbers:
    """With its defaults. Times are given as logarithms, and a repeated configuration is free."""
    import optuna

    from peers import SAMPLERS

    study = optuna.create_study(sampler=SAMPLERS[sampler](seed=seed))
    found: dict[object, float] = {}
    is_time = "restrictions" in problem.file
    while len(found) < AFTER[-1] and len(study.trials) < 2 * AFTER[-1]:
        value = problem.suggest(trial := study.ask())
        found[frozenset(trial.params.items())] = value
        study.tell(trial, math.log(value) if is_time else value)
    return np.array([*found.values(), *[np.inf] * (AFTER[-1] - len(found))])


def scores(problem: Problem, tuner: str, options: argparse.Namespace) -> Numbers:
    """After each number of trials, the geometric mean over the seeds."""
    curves = []
    for seed in range(options.seeds if tuner == "hpctune" else options.peer_seeds):
        if tuner == "hpctune":
            found = ours(problem, seed)
        else:
            path = options.keep and options.keep / f"{tuner}-{problem.name}-{seed}.txt"
            found = kept(path, partial(theirs, tuner, problem, seed))
        curves.append(problem.score(np.minimum.accumulate(found))[np.array(AFTER) - 1])
    means: Numbers = np.exp(np.log(curves).mean(axis=0))
    report(f"  {problem.name}, {tuner}", " / ".join(f"{mean:.4g}" for mean in means))
    return means


def compare(name: str, figures: list[Mapping[str, Numbers]]) -> None:
    means = {t: np.exp(np.log([each[t] for each in figures]).mean(axis=0)) for t in figures[0]}
    own = means.pop("hpctune")
    for at, count in enumerate(AFTER[1:], 1) if means else ():
        peer = min(means, key=lambda tuner: means[tuner][at])
        share = own[at] / means[peer][at]
        report(f"{name}, over Optuna {peer}, after {count}", f"{share:.3f}", "below 1", share < 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurements", type=Path, help="the folder with fastdownward.csv")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--peer-seeds", type=int, default=10)
    parser.add_argument("--peers", nargs="*", choices=["gp", "tpe"], default=["gp", "tpe"])
    parser.add_argument("--keep", type=Path, help="a folder in which to keep Optuna's results")
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    table = options.measurements / "fastdownward.csv"
    planners = [fast_downward(table, without) for without in ("", "landmarkCut")]
    groups = {problem.name: [problem] for problem in planners}
    groups["the test functions"] = list(map(continuous, FUNCTIONS))
    for name, problems in groups.items():
        tuners = ["hpctune", *options.peers]
        compare(name, [{tuner: scores(p, tuner, options) for tuner in tuners} for p in problems])


if __name__ == "__main__":
    main()
