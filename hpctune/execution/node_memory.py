"""What all of a trial's tasks on a node held together, and how fast that was still growing."""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hpctune.execution.processes import gauge
from hpctune.shared_storage import names_in
from hpctune.spec.trial.metrics import MEMORY_GROWTH, NODE_MEMORY

_PARTS = 3  # of the trial's last two thirds. Memory grows if each has more than the one before
_LEAST_STEP = 2**19  # bytes, below which buffers fill


def gauge_words(folder: Path) -> tuple[str, ...]:
    """To put before each task."""
    return (sys.executable, "-I", "-S", gauge.__file__, str(folder))


def memory_metrics(folder: Path, steady: float) -> dict[str, float]:
    """Of the fullest node, and of the one that grows fastest in the last `steady` seconds, which
    follow the start-up. Nothing if no task was sampled."""
    by_node = defaultdict(list)
    for name in names_in(folder):
        if name.endswith(gauge.SUFFIX):
            lines = (folder / name).read_text().split("\n")[:-1]  # the last may be torn
            if lines:
                samples = np.array([line.split() for line in lines], dtype=float)
                by_node[name.partition(" ")[0]].append(samples)
    courses = list(map(_together, by_node.values()))
    if not courses:
        return {}
    return {
        NODE_MEMORY: max(float(held.max()) for _, held in courses),
        MEMORY_GROWTH: max(_growth(*course, steady) for course in courses),
    }


def _together(tasks: list[NDArray[np.float64]]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The times of the longest task's samples, and the bytes then. Shared memory counts once."""
    times = max(tasks, key=len)[:, 0]
    own = sum(np.interp(times, task[:, 0], task[:, 1]) for task in tasks)
    shared = np.max([np.interp(times, task[:, 0], task[:, 2]) for task in tasks], axis=0)
    return times, 1024 * (own + shared)


def _growth(times: NDArray[np.float64], held: NDArray[np.float64], steady: float) -> float:
    """In bytes a second. A step, as at the end of the start-up, is no growth."""
    length = min((times[-1] - times[0]) * 2 / 3, steady) / _PARTS
    ends = times[-1] - length * np.arange(_PARTS, -1, -1)
    peaks = np.maximum.accumulate(held)[np.searchsorted(times, ends, side="right") - 1]
    step = float(np.diff(peaks).min())
    return step / float(length) if step >= _LEAST_STEP else 0.0
