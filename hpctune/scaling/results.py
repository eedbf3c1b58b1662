"""What the trials of one size have shown."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from hpctune.knowledge.points import Histories, has_worked, summarise
from hpctune.knowledge.records import Observation, Summary
from hpctune.knowledge.selection.select import find_winner
from hpctune.knowledge.short_trials import is_short
from hpctune.spec.values import key_of


@dataclass(frozen=True)
class SizeTrials:
    histories: Histories
    best: Sequence[Observation]  # of the configuration that the goal prefers; none if none worked

    @classmethod
    def of(cls, trials: Sequence[Observation], summary: Summary) -> "SizeTrials":
        """`summary` has this size's baseline."""
        histories: Histories = {}
        for trial in trials:
            histories.setdefault(key_of(trial.knobs), []).append(trial)
        working = [history for history in histories.values() if has_worked(history)]
        if len(working) > 1:
            winner = find_winner(summarise(summary, working), summary.goal)
            working = [working[winner.choice.row]] if winner else working
        return cls(histories, working[0] if working else ())

    @property
    def all(self) -> list[Observation]:
        return [trial for history in self.histories.values() for trial in history]

    def seconds(self, is_per_unit: bool) -> float | None:
        """Of the best: the job's, or else those of a unit of its progress."""
        times = [
            1 / o.stretch.rate if is_per_unit and o.stretch else o.metrics["time"]
            for o in self.best
            if o.status == "ok"
        ]
        return statistics.fmean(times) if times else None


def lacks_length(trials: Sequence[Observation]) -> bool:
    """Whether some were ended early, and nothing tells how much work the job has."""
    short = (o.stretch for o in trials if o.status == "ok" and is_short(o))
    return any(stretch and not stretch.time_interval for stretch in short)
