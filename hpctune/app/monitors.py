"""What is measured of a step without the application's help."""

import os
from collections.abc import Collection
from pathlib import Path
from resource import RUSAGE_SELF, getpagesize, getrusage
from time import perf_counter

COSTLY = frozenset({"memory", "system_cpu"})  # they read /proc, which takes longer than some steps


class Monitors:
    __slots__ = ("_began", "_costly", "_cpu_seconds", "_ticks")

    def __init__(self, costly: Collection[str]) -> None:
        self._costly = costly
        if "system_cpu" in costly:
            self._ticks = _system_ticks()
        usage = getrusage(RUSAGE_SELF)
        self._cpu_seconds = usage.ru_utime + usage.ru_stime
        self._began = perf_counter()

    def read(self, items: float, recorded: dict[str, float]) -> dict[str, float]:
        """What the application has recorded comes first, also for `time`."""
        elapsed, usage = perf_counter() - self._began, getrusage(RUSAGE_SELF)
        cpu_seconds = usage.ru_utime + usage.ru_stime - self._cpu_seconds
        seconds = recorded.get("time", elapsed)
        metrics = {
            "time": seconds,
            "cpu_time": cpu_seconds,
            "max_rss": 1024.0 * usage.ru_maxrss,
            "throughput": items / (seconds or 1e-9),
            "process_cpu": cpu_seconds / (elapsed or 1e-9),
        }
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
        return metrics | recorded if recorded else metrics


def _system_ticks() -> tuple[int, int]:
    """Those in which a CPU was busy, and all."""
    with Path("/proc/stat").open("rb") as stat:
        ticks = list(map(int, stat.readline().split()[1:9]))
    return sum(ticks) - ticks[3] - ticks[4], sum(ticks)
