"""The time to take in a result and propose a trial, after 200 observations, beside Optuna's GP."""

import itertools
import statistics
import time

import numpy as np
from functions import FUNCTIONS

from hpctune.learning.designs.space_filling import Row, spread_over
from hpctune.learning.search.goal_evaluator import GoalEvaluator
from hpctune.learning.search.interface import Search
from hpctune.learning.search.model_search import CANDIDATES, ModelSearch
from hpctune.learning.search.results import Results
from hpctune.spec.goal import Goal
from hpctune.spec.search_space.knobs import Range
from hpctune.spec.search_space.space import Space, SpaceDefinition

from harness import report
from peers import OptunaSearch
from search import results_for
from spaces import Measured

OBSERVED, TIMED = 200, 20
SIZES = (2, 2, 2, 4, 5, 5, 5, 5)  # 20,000 configurations


def main() -> None:
    generator = np.random.default_rng(0)
    rows = np.array(list(itertools.product(*map(range, SIZES))))
    waves = np.sin(rows / SIZES @ generator.normal(0, 2, (len(SIZES), 6))).sum(axis=1)
    knobs = {f"k{at}": tuple(2**n for n in range(size)) for at, size in enumerate(SIZES)}
    measured = Measured("waves", "", {**knobs}, rows, np.exp(waves / 3))
    every, usual = "hpctune, scoring all 20,000", f"hpctune, scoring its usual {CANDIDATES:,}"
    searches: dict[str, Search] = {
        every: ModelSearch(results_for(measured), (), 0, candidates=len(rows)),
        usual: ModelSearch(results_for(measured), (), 0),
        "Optuna gp": OptunaSearch("gp", measured, 0),
    }
    for row in map(tuple, generator.permutation(rows)[: OBSERVED - TIMED // 2].tolist()):
        for search in searches.values():
            search.observe(row, {"time": measured.value_of[row]})
    seconds: dict[str, list[float]] = {name: [] for name in searches}
    for _, (name, search) in itertools.product(range(TIMED), searches.items()):
        began = time.perf_counter()
        proposed = search.propose()
        assert proposed
        search.observe(proposed, {"time": measured.value_of[proposed]})
        seconds[name].append(time.perf_counter() - began)
    medians = {name: statistics.median(each) for name, each in seconds.items()}
    report("Optuna gp", f"{(theirs := medians.pop('Optuna gp')):.3f} s")
    for name, median in medians.items():
        report(name, f"{median:.3f} s", "0.1 s, and less", median <= min(0.1, theirs))

    report("hpctune, 10 continuous knobs", f"{(own := continuous()):.3f} s", "0.1 s", own <= 0.1)


def continuous() -> float:
    function, generator = FUNCTIONS[-1], np.random.default_rng(0)
    ranges = [Range(min=low, max=high, continuous=True) for low, high in function.box]
    space = Space(SpaceDefinition(knobs={f"x{at}": each for at, each in enumerate(ranges)}), {})
    search = ModelSearch(Results(GoalEvaluator(Goal(), space, {})), (), 0)

    def observe(row: Row) -> None:
        place = np.array(list(space.configuration(row).values()))
        search.observe(row, {"time": function.value(place)})

    for row in spread_over(space, OBSERVED - TIMED // 2, (), generator):
        observe(row)
    seconds = []
    for _ in range(TIMED):
        began = time.perf_counter()
        proposed = search.propose()
        assert proposed
        observe(proposed)
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)


if __name__ == "__main__":
    main()
