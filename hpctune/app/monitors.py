"""What is measured of a step without the application's help."""

import os
from collections.abc import Collection
from pathlib import Path
from resource import RUSAGE_SELF, getpagesize, getrusage
from time import perf_counter, process_time

from hpctune.app.step_energy import StepEnergy
from hpctune.spec.trial.metrics import JOULES

COSTLY = frozenset({"max_rss", "memory", "system_cpu", JOULES})  # they take longer than some steps


class Monitors:
    __slots__ = ("_began", "_costly", "_cpu_seconds", "_joules", "_ticks")

    def __init__(
        self, is_exploring: bool, costly: Collection[str], energy: StepEnergy | None
    ) -> None:
        """A step that explores has all of the `costly` ones."""
        self._costly = costly = COSTLY if is_exploring else costly
        self._joules = energy.begin(is_exploring) if energy and JOULES in costly else None
        if "system_cpu" in costly:
            self._ticks = _system_ticks()
        self._cpu_seconds = process_time()
        self._began = perf_counter()

    def read(self, items: float, recorded: dict[str, float]) -> dict[str, float]:
        """What the application has recorded comes first, also for `time`."""
        elapsed = perf_counter() - self._began
        cpu_seconds = process_time() - self._cpu_seconds
        metrics = {
            "time": elapsed,
            "cpu_time": cpu_seconds,
            "throughput": items / (recorded.get("time", elapsed) or 1e-9),
            "process_cpu": cpu_seconds / (elapsed or 1e-9),
        }
        if self._joules and JOULES not in recorded:
            metrics |= self._joules(elapsed)
        if self._costly:
            self._read_costly(metrics)
        metrics.update(recorded)
        return metrics

    def _read_costly(self, metrics: dict[str, float]) -> None:
        if "max_rss" in self._costly:
            metrics["max_rss"] = 1024.0 * getrusage(RUSAGE_SELF).ru_maxrss
        if "memory" in self._costly:
            pages = int(Path("/proc/self/statm").read_bytes().split()[1])
            metrics["memory"] = float(pages * getpagesize())
        if "system_cpu" in self._costly:
            busy, total = (
                now - then for now, then in zip(_system_ticks(), self._ticks, strict=True)
            )
            # The kernel counts in ticks of 10 ms, so a shorter step knows only of its own process.
            own = metrics["process_cpu"] / (os.cpu_count() or 1)
            metrics["system_cpu"] = min(busy / total if total > 0 else own, 1.0)


def _system_ticks() -> tuple[int, int]:
    """Those in which a CPU was busy, and all."""
    with Path("/proc/stat").open("rb") as stat:
        ticks = list(map(int, stat.readline().split()[1:9]))
    return sum(ticks) - ticks[3] - ticks[4], sum(ticks)
