"""What the simulated benchmarks share: nodes with their experts, and scenarios to test them in."""

import argparse
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from hpctune.learning.threads.fitting import fit_models
from hpctune.learning.threads.models import ThreadModels

from scenarios import KINDS, WORKLOAD_SECONDS, WORKLOADS, measured_program, scenario
from simulator.curves import Programs, halves, measured_nodes
from simulator.node import Node, simulate
from simulator.training import simulated_cases

WIDTHS = (12, 32, 64, 128)  # for generated programs
_TRAINING_PROGRAMS = 20  # at least, drawn from the measured ones

# From a node's cores, to the fields of the program's Tenant by the name of each variant.
Variants: TypeAlias = Callable[[int], Mapping[str, Mapping[str, Any]]]
# By variant: the work of the program, and of its neighbours together.
Outcome: TypeAlias = dict[str, tuple[float, float]]


class Key(NamedTuple):
    kind: str
    cores: int
    workload: str
    is_failing: bool
    seed: int


@dataclass(frozen=True)
class Nodes:
    trained: Mapping[int, ThreadModels]  # by cores
    tested: Mapping[int, Programs]  # empty for generated programs
    seeds: Sequence[int]

    def models_for(self, cores: int) -> list[ThreadModels]:
        """The node's own, and for the mixture those of the other widths too."""
        return [self.trained[width] for width in sorted(self.trained, key=lambda w: w != cores)]

    def outcomes(
        self,
        variants: Variants,
        period: int = WORKLOAD_SECONDS,
        failing: Iterable[bool] = (False, True),
    ) -> dict[Key, Outcome]:
        keys = [
            Key(kind, cores, workload, is_failing, seed)
            for cores, workload, is_failing in product(self.trained, WORKLOADS, failing)
            for seed in self.seeds
            for kind in self.tested.get(cores, KINDS)
        ]
        run = partial(_outcome, self.tested, {c: variants(c) for c in self.trained}, period)
        with ProcessPoolExecutor() as pool:
            return dict(zip(keys, pool.map(run, keys, chunksize=8), strict=True))


def train(cores: int, measured: Programs | None = None) -> ThreadModels:
    """On the measured programs, or else on the bundled kernels."""
    chance = random.Random(cores)
    programs = {
        f"{name} {number}": measured_program(curves, cores, chance).regions
        for name, curves in (measured or {}).items()
        for number in range(1 + _TRAINING_PROGRAMS // len(measured or ()))
    }
    return fit_models(simulated_cases(Node(cores), programs=programs), cores)


def nodes_from_arguments(description: str) -> Nodes:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "folder",
        type=Path,
        nargs="?",
        help="with parsec.csv and openmp_settings.csv; without it, programs are generated",
    )
    parser.add_argument(
        "--kernels", action="store_true", help="train on the bundled kernels, even with a folder"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103, 104])
    options = parser.parse_args()
    measured = measured_nodes(options.folder) if options.folder else {}
    split = {cores: halves(programs) for cores, programs in measured.items()}
    widths = list(measured or WIDTHS)
    known = [split[cores][0] if split and not options.kernels else None for cores in widths]
    with ProcessPoolExecutor() as pool:
        trained = dict(zip(widths, pool.map(train, widths, known), strict=True))
    return Nodes(trained, {cores: split[cores][1] for cores in split}, options.seeds)


def grouped(
    results: Mapping[Key, Outcome], *names: Callable[[Key], str]
) -> dict[str, list[Outcome]]:
    groups: dict[str, list[Outcome]] = {}
    for name, (key, row) in product(names, results.items()):
        groups.setdefault(name(key), []).append(row)
    return groups


def _outcome(
    tested: Mapping[int, Programs],
    variants: Mapping[int, Mapping[str, Mapping[str, Any]]],
    period: int,
    key: Key,
) -> Outcome:
    case, results = scenario(*key, tested.get(key.cores), period), {}
    for name, fields in variants[key.cores].items():
        tenants = [replace(case.program, **fields), *case.neighbours]
        own, *others = simulate(Node(key.cores), tenants, case.processors)
        results[name] = own, sum(others)
    return results
