"""Measures run time, which leaves out the time for which a job is suspended.

Slurm suspends with SIGSTOP or a cgroup's freezer, and a process sees neither. But one that means to
wake every tick sees that it has overslept. The supervisor and the meter load this file by itself.
"""

import os
import resource
import time

TICK_SECONDS = 0.1
_LEAST_GAP, _LEAST_GAP_WITHOUT_SIGNAL = 0.1, 1.0
_SECONDS_PER_PAGE_FAULT = 0.05  # on a node that swaps


class Stopwatch:
    """One thread calls `tick` whenever it wakes, and sleeps for TICK_SECONDS at most."""

    def __init__(self) -> None:
        self.seconds = 0.0  # up to the latest tick
        self._skipped = 0.0
        self._stopped: float | None = None  # for how long the command has been
        self._busy, self.ticked = _busy_seconds(), time.monotonic()

    @property
    def suspended(self) -> float:
        return self._skipped + (self._stopped or 0)

    @property
    def running(self) -> float:
        """Like `seconds`, but it stands still while the command is stopped."""
        return self.seconds - (self._stopped or 0)

    def tick(self, got_sigcont: bool = False) -> None:
        ticked, self.ticked = self.ticked, time.monotonic()
        busy, self._busy = self._busy, _busy_seconds()
        elapsed = self.ticked - ticked
        # A trial that overloads its node keeps this thread waiting too, and that time counts.
        gap = elapsed - TICK_SECONDS - (self._busy - busy)
        if gap < (_LEAST_GAP if got_sigcont else _LEAST_GAP_WITHOUT_SIGNAL):
            gap = 0
        self.seconds += elapsed - gap
        self._skipped += gap
        if self._stopped is not None:
            self._stopped += elapsed - gap

    def note(self, status: int) -> bool:
        """Takes in the command's wait status, and says whether it has ended.

        A stop is taken off only once the command goes on, so one that never does times out.
        """
        if os.WIFSTOPPED(status):
            self._stopped = self._stopped or 0.0
            return False
        stopped, self._stopped = self._stopped or 0.0, None
        self.seconds -= stopped
        self._skipped += stopped
        return not os.WIFCONTINUED(status)


def _busy_seconds() -> float:
    """What this thread has spent neither asleep nor suspended."""
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_majflt
    try:
        with open("/proc/thread-self/schedstat", "rb", buffering=0) as file:
            waiting_for_cpu = int(file.read(100).split()[1]) / 1e9
    except OSError:
        waiting_for_cpu = 0
    return time.process_time() + waiting_for_cpu + faults * _SECONDS_PER_PAGE_FAULT
