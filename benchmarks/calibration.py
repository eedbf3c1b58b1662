"""Fits the simulated node to real training trials, and states its error on other programs."""

import argparse
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from hpctune.knowledge.history import load_history
from hpctune.learning.threads.features import CodeCounts
from hpctune.threads.training.recordings import recordings_in
from hpctune.threads.training.sweep import NO_WORKLOAD, Setting

from harness import cost_of, interleaved, report
from openmp import KEEP_HELP, PROGRAMS, TRAINING, build, trained, working_folder
from simulator.node import Node, Region, call_of
from simulator.training import kernels

FITTED = ("wake_delay", "slice", "lockout", "unevenness")
_EMPTY_REGIONS = 50_000
_SPINNING = "loaded, spinning"
_ANY = Region(0, CodeCounts(0, 0, 0))
# What the source of programs/kernels.c says of them. Only their work is measured.
HELD_OUT = {
    "compute": [_ANY],
    "memory": [_ANY._replace(memory=0.9)],
    "imbalanced": [_ANY._replace(imbalance=1)],
    "tiny": [_ANY],
    "sweeps": [_ANY._replace(phases=51)],
}


class Measurement(NamedTuple):
    """Of one program, team and amount of load. A wait for a CPU often falls into the region after
    the one that caused it, so a program's regions count together."""

    program: str
    regions: list[Region]
    threads: int
    spins: bool
    workload_threads: int
    seconds: list[float]  # for a round of all regions, beside each workload

    @property
    def kind(self) -> str:
        if not self.workload_threads:
            return "idle"
        if self.threads == 1:
            return "loaded, one thread"
        return _SPINNING if self.spins else "loaded, sleeping"

    def error(self, node: Node) -> float:
        others = (self.workload_threads, 0.3 * self.workload_threads)
        simulated = sum(
            region.calls * call_of(node, region, self.threads, self.spins, node.cores, others)[0]
            for region in self.regions
        )
        return float(np.log(simulated / statistics.geometric_mean(self.seconds)))


def measurements(kb: Path, known: Mapping[str, Sequence[Region]], cores: int) -> list[Measurement]:
    recordings = recordings_in(load_history(kb).trials())
    found: dict[object, Measurement] = {}
    for setting in (each for each in recordings if each.processors == cores):
        alone = recordings[Setting(setting.program, NO_WORKLOAD, 0, cores)][1, "spin"].regions
        repeated = [each for each in alone if each.calls > 1]
        regions = {
            first.region: region._replace(work=first.seconds)
            for first, region in zip(repeated, known[setting.program], strict=True)
        }
        for (threads, waiting), recording in recordings[setting].items():
            seconds = {each.region: each.seconds for each in recording.regions}
            if seconds.keys() >= regions.keys():
                key = (threads, waiting == "spin", setting.workload_threads)
                entry = Measurement(setting.program, list(regions.values()), *key, [])
                total = sum(region.calls * seconds[name] for name, region in regions.items())
                found.setdefault((setting.program, key), entry).seconds.append(total)
    # The idle run with one thread is what gave the work.
    return [m for m in found.values() if m.threads > 1 or m.workload_threads]


def meeting_seconds(folder: Path) -> dict[str, Any]:
    """From empty regions on the idle node, whose threads spin or sleep."""
    command = [build("gcc", "kernels", folder), "empty", str(_EMPTY_REGIONS)]
    waiting = {"barrier": ["env"], "wake": ["env", "OMP_WAIT_POLICY=passive"]}
    runs = {name: partial(cost_of, [*env, *command], folder) for name, env in waiting.items()}
    return {name: cost.seconds / _EMPTY_REGIONS for name, cost in interleaved(runs, 5).items()}


def fit(start: Node, measured: Sequence[Measurement]) -> Node:
    def node_at(logs: np.ndarray) -> Node:
        return replace(start, **dict(zip(FITTED, np.exp(logs).tolist(), strict=True)))

    first = np.log([getattr(start, name) for name in FITTED])
    result = least_squares(
        lambda logs: [each.error(node_at(logs)) for each in measured],
        first,
        bounds=(first - 4, first + 4),
        loss="soft_l1",
        f_scale=0.2,
    )
    return node_at(result.x)


def errors_left_out(start: Node, measured: Sequence[Measurement]) -> list[float]:
    """Each from a node that was fitted to the other programs."""
    programs = {each.program for each in measured}
    nodes = {name: fit(start, [m for m in measured if m.program != name]) for name in programs}
    return [each.error(nodes[each.program]) for each in measured]


def print_errors(title: str, measured: Sequence[Measurement], errors: Sequence[float]) -> None:
    print(f"\n{title}: the factor between simulated and real, as median and 90th percentile")
    groups: dict[str, list[tuple[float, list[float]]]] = {}
    for each, error in zip(measured, errors, strict=True):
        groups.setdefault(each.kind, []).append((abs(error), each.seconds))
    for kind, group in sorted(groups.items()):
        median, high = np.exp(np.percentile([error for error, _ in group], [50, 90]))
        scatter = [abs(np.log(real[0] / real[-1])) for _, real in group if len(real) > 1]
        between = f"; between two real trials {np.exp(np.median(scatter)):.2f}" if scatter else ""
        figure = f"{median:.3f} {high:.2f} of {len(group)}{between}"
        report(f"  {kind}", figure, "under 1.3" * (kind == _SPINNING), median < 1.3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help=KEEP_HELP)
    with working_folder(parser.parse_args().keep) as folder:
        site, cores = trained(TRAINING, folder)
        others, _ = trained(PROGRAMS / "held_out.toml", folder)
        shipped = Node(cores)
        start = replace(shipped, **meeting_seconds(folder))
        known = measurements(site, kernels(cores), cores)
        fitted = fit(start, known)
        for name in ("barrier", "wake", *FITTED):
            before, now = getattr(shipped, name), getattr(fitted, name)
            print(f"{name:<12}shipped {before:<10.3g}fitted {now:.3g}")
        held_out = measurements(others, HELD_OUT, cores)
        for name, node in (("shipped", shipped), ("fitted", fitted)):
            errors = [each.error(node) for each in held_out]
            print_errors(f"The {name} node, on other programs", held_out, errors)
        print_errors("Each bundled kernel, left out", known, errors_left_out(start, known))


if __name__ == "__main__":
    main()
