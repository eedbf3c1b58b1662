"""Turns what a watcher has found into its trial's outcome."""

from dataclasses import replace

from msgspec import structs

from hpctune.execution.processes.commands import Ended
from hpctune.execution.progress.watcher import ProgressWatcher
from hpctune.execution.progress.work import BadProgress
from hpctune.execution.trial import Outcome
from hpctune.learning.progress.pace import Reading, Stretch
from hpctune.spec.trial.metrics import NODE_HOURS


def with_missing_progress(outcome: Outcome, watcher: ProgressWatcher) -> Outcome:
    """For a command that has reached its timeout."""
    if watcher.counter.work is not None:
        return outcome
    reason = f"{outcome.reason}, and {watcher.patience.no_match()}"
    return replace(outcome, reason=reason, blames_progress=watcher.patience.saw_lines_repeat)


def with_progress(outcome: Outcome, ended: Ended, watcher: ProgressWatcher) -> Outcome:
    """For a command that has not failed."""
    elapsed = outcome.metrics["time"]
    outcome = replace(outcome, exit_status=None) if ended.timed_out else outcome
    if isinstance(watcher.problem, BadProgress):
        reason = f"[progress]: {watcher.problem}"
        log = watcher.seen()
        return replace(outcome, status="invalid", reason=reason, log=log, blames_progress=True)
    if watcher.problem:
        return replace(outcome, status="invalid", reason=str(watcher.problem))
    reading = watcher.reading or (None if ended.timed_out else _of_short_run(watcher, elapsed))
    if not reading:
        reason = "too slow to win" if watcher.verdict == "behind" else "ended before it had a rate"
        return replace(outcome, status="pruned", reason=reason)
    own = {"rate": reading.rate, "startup": reading.startup, "elapsed": elapsed}
    own[NODE_HOURS] = elapsed / 3600
    metrics = outcome.metrics | {name: own[name] for name in watcher.recipe.progress_metrics}
    if reading.time:
        metrics["time"] = reading.time
        if NODE_HOURS in metrics:
            metrics[NODE_HOURS] *= reading.time / elapsed
    stretch = structs.replace(reading.stretch, printing=watcher.printing, elapsed=elapsed)
    outcome = replace(outcome, metrics=metrics | (watcher.metrics or {}), stretch=stretch)
    if watcher.verdict == "behind":
        return replace(outcome, status="pruned", reason="too slow to win")
    is_cut_short = ended.timed_out and watcher.verdict == "go on" and watcher.pace is not None
    if is_cut_short or watcher.metrics is None:
        return replace(outcome, status="pruned", reason="ended before it could be compared")
    return replace(outcome, status="ok", reason=outcome.reason or reading.caveat)


def _of_short_run(watcher: ProgressWatcher, seconds: float) -> Reading:
    """Its lines came all at once, so its start-up cannot be told from its work."""
    work = watcher.counter.work or 1.0
    share = work / watcher.total if watcher.total else 1
    time = seconds / share if share < 0.5 else None
    interval = (seconds, time) if time else None
    shared = watcher.pace.stretch if watcher.pace else Stretch(start=0, end=work, is_whole=True)
    rate = work / seconds
    stretch = structs.replace(shared, rate=rate, startup=0, time_interval=interval)
    return Reading(rate=rate, startup=0, time=time, stretch=stretch, compared_until=work)
