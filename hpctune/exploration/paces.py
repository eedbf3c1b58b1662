"""For a campaign with [progress]: the work that a trial is to cover, and the rate that it needs."""

from collections.abc import Collection, Iterable
from operator import attrgetter

import numpy as np
from msgspec.structs import replace

from hpctune.exploration.pruning import may_lead, size_of
from hpctune.knowledge.points import Histories, Points, has_worked, summarise
from hpctune.knowledge.records import Observation, Summary
from hpctune.knowledge.selection.ranking import Ranking
from hpctune.learning.progress.pace import Pace
from hpctune.spec.search_space.columns import constant_columns
from hpctune.spec.search_space.expressions import Expression
from hpctune.spec.trial.metrics import NODE_HOURS
from hpctune.spec.values import Configuration, key_of

_FROM_PROGRESS = {"rate", "startup", "time", NODE_HOURS}
_SPEED_UPS = 2 ** np.linspace(-10, 10, 2001)  # over the leader's rate
_STARTUPS = np.array([0.0, 1.0, 1e3])[:, None]
_SLOWEST_NODE = 0.5  # its share of the leader's rate, until a trial on it shows otherwise
_CLEARLY_SLOWER = 1.05


def pace_of(study: Iterable[Observation]) -> Pace | None:
    """One that prunes nothing. None until a trial of a campaign has chosen the stretch."""
    good = [o for o in study if o.status == "ok" and o.stretch and o.origin == "campaign"]
    if not good or not (stretch := min(good, key=attrgetter("time")).stretch):
        return None
    return Pace(stretch=stretch, startup=max(o.stretch.startup for o in good if o.stretch))


class Paces:
    """For one study, whose histories it watches. Each size has its own leader, as for cutoffs.

    `own_metrics` are the campaign file's, which may have the name of a built-in one.
    """

    def __init__(
        self, summary: Summary, histories: Histories, may_prune: bool, own_metrics: Collection[str]
    ) -> None:
        self._summary, self._histories = summary, histories
        self._objective = Expression(summary.goal.objective)
        self._sought = self._objective.names & set(summary.metrics)
        is_decided = self._sought <= _FROM_PROGRESS - set(own_metrics)
        self._prunes = may_prune and is_decided and bool(self._sought)
        self._prunes &= not summary.goal.has_several
        self._reopened: set[str] = set()
        self._ranked: tuple[int, list[list[Observation]], Ranking] | None = None

    def shared(self) -> Pace | None:
        return pace_of(o for history in self._histories.values() for o in history)

    def of(self, knobs: Configuration, host: str, is_exploring: bool) -> Pace | None:
        """What has worked before is not pruned, and nor is the baseline."""
        if not (pace := self.shared()):
            return None
        history = self._histories.get(key_of(knobs), ())
        is_safe = knobs == self._summary.baseline or has_worked(history)
        rate = self._needed(knobs, host) if is_exploring and not is_safe else 0.0
        own = (o.stretch for o in history if o.status == "ok" and o.stretch)
        seconds = max(stretch.seconds for stretch in (pace.stretch, *own))
        return replace(pace, stretch=replace(pace.stretch, seconds=seconds), rate=rate)

    def to_reopen(self) -> list[Configuration]:
        """What was pruned and could win after all, under another goal or leader. Each only once."""
        reopened = []
        for *_, last in self._histories.values():
            if last.status == "pruned" and last.id not in self._reopened:
                rate = last.stretch.rate if last.stretch else 0.0
                if _CLEARLY_SLOWER * rate >= self._needed(last.knobs, last.host):
                    self._reopened.add(last.id)
                    reopened.append(last.knobs)
        return reopened

    def _needed(self, knobs: Configuration, host: str) -> float:
        """The least rate at which it matches the leader, with whichever start-up suits the goal."""
        if not self._prunes:
            return 0.0
        histories, ranking = self._ranking()
        size = size_of(self._summary, knobs)
        is_like = np.array([size_of(self._summary, h[0].knobs) == size for h in histories], bool)
        rows = np.flatnonzero(is_like & may_lead(ranking) & np.isfinite(ranking.cost))
        if not len(rows):
            return 0.0
        row = int(rows[ranking.cost[rows].argmin()])
        if not (runs := [o.stretch for o in histories[row] if o.status == "ok" and o.stretch]):
            return 0.0
        rate, startup = np.mean([(run.rate, run.startup) for run in runs], axis=0)
        costs = self._costs(ranking.points, row, knobs, rate, startup)
        matches = np.flatnonzero((costs <= ranking.cost[row]).any(axis=0))
        if not len(matches) or not matches[0]:
            return 0.0
        like = (o for at in np.flatnonzero(is_like) for o in histories[at] if o.status == "ok")
        here = max((o.stretch.rate for o in like if o.stretch and o.host == host), default=0)
        return float(_SPEED_UPS[matches[0] - 1] * np.clip(here, _SLOWEST_NODE * rate, rate))

    def _costs(
        self, points: Points, leader: int, knobs: Configuration, rate: float, startup: float
    ) -> np.ndarray:
        """The goal's, for each start-up and speed-up."""
        speed_ups, startups = (a.ravel() for a in np.broadcast_arrays(_SPEED_UPS, _STARTUPS))
        known = points.columns(self._objective.names).items()
        columns = {name: np.broadcast_to(c, len(points))[[leader]] for name, c in known}
        columns |= constant_columns(knobs)
        seconds = float(points.mean["time"][leader])
        times = startups + max(seconds - startup, 0) / speed_ups
        trial = {"rate": rate * speed_ups, "startup": startups, "time": times}
        if NODE_HOURS in self._sought:
            trial[NODE_HOURS] = times / seconds * points.mean[NODE_HOURS][leader]
        columns |= {name: trial[name] for name in self._sought}
        costs = self._summary.goal.sign * self._objective.numbers(columns)
        return np.broadcast_to(costs, len(times)).reshape(len(_STARTUPS), -1)

    def _ranking(self) -> tuple[list[list[Observation]], Ranking]:
        count = sum(map(len, self._histories.values()))
        if not self._ranked or self._ranked[0] != count:
            working = [history for history in self._histories.values() if has_worked(history)]
            points = summarise(self._summary, working, adjusts=False)
            self._ranked = count, working, Ranking(points, self._summary.goal)
        return self._ranked[1:]
