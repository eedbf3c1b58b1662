"""A campaign's progress: a bar on a terminal, plain lines in a job log."""

import logging
import os
import sys
import time
from datetime import timedelta

from hpctune.campaign.loop.progress import Progress
from hpctune.exploration.cost.wording import roughly
from hpctune.knowledge.records import Observation
from hpctune.knowledge.selection.wording import metric_name, quantity
from hpctune.spec.values import describe

_log = logging.getLogger(__name__)
_FAILURES_SHOWN = 20


class Lines:
    def __init__(self) -> None:
        self._failures = self._shown = 0
        self._began = self._due = time.monotonic()

    def trial_failed(self, observation: Observation) -> None:
        self._failures += 1
        if self._failures <= _FAILURES_SHOWN:
            trial = describe(observation.knobs | observation.input)
            _log.info("%s on %s: %s", trial, observation.host, observation.reason)
        if self._failures == _FAILURES_SHOWN:
            _log.info("for further failures, see `hpctune campaign status`")

    def show(self, progress: Progress) -> None:
        now, done = time.monotonic(), progress.done + progress.small
        if done > self._shown and now >= self._due:
            # Ever rarer, down to one a minute, so that the log of a long campaign stays short.
            self._shown, self._due = done, now + min(1 + (now - self._began) / 10, 60)
            _log.info("%s", _described(progress))

    def close(self) -> None:
        """Lines need no ending."""


class Bar(Lines):
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console
        from rich.table import Column

        super().__init__()
        rest = Column(overflow="fold", ratio=1)
        # Redrawn only from the loop: a thread that draws would take CPU from the trial.
        self._bar = progress.Progress(
            progress.BarColumn(bar_width=16),
            progress.TextColumn("{task.description}", markup=False, table_column=rest),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            expand=True,
        )
        self._task = self._bar.add_task("")
        self._text = ""

    def show(self, progress: Progress) -> None:
        text = _described(progress)
        if text != self._text:
            self._text = text
            self._bar.update(
                self._task, completed=progress.done, total=progress.total, description=text
            )
            self._bar.start()
            self._bar.refresh()

    def close(self) -> None:
        if self._text:
            self._bar.stop()


def open_watcher() -> Lines:
    return Bar() if sys.stderr.isatty() and os.environ.get("TERM") != "dumb" else Lines()


def _described(progress: Progress) -> str:
    small = f" and {progress.small} on small inputs" if progress.small else ""
    parts = [
        f"{progress.done}/{progress.total} trials{small}",
        "confirming" * progress.is_confirming,
    ]
    if progress.seconds_left is not None:
        parts.append(f"{timedelta(seconds=round(progress.seconds_left))} left")
    if progress.node_hours is not None:
        parts.append(f"about {roughly(progress.node_hours)} node-hours in all")
    if best := progress.best:
        row, objective = best.choice.row, best.goal.objective
        value = quantity(objective, best.goal.sign * best.estimate(row).mean)
        setting = describe(best.points.applying(row) | best.points.input[row])
        missing = " (misses a constraint)" if best.choice.relaxed else ""
        parts.append(
            f"best {metric_name(best.points, row, objective)} {value}{missing} at {setting}"
        )
    return ", ".join(filter(None, parts))
