"""What `stop_early` and `[search] cost` save and lose, replayed on measured spaces."""

import argparse
import math
from pathlib import Path

import numpy as np

from hpctune.exploration.cost.stopping import find_stall
from hpctune.knowledge.points import Histories
from hpctune.knowledge.records import Observation, Summary
from hpctune.learning.designs.space_filling import Row
from hpctune.learning.search.cost_model import CostModel
from hpctune.learning.search.model_search import ModelSearch
from hpctune.spec.goal import Goal
from hpctune.spec.values import key_of

from harness import report
from search import results_for
from spaces import Measured, geometric_mean, read_programs

SHORT, LONG = 50, 100
DEAREST = 8.0


def tried(measured: Measured, seed: int, count: int, costs: dict[Row, float]) -> list[Row]:
    rows: list[Row] = []
    model = CostModel(measured.space, lambda: {row: costs[row] for row in rows})
    search = ModelSearch(results_for(measured), (), seed, costs=model)
    while len(rows) < count and (row := search.propose()):
        rows.append(row)
        value = measured.value_of[row]
        search.observe(row, None if math.isnan(value) else {"time": value})
    return rows


def best(measured: Measured, rows: list[Row]) -> float:
    return float(np.nanmin([measured.value_of[row] for row in rows])) / measured.optimum


def until_stopped(measured: Measured, rows: list[Row]) -> list[Row]:
    knobs, histories = tuple(measured.knobs), Histories()
    summary = Summary(name="", revision="", command="", knobs=knobs, metrics=("time",), goal=Goal())
    for count, row in enumerate(rows, 1):
        trial = Observation(
            id=str(count),
            time=count,
            revision="",
            knobs=measured.space.configuration(row),
            input={},
            metrics={"time": measured.value_of[row]},
            status="failed" if math.isnan(measured.value_of[row]) else "ok",
            phase="explore",
            host="",
            node_type="",
            node_seconds=0,
        )
        histories[key_of(trial.knobs)] = [trial]
        if find_stall(summary, histories):
            return rows[:count]
    return rows


def made_up_costs(measured: Measured, seed: int) -> dict[Row, float]:
    """They rise or fall with one knob, whatever that does to the goal."""
    generator = np.random.default_rng(seed)
    column = generator.choice([column for column in measured.rows.T if np.ptp(column)])
    costs = DEAREST ** (generator.choice([-1, 1]) * column / np.ptp(column))
    return dict(zip(measured.value_of, costs.tolist(), strict=True))


def figures(measured: Measured, seed: int) -> dict[str, float]:
    rows, costs = tried(measured, seed, LONG, measured.value_of), made_up_costs(measured, seed)
    stopped, steered = until_stopped(measured, rows), tried(measured, seed, SHORT, costs)
    spent = [sum(costs[row] for row in each) for each in (steered, rows[:SHORT])]
    return {
        f"best after {LONG}": best(measured, rows),
        "best with stop_early": best(measured, stopped),
        "trials with stop_early": len(stopped),
        f"best after {SHORT}": best(measured, rows[:SHORT]),
        f"best after {SHORT}, heeding a made-up cost": best(measured, steered),
        "that cost, heeded over ignored": spent[0] / spent[1],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of measured spaces")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    programs = [machines[0] for machines in read_programs(options.folder)]
    runs = [figures(measured, seed) for measured in programs for seed in range(options.seeds)]
    for name in runs[0]:
        report(name, f"{geometric_mean(run[name] for run in runs):.3f}")


if __name__ == "__main__":
    main()
