"""What a small input saves: campaigns replayed on programs that were measured at several sizes.

The score is the machine time until a trial of the real input is within 5% of its optimum, in runs
of that optimum. A trial costs at most 1.5 times its size's leader, as if pruned.
"""

import argparse
import dataclasses
import logging
import math
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from hpctune.campaign.loop.progress import Progress
from hpctune.campaign.loop.trial_loop import Loop, LoopHooks
from hpctune.execution.trial import Outcome, Trial, Worker
from hpctune.exploration.plan_record import record_plan
from hpctune.exploration.revision import Revision
from hpctune.knowledge.records import Observation
from hpctune.knowledge.storage.store import Store
from hpctune.learning.designs.space_filling import Row
from hpctune.spec.campaign import Campaign, campaign_of
from hpctune.spec.schema import CampaignFile, SearchTable

from harness import report
from spaces import Measured, geometric_mean, read_table

NEAR, CAP, MAX_REAL_TRIALS = 1.05, 1.5, 100
# The scores of commit 0f3fd7f's search without a small input, over ten seeds.
COLD_AT_0F3FD7F = {
    "bt_nas": 27.3,
    "cfd_rodinia": 25.3,
    "cg_nas": 16.9,
    "ft_nas": 40.3,
    "hpcg": 17.5,
    "lulesh": 72.0,
    "syr2k": 253.0,
}


@dataclass(frozen=True)
class Case:
    name: str
    sizes: Sequence[Measured]  # the real input, and then the small ones
    has_baseline: bool = False

    @cached_property
    def campaign(self) -> Campaign:
        real = self.sizes[0]
        median = real.rows[np.argsort(real.values)[len(real.rows) // 2]].tolist()
        file = CampaignFile(
            command="true",
            knobs=dict(real.knobs),
            baseline=real.space.configuration(median) if self.has_baseline else None,
            inputs=({"size": "0"},),
            input_keys=("size",),
            small_inputs=tuple({"size": str(at)} for at in range(1, len(self.sizes))),
            search=SearchTable(budget=MAX_REAL_TRIALS, repeats=1, prune=False),
        )
        columns = zip(real.knobs.items(), real.rows.T.tolist(), strict=True)
        listing = {name: [values[at] for at in column] for (name, values), column in columns}
        return campaign_of(file, Path("replay.toml"), listing)

    def alone(self) -> "Case":
        return Case(self.name, self.sizes[:1], self.has_baseline)


class Machine:
    """Keeps the score. Times are in runs of the real input's optimum."""

    def __init__(self, case: Case) -> None:
        self._sizes, self._leaders = case.sizes, [math.inf] * len(case.sizes)
        self.spent, self.trials, self._is_near = 0.0, [0] * len(case.sizes), False

    def run(self, size: int, row: Row) -> tuple[float, bool]:
        """How long the trial ran, and whether that was to its end."""
        whole = self._sizes[size].value_of[row] / self._sizes[0].optimum
        taken = min(whole, CAP * self._leaders[size])
        self._leaders[size] = min(self._leaders[size], whole)
        self.spent += taken
        self.trials[size] += 1
        return taken, taken == whole

    @property
    def is_done(self) -> bool:
        return self._leaders[0] <= NEAR or self.trials[0] >= MAX_REAL_TRIALS


class _Replay:
    """The campaign loop's executor and watcher."""

    def __init__(self, case: Case) -> None:
        self.machine, self._space = Machine(case), case.sizes[0].space
        self.workers = [Worker("host", "type")]
        self._trial: Trial | None = None

    def start(self, worker: int, trial: Trial) -> None:
        self._trial = trial

    def wait(self, timeout: float) -> tuple[int, Outcome]:
        assert self._trial
        row = self._space.row(self._trial.knobs) or ()
        seconds, has_ended = self.machine.run(int(str(self._trial.input["size"])), row)
        return 0, Outcome(status="ok" if has_ended else "pruned", metrics={"time": seconds})

    def cut(self, worker: int, seconds: float) -> None:
        """The machine does the pruning."""

    def close(self) -> None:
        """Nothing runs."""

    def trial_failed(self, observation: Observation) -> None:
        """None does."""

    def show(self, progress: Progress) -> None:
        """Nobody watches."""


class _Unpublished(Store):
    def publish(self) -> None:
        """That would take most of the benchmark's time."""


def ours(case: Case, seed: int) -> Machine:
    file, replay = case.campaign.file, _Replay(case)
    file = replace(file, search=replace(file.search, seed=seed))
    campaign = dataclasses.replace(case.campaign, file=file)
    hooks = LoopHooks(replay, is_signalled=lambda: replay.machine.is_done)
    with tempfile.TemporaryDirectory() as folder, _Unpublished(Path(folder, "replay.h5")) as store:
        record_plan(store, campaign, Revision(campaign))
        Loop(campaign, store, replay, hooks).run()
    return replay.machine


def halving(case: Case, seed: int) -> Machine:
    """Optuna pays for pruned trials as we do, and yet learns their whole times."""
    from peers import OptunaHalving

    real, small = case.sizes
    machine, search = Machine(case), OptunaHalving(real, seed)
    while not machine.is_done and machine.trials[1] < len(real.rows):
        machine.run(1, row := search.propose())
        if search.promotes(row, small.value_of[row]):
            machine.run(0, row)
            search.observe(row, {"time": real.value_of[row]})
    return machine


def score(tuner: Callable[[Case, int], Machine], case: Case, seeds: int) -> float:
    return statistics.mean(tuner(case, seed).spent for seed in range(seeds))


def sizes_in(path: Path) -> dict[str, list[Measured]]:
    """Each program's, from the smallest. The table's last feature is the size."""
    programs: dict[str, list[Measured]] = {}
    for measured in sorted(read_table(path), key=lambda m: int(m.machine.split()[-1])):
        programs.setdefault(measured.machine.rpartition(" ")[0] or path.stem, []).append(measured)
    return programs


def altered(real: Measured, kind: str, cost: float) -> Measured:
    """A made-up small input, whose optimum costs this share of the real one's."""
    order, values = np.argsort(real.values), real.values.copy()
    if kind == "reversed":
        values[order] = real.values[order[::-1]]
    elif kind == "unrelated":
        np.random.default_rng(0).shuffle(values)
    return dataclasses.replace(real, machine=f"{real.machine} {kind} {cost}", values=cost * values)


def harder_cases(folder: Path) -> Iterator[tuple[str, list[Case]]]:
    openmp, videos = sizes_in(folder / "openmp_settings.csv"), sizes_in(folder / "x264.csv")
    yield "the smallest size", [Case(name, [s[2], s[0]]) for name, s in openmp.items()]
    yield "the middle size", [Case(name, [s[2], s[1]]) for name, s in openmp.items()]
    yield "both smaller sizes", [Case(name, [s[2], s[0], s[1]]) for name, s in openmp.items()]
    yield "x264, the smallest video", [Case(name, [s[-1], s[0]]) for name, s in videos.items()]
    yield "x264, the next smaller", [Case(name, [s[-1], s[-2]]) for name, s in videos.items()]
    for kind, cost in [("alike", 0.9), ("unrelated", 0.05), ("reversed", 0.05), ("reversed", 0.4)]:
        cases = [Case(name, [s[2], altered(s[2], kind, cost)]) for name, s in openmp.items()]
        yield f"made up: {kind}, at {cost:.0%} of the cost", cases


def compare(folder: Path, seeds: int, with_optuna: bool) -> None:
    programs = sizes_in(folder / "openmp_settings.csv") | sizes_in(folder / "syr2k.csv")
    over_cold, over_optuna = [], []
    for name, sizes in programs.items():
        spent = score(ours, case := Case(name, [sizes[-1], sizes[0]]), seeds)
        over_cold.append(spent / COLD_AT_0F3FD7F[name])
        figure = f"{spent:.1f}, {over_cold[-1]:.2f} of the cold search"
        if with_optuna:
            over_optuna.append(spent / (theirs := score(halving, case, seeds)))
            figure += f"; Optuna {theirs:.1f}"
        report(f"  {name}", figure)
    mean, worst = geometric_mean(over_cold), max(over_cold)
    report("over the cold search of 0f3fd7f", f"{mean:.2f}", "0.25", mean <= 0.25)
    report("the worst program", f"{worst:.2f}", "1.1", worst <= 1.1)
    if with_optuna:
        mean = geometric_mean(over_optuna)
        report("over Optuna with successive halving", f"{mean:.2f}", "0.5", mean <= 0.5)


def compare_harder(folder: Path, seeds: int) -> None:
    """With today's search of the real input alone: without a baseline, and with a median one."""
    cold: dict[tuple[str, bool], float] = {}

    def over_cold(case: Case) -> float:
        if (key := (case.name, case.has_baseline)) not in cold:
            cold[key] = score(ours, case.alone(), seeds)
        return score(ours, case, seeds) / cold[key]

    for title, cases in harder_cases(folder):
        figures = []
        for has_baseline in (False, True):
            ratios = [over_cold(Case(case.name, case.sizes, has_baseline)) for case in cases]
            figures.append(f"{geometric_mean(ratios):.2f} (at worst {max(ratios):.2f})")
        report(title, " / ".join(figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with openmp_settings.csv, syr2k.csv, x264.csv")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--no-optuna", action="store_true")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    compare(options.folder, options.seeds, not options.no_optuna)
    compare_harder(options.folder, options.seeds)


if __name__ == "__main__":
    main()
