"""The search on measured spaces, beside Optuna: cold, with trials in flight, and warm."""

import argparse
import statistics
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from hpctune.learning.search.goal_evaluator import GoalEvaluator
from hpctune.learning.search.model_search import ModelSearch
from hpctune.learning.search.results import Results
from hpctune.learning.search.transfer_prior import TransferPrior
from hpctune.spec.goal import Goal
from hpctune.spec.search_space.columns import Numbers

from harness import report
from replay import kept, replay
from spaces import Measured, geometric_mean, read_programs

PEER_TRIALS, TRIALS = 50, 100
AFTER = (20, PEER_TRIALS, TRIALS)
NEAR, PATIENCE = 1.05, 200


def results_for(measured: Measured) -> Results:
    return Results(GoalEvaluator(Goal(), measured.space, {}))


def ours(measured: Measured, seed: int, priors: Sequence[TransferPrior] = ()) -> ModelSearch:
    return ModelSearch(results_for(measured), (), seed, priors)


def run(tuner: str, measured: Measured, seed: int, in_flight: int) -> Numbers:
    if tuner == "hpctune":
        return replay(ours(measured, seed), measured, TRIALS, in_flight)
    from peers import OptunaSearch

    return replay(OptunaSearch(tuner, measured, seed), measured, PEER_TRIALS, in_flight)


def cold(
    programs: Sequence[Measured], tuner: str, in_flight: int, seeds: int, keep: Path | None
) -> Numbers:
    """The best found over the optimum, after 20, 50 and, but for a peer, 100 trials."""
    means = []
    for measured in programs:
        curves = []
        for seed in range(seeds):
            name = f"{tuner}-{measured.program}-{in_flight}-{PEER_TRIALS}-{seed}.txt"
            path = keep / name if keep and tuner != "hpctune" else None
            curve = kept(path, partial(run, tuner, measured, seed, in_flight))
            curves.append([curve[count - 1] for count in AFTER if count <= len(curve)])
        means.append(np.log(curves).mean(axis=0))
        report(f"  {tuner}, {measured.program}", _cell(np.exp(means[-1])))
    overall: Numbers = np.exp(np.mean(means, axis=0))
    report(f"{tuner}, {in_flight} in flight", _cell(overall))
    return overall


def _cell(ratios: Numbers) -> str:
    return " / ".join(f"{ratio:.3f}" for ratio in ratios)


def compare(programs: Sequence[Measured], options: argparse.Namespace) -> None:
    for in_flight in (1, 8):
        own = cold(programs, "hpctune", in_flight, options.seeds, None)
        target = 1.02 if in_flight == 1 else 1.03
        report(f"hpctune after {TRIALS}", f"{own[-1]:.3f}", str(target), own[-1] <= target)
        for peer in options.peers:
            theirs = cold(programs, peer, in_flight, options.peer_seeds, options.keep)
            target = 0.5 if in_flight == 1 else 1.0
            for count, share in zip(AFTER, (own[:-1] - 1) / (theirs - 1), strict=False):
                name = f"excess over that of Optuna {peer}, after {count}"
                report(name, f"{share:.2f}", str(target), share <= target)


def trials_until_near(measured: Measured, seed: int, priors: Sequence[TransferPrior] = ()) -> int:
    curve = replay(ours(measured, seed, priors), measured, PATIENCE, enough=NEAR)
    return min(int((~(curve <= NEAR)).sum()) + 1, PATIENCE)


def whole_table(measured: Measured) -> TransferPrior:
    results = results_for(measured)
    for row, value in measured.value_of.items():
        results.observe(row, None if np.isnan(value) else {"time": value})
    return TransferPrior(results)


def earlier_campaign(measured: Measured, seed: int) -> TransferPrior:
    results = results_for(measured)
    replay(ModelSearch(results, (), seed + 1000), measured, TRIALS, enough=0)
    return TransferPrior(results)


def warm(programs: Sequence[Sequence[Measured]], seeds: int) -> None:
    """Each other machine in turn guides the search on the usual one."""
    ratios: dict[str, list[float]] = {"a campaign of 100 trials": [], "its whole table": []}
    for measured, *others in (machines for machines in programs if len(machines) > 1):
        alone = statistics.mean(trials_until_near(measured, seed) for seed in range(seeds))
        for other in others:
            campaigns = [earlier_campaign(other, seed) for seed in range(seeds)]
            trials = [
                statistics.mean(trials_until_near(measured, at, [g]) for at, g in enumerate(priors))
                for priors in (campaigns, [whole_table(other)] * seeds)
            ]
            figures = "{:.0f} cold, {:.0f} from a campaign, {:.0f} from the table"
            report(f"  {other.program} from {other.machine}", figures.format(alone, *trials))
            for each, count in zip(ratios.values(), trials, strict=True):
                each.append(count / alone)
    for source, each in ratios.items():
        if each:
            ratio = geometric_mean(each)
            figure = f"{ratio:.2f} ({min(each):.2f} to {max(each):.2f})"
            report(f"trials, warm over cold, from {source}", figure, "0.5", ratio <= 0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of measured spaces")
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--peer-seeds", type=int, default=26)
    parser.add_argument("--warm-seeds", type=int, default=10)
    parser.add_argument("--peers", nargs="*", choices=["gp", "tpe"], default=["gp"])
    parser.add_argument("--keep", type=Path, help="a folder in which to keep Optuna's results")
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    programs = read_programs(options.folder)
    compare([machines[0] for machines in programs], options)
    warm(programs, options.warm_seeds)


if __name__ == "__main__":
    main()
