"""Chapter 7 of Emani's thesis: two programs that each ask for the whole node, under each policy.

Real on this machine, and simulated on its width and on wide nodes.
"""

import argparse
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import geometric_mean
from typing import TypeAlias

from simulated_nodes import train

from hpctune.learning.threads.models import ThreadModels

from openmp import (
    KEEP_HELP,
    POLICIES,
    TRAINING,
    build,
    gain,
    policy_environments,
    start_kernel,
    trained,
    working_folder,
)
from scenarios import program
from simulator.node import Node, simulate

KINDS = ("compute", "memory")
WIDTHS = (16, 64)
REAL_SECONDS, SIMULATED_SECONDS, SIMULATED_PAIRS = 1.5, 10, 10

# From two kinds of program, their policies and a round's number, to their rates of work.
Pairing: TypeAlias = Callable[[Sequence[str], Sequence[str], int], Sequence[float]]


def real(
    kernels: str,
    envs: Mapping[str, Mapping[str, str]],
    kinds: Sequence[str],
    policies: Sequence[str],
    number: int,
) -> list[float]:
    pair = zip(kinds, policies, strict=True)
    started = [start_kernel(kernels, kind, REAL_SECONDS, envs[policy]) for kind, policy in pair]
    return [float(process.communicate()[0]) for process in started]


def simulated(
    models: ThreadModels, kinds: Sequence[str], policies: Sequence[str], number: int
) -> list[float]:
    chance, cores = random.Random(f"{kinds} {number}"), models.width
    tenants = [
        replace(program(kind, cores, chance), policy=policy, models=[models])
        for kind, policy in zip(kinds, policies, strict=True)
    ]
    return simulate(Node(cores), tenants, [cores] * SIMULATED_SECONDS, number)


def study(title: str, pairing: Pairing, rounds: int) -> None:
    print(f"\n{title}: speed-up over both under the default")
    print(f"{'':<40}" + "".join(f"{policy:>13}" for policy in POLICIES[1:]))
    one_sided = []
    for kinds in product(KINDS, repeat=2):
        one_sided += [
            {p: pairing(kinds, (p, "default"), n) for p in POLICIES} for n in range(rounds)
        ]
        if kinds[0] <= kinds[1]:
            rows = [{p: pairing(kinds, (p, p), n) for p in POLICIES} for n in range(rounds)]
            both = (geometric_mean(gain(rows, p, whose) for whose in (0, 1)) for p in POLICIES[1:])
            print(
                f"{'both use it: ' + ' and '.join(kinds):<40}"
                + "".join(f"{x:>13.2f}" for x in both)
            )
    for whose, name in enumerate(("only one uses it: that one", "only one uses it: its neighbour")):
        cells = "".join(f"{gain(one_sided, p, whose):>13.2f}" for p in POLICIES[1:])
        print(f"{name:<40}{cells}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help=KEEP_HELP)
    parser.add_argument("--rounds", type=int, default=2, help="of real runs")
    options = parser.parse_args()
    with working_folder(options.keep) as folder:
        (kb, cores), kernels = trained(TRAINING, folder), build("gcc", "kernels", folder)
        envs = policy_environments(POLICIES, kb)
        study(f"Real, {cores} processors", partial(real, kernels, envs), options.rounds)
    for width in sorted({cores, *WIDTHS}):
        study(f"Simulated, {width} cores", partial(simulated, train(width)), SIMULATED_PAIRS)


if __name__ == "__main__":
    main()
