"""A node's energy counters under /sys: HPE Cray's pm_counters, and the kernel's powercap.

The meter loads this file by itself, once for each task, so it imports little.
"""

import os
import time

POLL_SECONDS = 10.0
_MOST_WATTS = 1000  # of one zone, which gives the least time in which its counter can go round
_LEAST_UPDATES = 10  # of a counter, within a measurement
_CRAY_HZ, _RAPL_HZ = 10, 1000
_FRESH_ATTEMPTS = 5

# Joules so far, the time, and a number that changes whenever count was lost.
Reading = tuple[float, float, int]


class NoEnergy(Exception):
    """Says why energy cannot be measured."""


class Source:
    name = ""
    least_seconds = 0.0

    def read(self) -> Reading:
        raise NotImplementedError

    def since(self, first: Reading) -> tuple[float, float]:
        """Joules and seconds."""
        last = self.read()
        joules, seconds = last[0] - first[0], last[1] - first[1]
        if last[2] != first[2] or joules < 0:
            raise NoEnergy(f"{self.name} lost count during the run")
        return self.checked(joules, seconds), seconds

    def checked(self, joules: float, seconds: float) -> float:
        if seconds < self.least_seconds:
            raise NoEnergy(f"{self.name} cannot measure a run of under {self.least_seconds:g} s")
        if not joules:
            raise NoEnergy(f"{self.name} counted nothing during the run")
        return joules


class Cray(Source):
    """`energy` is the whole node's, as in `86329049 J 1679489427538236 us`."""

    name = "Cray's pm_counters"

    def __init__(self, root: str) -> None:
        self._folder = f"{root}/cray/pm_counters"
        if not os.path.isdir(self._folder):
            raise NoEnergy(f"there is no {self._folder}")
        has_rate = os.path.exists(rate := f"{self._folder}/raw_scan_hz")
        self.least_seconds = _LEAST_UPDATES / ((has_rate and _number(rate)) or _CRAY_HZ)
        self.read()

    def read(self) -> Reading:
        """The files belong together if `freshness` has not changed. `startup` marks a restart."""
        for _ in range(_FRESH_ATTEMPTS):
            before, joules, startup, after = (
                _number(f"{self._folder}/{name}")
                for name in ("freshness", "energy", "startup", "freshness")
            )
            if before == after:
                return joules, time.monotonic(), startup
        raise NoEnergy(f"{self._folder} changed during each reading")


class Powercap(Source):
    """Processors and their memory. It must be read every POLL_SECONDS, since its counters wrap."""

    name = "powercap"
    least_seconds = _LEAST_UPDATES / _RAPL_HZ

    def __init__(self, root: str) -> None:
        folder = f"{root}/class/powercap"
        names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
        # AMD's have this name too. intel-rapl-mmio counts a package a second time.
        zones = [f"{folder}/{name}" for name in names if name.startswith("intel-rapl:")]
        # A package includes its zones `core` and `uncore`, but not `dram`. `psys` overlaps all.
        self._zones = [z for z in zones if _text(f"{z}/name").startswith(("package-", "dram"))]
        if not self._zones:
            raise NoEnergy(f"{folder} has no processor's zone")
        self._ranges = [_number(f"{zone}/max_energy_range_uj") for zone in self._zones]
        self._counts, self._read_at = self._read_counts(), time.monotonic()
        self._total = self._losses = 0

    def read(self) -> Reading:
        counts, now = self._read_counts(), time.monotonic()
        for count, before, limit in zip(counts, self._counts, self._ranges, strict=True):
            self._total += count - before + limit * (count < before)
        self._losses += now - self._read_at > min(self._ranges) / 1e6 / _MOST_WATTS
        self._counts, self._read_at = counts, now
        return self._total / 1e6, now, self._losses

    def _read_counts(self) -> list[int]:
        return [_number(f"{zone}/energy_uj") for zone in self._zones]


def find_counters() -> Source:
    reasons = []
    for kind in (Cray, Powercap):
        try:
            return kind(os.environ.get("HPCTUNE_SYSFS") or "/sys")
        except NoEnergy as reason:
            reasons.append(str(reason))
    raise NoEnergy("; ".join(reasons))


class TaskEnergy:
    """What its node uses while a task runs. It never raises, since the task may be a real job's."""

    def __init__(self) -> None:
        self._problem, self._due = "", time.monotonic() + POLL_SECONDS
        try:
            self._source = find_counters()
            self._first = self._source.read()
        except (NoEnergy, OSError) as error:
            self._problem = str(error)

    def poll(self) -> None:
        if time.monotonic() > self._due:
            self._due = time.monotonic() + POLL_SECONDS
            self.used()

    def used(self) -> tuple[float, float] | str:
        """Joules and seconds, or why they are unknown."""
        try:
            return self._problem or self._source.since(self._first)
        except NoEnergy as error:
            return str(error)


def _text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read(256).decode(errors="replace")
    except PermissionError:
        raise NoEnergy(f"this user may not read {path}") from None
    except OSError as error:
        raise NoEnergy(f"cannot read {path}: {error.strerror}") from None


def _number(path: str) -> int:
    word, *_ = _text(path).split() or [""]
    if not word.isdecimal():
        raise NoEnergy(f"{path} has {word[:40]!r} in place of a number")
    return int(word)
