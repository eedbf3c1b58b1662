"""Programs and load patterns for simulated nodes. Programs are generated, or follow measured
curves.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

from hpctune.learning.threads.features import CodeCounts

from simulator.curves import Curve, Programs
from simulator.node import Region, Tenant

SECONDS, WORKLOAD_SECONDS, PROCESSOR_SECONDS = 30, 2, 10
# How many programs, and their threads together as a share of the cores.
WORKLOADS = {"small": ((1, 2), (0.1, 0.5)), "large": ((3, 6), (0.5, 1.5))}
KINDS = ("compute", "memory", "barriers", "imbalanced", "fine", "mixed")


@dataclass(frozen=True)
class Scenario:
    program: Tenant
    neighbours: list[Tenant]
    processors: list[int]  # in each second


def program(kind: str, cores: int, chance: random.Random) -> Tenant:
    """One to five regions. Their code says only a little about how they behave."""
    regions = []
    for _ in range(chance.randint(3, 5) if kind == "mixed" else chance.randint(1, 3)):
        own = chance.choice(KINDS[:-1]) if kind == "mixed" else kind
        memory = chance.uniform(0.5, 0.95) if own == "memory" else chance.uniform(0, 0.2)
        code = _code(memory, chance)
        work = _spread(2e-5, 1e-3, chance) if own == "fine" else cores * _spread(1e-4, 1e-2, chance)
        regions.append(
            Region(
                work=work,
                code=code,
                memory=memory,
                imbalance=chance.uniform(0.3, 1.5)
                if own == "imbalanced"
                else chance.uniform(0, 0.1),
                phases=round(_spread(10, 200, chance)) if own == "barriers" else 1,
                calls=chance.randint(5, 40) if own == "fine" else 1,
            )
        )
    serial = sum(region.work * region.calls for region in regions) * chance.uniform(0, 0.1) / cores
    return Tenant(regions, cores, serial=serial)


def measured_program(curves: Sequence[Curve], threads: int, chance: random.Random) -> Tenant:
    """One to three regions, each with the curve of one input.

    The measurements are of whole runs, so a region's length, barriers and code are drawn.
    """
    regions = []
    for curve in chance.choices(curves, k=chance.randint(1, 3)):
        seconds = _spread(5e-5, 2e-2, chance)  # with the best team
        phases = round(_spread(1, seconds / 2e-5, chance)) if chance.random() < 1 / 3 else 1
        code = _code(1 - curve[-1] / len(curve), chance)
        regions.append(Region(seconds * max(curve), code, phases=phases, speed_ups=curve))
    return Tenant(regions, threads)


def workload_widths(workload: str, cores: int, chance: random.Random) -> list[int]:
    programs, share = WORKLOADS[workload]
    count, threads = chance.randint(*programs), cores * chance.uniform(*share)
    return [max(round(threads / count), 1)] * count


def scenario(
    kind: str,
    cores: int,
    workload: str,
    is_failing: bool,
    seed: int,
    measured: Programs | None = None,
    period: int = WORKLOAD_SECONDS,
) -> Scenario:
    """`is_failing`: processors go and come back. With `measured`, `kind` is one of its programs."""

    def drawn(name: str, threads: int) -> Tenant:
        if measured:
            return measured_program(measured[name], threads, chance)
        return program(name, threads, chance)

    chance = random.Random(f"{kind} {cores} {workload} {is_failing} {seed}")
    own, neighbours = drawn(kind, cores), []
    for start in range(0, SECONDS, period):
        for width in workload_widths(workload, cores, chance):
            other = drawn(chance.choice(list(measured or KINDS[:4])), width)
            neighbours.append(Tenant(other.regions, width, arrives=start, leaves=start + period))
    stretches = [cores, round(cores * chance.uniform(0.25, 0.75)), cores]
    processors = [stretches[at // PROCESSOR_SECONDS * is_failing] for at in range(SECONDS)]
    return Scenario(own, neighbours, processors)


def _code(stalls: float, chance: random.Random) -> CodeCounts:
    """A region that stalls for more of its time tends to have more loads and stores."""
    instructions = round(_spread(30, 1500, chance))
    accesses = max(chance.gauss(0.18 + 0.15 * stalls, 0.08), 0.02)
    branches = chance.uniform(0.05, 0.2)
    return CodeCounts(round(accesses * instructions), round(branches * instructions), instructions)


def _spread(low: float, high: float, chance: random.Random) -> float:
    return math.exp(chance.uniform(math.log(low), math.log(high)))
