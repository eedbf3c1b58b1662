"""When a trial has run too long to win."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from hpctune.knowledge.points import Histories, has_worked, summarise
from hpctune.knowledge.records import Observation, Summary
from hpctune.knowledge.selection.ranking import Ranking
from hpctune.spec.goal import Goal
from hpctune.spec.search_space.columns import Mask
from hpctune.spec.trial.metrics import NODE_HOURS
from hpctune.spec.values import Configuration, Key, key_of

# Past noise, and past what a cold file cache costs.
FACTOR, GRACE_SECONDS = 1.5, 1.0
_CLEARLY_SLOWER = 1.2
_SLOWEST_NODE = 2.0  # what a node may be slower by, until a trial on it shows otherwise


def is_about_time(goal: Goal) -> bool:
    """Time alone: with several objectives, a slow trial may be the best in another."""
    return goal.sign > 0 and not goal.has_several and goal.objective.strip() in ("time", NODE_HOURS)


def may_lead(ranking: Ranking) -> Mask:
    return ranking.meets_constraints & ranking.points.reliable & ~ranking.points.implausible


def size_of(summary: Summary, knobs: Configuration) -> Key:
    names = summary.sizing.names if summary.sizing else set()
    return key_of({name: knobs[name] for name in names & knobs.keys()})


@dataclass(frozen=True)
class _Leader:
    key: Key
    seconds: float
    output_words: str


class Cutoffs:
    """For one study, whose histories it watches.

    Each size of trial has its own leader, since a job may have room for only that size.
    """

    def __init__(self, summary: Summary, histories: Histories, is_on: bool, launches: bool) -> None:
        self._summary, self._histories = summary, histories
        self._is_on = is_on and is_about_time(summary.goal)
        self._baseline_key = key_of(summary.baseline or {})
        self._leaders: dict[Key, _Leader] = {}
        self._launches = launches
        self._launching: dict[Key, float] = {}  # seconds that a launcher adds, and `time` omits
        self._reopened: set[str] = set()
        self._quickest: dict[tuple[Key, str, str], float] = {}  # by size, host and output
        self._is_stale = True  # the leaders are to be found anew
        for observation in (o for history in histories.values() for o in history):
            self._note_node(observation)

    def of(self, knobs: Configuration, host: str) -> float | None:
        """Seconds for the command. What has worked before runs to its end, as the baseline does."""
        size, key = size_of(self._summary, knobs), key_of(knobs)
        seconds = self._to_beat(size, host)
        if (
            seconds is None
            or key == self._baseline_key
            or (self._launches and size not in self._launching)
        ):
            return None
        if any(observation.status == "ok" for observation in self._histories.get(key, ())):
            return None
        return FACTOR * (seconds + self._launching.get(size, 0) + GRACE_SECONDS)

    def note(self, observation: Observation, launching: float) -> bool:
        """Take in the histories' latest observation, and say whether a cutoff may have moved."""
        size, key = size_of(self._summary, observation.knobs), key_of(observation.knobs)
        has_moved = self._note_node(observation)
        if observation.status == "ok":
            has_moved |= size not in self._launching
            self._launching[size] = max(launching, self._launching.get(size, 0))
        leader = self._leaders.get(size)
        if self._is_stale or key == self._baseline_key or (leader and leader.key == key):
            self._is_stale = True
        elif observation.status == "ok" and (
            not leader or observation.metrics["time"] < leader.seconds
        ):
            self._consider([key])
        return self._is_on and (has_moved or self._is_stale or leader != self._leaders.get(size))

    def to_reopen(self) -> list[Configuration]:
        """What was pruned and could win after all, under another goal or leader. Each only once."""
        reopened = []
        for *_, last in self._histories.values():
            if last.status == "pruned" and last.id not in self._reopened:
                seconds = self._to_beat(size_of(self._summary, last.knobs), last.host)
                if seconds is None or last.metrics["time"] < _CLEARLY_SLOWER * seconds:
                    self._reopened.add(last.id)
                    reopened.append(last.knobs)
        return reopened

    def _to_beat(self, size: Key, host: str) -> float | None:
        """The most that the leader would take on this node."""
        if self._is_stale:
            self._is_stale, self._leaders = False, {}
            self._consider(self._histories)
        if not (leader := self._leaders.get(size)):
            return None
        here = self._quickest.get((size, host, leader.output_words), math.inf)
        return min(max(here, leader.seconds), _SLOWEST_NODE * leader.seconds)

    def _note_node(self, observation: Observation) -> bool:
        """Whether it is the quickest yet on its node."""
        if not (self._is_on and observation.status == "ok"):
            return False
        place = (
            size_of(self._summary, observation.knobs),
            observation.host,
            observation.output_words,
        )
        seconds = observation.metrics.get("time", math.inf)
        if is_quickest := seconds < self._quickest.get(place, math.inf):
            self._quickest[place] = seconds
        return is_quickest

    def _consider(self, keys: Iterable[Key]) -> None:
        if not self._is_on:
            return
        wanted = dict.fromkeys([*keys, self._baseline_key])
        histories = [h for key in wanted if has_worked(h := self._histories.get(key, ()))]
        points = summarise(self._summary, histories, adjusts=False)
        # Only the baseline's run can tell whether another has done its work.
        awaits_baseline = self._summary.baseline and self._baseline_key not in self._histories
        for row in may_lead(Ranking(points, self._summary.goal)).nonzero()[0].tolist():
            knobs, seconds = points.configuration(row), float(points.mean["time"][row])
            leader = self._leaders.get(size := size_of(self._summary, knobs))
            if not leader or seconds < leader.seconds:
                words = next(o.output_words for o in histories[row] if o.status == "ok")
                if not (words and awaits_baseline):
                    self._leaders[size] = _Leader(key_of(knobs), seconds, words)
