"""What all of a trial's processes on a node held together, and how fast that was still growing."""

import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hpctune.execution.processes import gauge
from hpctune.execution.processes.memory import Series
from hpctune.shared_storage import names_in
from hpctune.spec.trial.metrics import MEMORY_GROWTH, NODE_MEMORY

Numbers = NDArray[np.float64]
_PARTS = 3  # of the last two thirds of the work. Memory grows if each has more than the one before
_LEAST_REST = 0.25  # of a part. The program's ending may take that long
_LEAST_STEP = 2**19  # bytes, below which buffers fill
_TASKS_BUFFERS = 2**20  # bytes that each task may add so in a part, or in a second if that is less


def gauge_words(folder: Path) -> tuple[str, ...]:
    """To put before each task of a launcher that `{launch}` does not start."""
    return (sys.executable, "-I", "-S", gauge.__file__, str(folder))


def gauged(folder: Path) -> list[Series]:
    found = []
    for name in (name for name in names_in(folder) if name.endswith(gauge.SUFFIX)):
        lines = map(str.split, (folder / name).read_text().split("\n")[:-1])  # the last may be torn
        samples = [(float(at), int(own), int(most), int(part)) for at, own, most, part in lines]
        found.append((name.partition(" ")[0], samples))
    return found


def memory_metrics(series: Iterable[Series], steady: float = np.inf) -> dict[str, float]:
    """Of the fullest node, and of the one that grows fastest in the last `steady` seconds, which
    follow the start-up. Nothing if nothing was sampled."""
    by_node = defaultdict(list)
    for node, samples in series:
        if samples:
            by_node[node].append(np.array(samples, dtype=float))
    if not (nodes := list(map(_together, by_node.values()))):
        return {}
    counts = map(len, by_node.values())
    return {
        NODE_MEMORY: max(float(held.max()) for _, held in nodes),
        MEMORY_GROWTH: max(
            _growth(*node, steady, tasks) for node, tasks in zip(nodes, counts, strict=True)
        ),
    }


def _together(tasks: list[Numbers]) -> tuple[Numbers, Numbers]:
    """The times of all samples, and the bytes then. A sample holds until its task's next."""
    times = np.unique(np.concatenate([task[:, 0] for task in tasks]))
    private, mapped, parts = np.zeros((3, len(times)))
    for task in tasks:
        latest = np.searchsorted(task[:, 0], times, side="right") - 1
        private += np.append(task[:, 1], 0)[latest]
        mapped = np.maximum(mapped, np.append(task[:, 2], 0)[latest])
        # A task's part falls when another maps the same pages, at some time between two readings.
        read = task[task[:, 3] >= 0]
        before = np.append(read[:, 3], 0)[np.searchsorted(read[:, 0], times, side="right") - 1]
        parts += np.minimum(before, np.append(read[:, 3], np.inf)[read[:, 0].searchsorted(times)])
    return times, 1024 * (private + np.maximum(mapped, parts))


def _growth(times: Numbers, held: Numbers, steady: float, tasks: int) -> float:
    """In bytes a second. Neither a step nor a ramp that has ended is growth, since a job's
    length would turn either into gigabytes."""
    last = int(np.flatnonzero(held).max(initial=0))
    times, peaks = times[: last + 1], np.maximum.accumulate(held[: last + 1])
    length = min(times[-1] - times[0], steady) * 2 / 3 / _PARTS
    ends = times[-1] - length * np.arange(_PARTS, -1, -1)
    step = float(np.diff(peaks[np.searchsorted(times, ends, side="right") - 1]).min())
    least_step = max(_LEAST_STEP, tasks * _TASKS_BUFFERS * min(length, 1))
    if step < least_step:
        return 0.0
    has_risen = np.diff((peaks[-1] - peaks) // least_step, prepend=np.inf) < 0
    rises = times[has_risen & (times > ends[0])]
    has_ended = times[-1] - rises[-1] > max(2 * np.diff(rises).max(), _LEAST_REST * length)
    return 0.0 if has_ended else step / float(length)
