"""What the suspension of a job means for a trial, and for the campaign's own clock."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hpctune.execution.processes.stopwatch import TICK_SECONDS, Stopwatch
from hpctune.execution.trial import Outcome
from hpctune.spec.trial.recipe import Recipe

OWN_CLOCKS = (
    "the job is suspended again and again. `time` leaves that out, but a time that the program "
    "prints may count it"
)
_TOLERANCE = 0.01
_SIGNALLING_SECONDS = 2.0  # Slurm stops some of a job's processes this much earlier than the rest


def is_disturbed(outcome: Outcome, recipe: Recipe) -> bool:
    """Whether a suspension may have changed the result, although it is not in `time`."""
    if outcome.suspended and outcome.status not in ("ok", "pruned"):
        return True  # a connection or a watchdog may have timed out
    error = outcome.suspended if recipe.metrics else min(outcome.suspended, _SIGNALLING_SECONDS)
    return error > _TOLERANCE * outcome.elapsed


@contextmanager
def running_clock() -> Iterator[Callable[[], float]]:
    """Yields a clock like `time.monotonic` that stands still while this process is suspended."""
    ended, reading, latest = threading.Event(), (time.monotonic(), 0.0), 0.0

    def follow() -> None:
        nonlocal reading
        stopwatch = Stopwatch()
        while not ended.wait(TICK_SECONDS):
            stopwatch.tick()
            reading = time.monotonic(), stopwatch.suspended

    def clock() -> float:
        nonlocal latest
        ticked, suspended = reading  # after a suspension, the caller may be the first to wake
        latest = max(latest, min(time.monotonic(), ticked + 1) - suspended)
        return latest

    threading.Thread(target=follow, daemon=True).start()
    try:
        yield clock
    finally:
        ended.set()
