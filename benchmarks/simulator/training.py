"""A training campaign on a simulated node."""

from collections.abc import Mapping, Sequence

import numpy as np

from hpctune.learning.threads.cases import Case
from hpctune.learning.threads.features import CodeCounts, Reading
from hpctune.threads.training.recordings import RecordedRegion, Recording, cases_of
from hpctune.threads.training.sweep import NO_WORKLOAD, Setting, all_settings, sampled

from simulator.node import Node, Region, call_of

_WORKLOADS = {"compute": 0.0, "memory": 0.9, "barriers": 0.0}  # how memory-bound each is
_READINGS = 4


def kernels(processors: int) -> dict[str, list[Region]]:
    """Those of campaigns/threads.toml. Work and code features are as measured on two cores."""
    return {
        "compute": [
            Region(3.2e-3 * processors, CodeCounts(6, 8, 45)),
            Region(6e-4 * processors, CodeCounts(7, 8, 44)),
        ],
        "particles": [
            Region(4.8e-4 * processors, CodeCounts(7, 9, 49)),
            Region(1e-6 * processors, CodeCounts(7, 7, 38)),
        ],
        "stream": [
            Region(1.6e-3 * processors, CodeCounts(8, 7, 36), memory=0.9),
            Region(1.8e-3 * processors, CodeCounts(8, 7, 37), memory=0.9),
        ],
        "gather": [Region(7e-4 * processors, CodeCounts(8, 7, 40), memory=0.6)],
        "barriers": [Region(4.3e-4 * processors, CodeCounts(8, 12, 61), phases=41)],
        "imbalanced": [
            Region(6e-4 * processors, CodeCounts(6, 9, 56), imbalance=1),
            Region(6e-5 * processors, CodeCounts(7, 9, 55), imbalance=1),
        ],
        "small": [
            Region(2.3e-4, CodeCounts(5, 8, 44)),
            Region(1e-4, CodeCounts(6, 7, 32), calls=5),
        ],
        "tiny": [
            Region(6e-6, CodeCounts(5, 8, 44), calls=20),
            Region(1e-6, CodeCounts(6, 7, 32), calls=20),
        ],
    }


def simulated_cases(
    node: Node, budget: int = 3000, programs: Mapping[str, Sequence[Region]] | None = None
) -> list[Case]:
    """Without `programs`, of the bundled kernels."""
    generator, width = np.random.default_rng(0), node.cores
    settings = all_settings(programs or kernels(width), _WORKLOADS, width)
    recordings = {}
    for setting in sampled(settings, width, budget, 0):
        program = (programs or kernels(setting.processors))[setting.program]
        recordings[setting] = {
            team: _trial(node, program, setting, *team, generator) for team in setting.teams(width)
        }
    return cases_of(recordings, width)


def _trial(
    node: Node,
    program: Sequence[Region],
    setting: Setting,
    threads: int,
    waiting: str,
    generator: np.random.Generator,
) -> Recording:
    processors, workload = setting.processors, setting.workload_threads
    memory = 0 if setting.workload == NO_WORKLOAD else _WORKLOADS[setting.workload]
    # Real trials scatter far more once threads share CPUs.
    noise = node.noise * (2.5 if threads + workload > processors else 0.5)
    regions, busy, total = [], 0.0, 0.0
    for number, region in enumerate(program):
        others = (workload, workload * memory)
        seconds, runnable = call_of(node, region, threads, waiting == "spin", processors, others)
        seconds *= generator.lognormal(0, noise)
        regions.append(RecordedRegion(str(number), region.code, 10 * region.calls, seconds))
        busy, total = busy + runnable * seconds * region.calls, total + seconds * region.calls
    readings = []
    for seen in workload * generator.lognormal(0, noise / 2, _READINGS):
        queue = seen + busy / total
        readings.append(Reading(seen, processors, queue, queue, queue, 2**32, 2**22))
    return Recording(regions, readings)
