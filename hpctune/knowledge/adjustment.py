"""Makes the trials of a study comparable, whichever node they ran on, and when."""

from collections.abc import Sequence

import numpy as np

from hpctune.knowledge.records import IMPORTED, Observation, Summary
from hpctune.learning.machine_effects import machine_effects, outliers
from hpctune.spec.search_space.columns import Indices, Mask, Numbers, numbered
from hpctune.spec.search_space.expressions import Expression
from hpctune.spec.trial.metrics import NODE_HOURS

_DURATIONS = {"time", NODE_HOURS}  # adjusted alike, since their ratio tells the number of nodes
_TIMES = {*_DURATIONS, "cpu_time"}
_LEAST_TRIALS = 4


class Samples:
    """The metrics of successful observations, NaN where there is none. `rows` are their points'."""

    def __init__(self, summary: Summary, good: Sequence[Observation], rows: Indices) -> None:
        self._good, self._rows, self._goal = good, rows, summary.goal
        self.measured = {
            name: np.array([o.metrics.get(name, np.nan) for o in good], float)
            for name in summary.metrics
        }
        self.adjusted = {name: column.copy() for name, column in self.measured.items()}
        self.is_outlier: Mask = np.zeros(len(good), dtype=bool)
        self.turn: Indices = np.zeros(len(good), dtype=np.int64)  # among its study's trials
        self._confirms = np.array([o.phase == "confirm" for o in good], dtype=bool)
        self._trimmed: set[str] = set()  # the metrics whose means leave out outliers

    def adjust(self, studies: Indices) -> None:
        """The goal's metrics. `studies` has a number for each observation's."""
        limited = _together(*self._goal.subject_to) & self.measured.keys()
        sought = _together(*self._goal.objectives) & self.measured.keys()
        good, self._trimmed = self._good, sought - limited  # a constraint is about every run
        is_trial = [o.phase in ("explore", "confirm") and o.revision != IMPORTED for o in good]
        trials = np.flatnonzero(is_trial)
        trials = trials[np.lexsort((np.array([o.time for o in good])[trials], studies[trials]))]
        for study in np.split(trials, np.flatnonzero(np.diff(studies[trials])) + 1):
            self.turn[study] = np.arange(len(study))
            if len(study) >= _LEAST_TRIALS:
                self._adjust(study, sought | limited)

    def for_mean(self, name: str) -> Numbers:
        column = self.adjusted[name]
        return np.where(self.is_outlier, np.nan, column) if name in self._trimmed else column

    def _adjust(self, study: Indices, names: set[str]) -> None:
        """Scale to the average conditions of the latest confirming series, or else of all."""
        trials = [self._good[at] for at in study.tolist()]
        nodes = numbered(frozenset(o.nodes or (o.host,)) for o in trials)
        series = np.array([o.series for o in trials])
        # Which nodes a trial of several gets depends on its knobs.
        are_random = all(len(o.nodes) <= 1 for o in trials)
        has_both = names >= _DURATIONS
        for name in names - {NODE_HOURS} if has_both else names:
            column = self.measured[name]
            is_known = np.isfinite(column[study])
            known = study[is_known]
            if len(known) < _LEAST_TRIALS or column[known].min() <= 0 or not np.ptp(column[known]):
                continue
            logs, confirms = np.log(column[known]), self._confirms[known]
            rows, places = _dense(self._rows[known]), _dense(nodes[is_known])
            is_speed = name in _TIMES or (name == "rate" and bool(trials[0].stretch))
            effects = machine_effects(logs, rows, places, are_random and is_speed)
            latest = effects[series[is_known] == series[is_known].max()]
            effects = effects - latest[0] - (latest - latest[0]).mean()  # 0 if they are all equal
            for each in _DURATIONS if has_both and name == "time" else [name]:
                self.adjusted[each][known] *= np.exp(-effects)
            if name in self._trimmed and confirms.any():
                groups = (rows * (series.max() + 1) + series[is_known])[confirms]
                self.is_outlier[known[confirms]] |= outliers((logs - effects)[confirms], groups)


def _together(*expressions: str) -> set[str]:
    names = {name for text in expressions for name in Expression(text).names}
    return names | _DURATIONS if names & _DURATIONS else names


def _dense(numbers: Indices) -> Indices:
    return np.unique(numbers, return_inverse=True)[1]
