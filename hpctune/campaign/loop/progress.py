"""What the loop tells whoever is watching."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from hpctune.campaign.loop.node_hours import NodeHours
from hpctune.exploration.planner import Planner
from hpctune.knowledge.history import winner_under
from hpctune.knowledge.records import Observation, Plan
from hpctune.knowledge.selection.gain import Winner


@dataclass(frozen=True)
class Progress:
    done: int  # trials, those of earlier runs included
    total: int  # an estimate, since confirmation goes on as the noise requires
    seconds_left: float | None
    is_confirming: bool
    best: Winner | None  # for the first input
    node_hours: float | None  # in all, if the rest takes `seconds_left`
    small: int  # trials of small inputs, which `done` and `total` leave out


class Watcher(Protocol):
    def trial_failed(self, observation: Observation) -> None: ...

    def show(self, progress: Progress) -> None: ...


class ProgressCounter:
    def __init__(
        self, plan: Plan, earlier: Sequence[Observation], planners: Sequence[Planner], workers: int
    ) -> None:
        self._plan, self._planners, self._workers = plan, planners, workers
        self._small = sum(o.is_small for o in earlier)
        earlier = [o for o in earlier if not o.is_small]
        self._done = len(earlier)
        self._busy_seconds = sum(o.elapsed - o.surplus for o in earlier)
        self._width = sum(len(o.nodes) or 1 for o in earlier) / len(earlier) if earlier else 1.0
        self._best: Winner | None = None
        self._best_as_of = -1

    def count(self, trial: Observation, seconds: float, workers: int) -> None:
        if trial.is_small:
            self._small += 1
            return
        self._done += 1
        self._width += (workers - self._width) / self._done
        self._busy_seconds += seconds

    @property
    def trial_seconds(self) -> float | None:
        """How long a trial keeps its worker, on average."""
        return self._busy_seconds / self._done if self._done else None

    def find_best(self) -> None:
        if self._best_as_of != self._done:
            points = self._planners[0].points()
            self._best, self._best_as_of = winner_under(self._plan, points), self._done

    def has_gain(self) -> bool:
        """Whether another configuration than the baseline leads."""
        self.find_best()
        return bool(self._best and not self._best.is_baseline)

    def progress(self, is_confirming: bool, most_seconds: float, spent: NodeHours) -> Progress:
        left = sum(planner.running + planner.trials_left for planner in self._planners)
        seconds = self.trial_seconds
        if seconds is not None:
            at_once = max(int(self._workers / self._width), 1)
            seconds = max(min(seconds * -(-left // at_once), most_seconds), 0.0)
        node_hours = None if seconds is None else spent.after(seconds)
        return Progress(
            self._done,
            self._done + left,
            seconds,
            is_confirming,
            self._best,
            node_hours,
            self._small,
        )
