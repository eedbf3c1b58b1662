"""A campaign's results, and the one input and node type whose details a report shows."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from hpctune.knowledge.history import History
from hpctune.knowledge.points import Points
from hpctune.knowledge.records import IMPORTED, Observation, Summary
from hpctune.knowledge.selection.gain import Winner
from hpctune.knowledge.selection.query import Query, ask_points
from hpctune.knowledge.selection.ranking import Ranking, rows_for_node_type
from hpctune.knowledge.selection.select import select
from hpctune.spec.goal import shortfall
from hpctune.spec.search_space.columns import Column, Mask, Numbers, column_of
from hpctune.spec.search_space.expressions import Expression
from hpctune.spec.values import Input, as_text, key_of

_log = logging.getLogger(__name__)


class ReportData:
    def __init__(self, kb: Path, history: History) -> None:
        self.kb, self.history, self.plan = kb, history, history.plan
        self.summary, self.observations = self.plan.summary, history.observations()
        self.node_hours = history.node_seconds() / 3600
        self._studies = history.studies()
        self.points = history.points_of(self.plan, self._studies)
        self.ranking = Ranking(self.points, self.summary.goal)

    def winner(self, among: Mask) -> Winner | None:
        among = among & self.ranking.has_objective
        return select(self.ranking, among) if among.any() else None

    def has_earlier_success(self) -> bool:
        """Whether a trial succeeded under another revision of the campaign."""
        own = (self.summary.revision, IMPORTED)
        return any(
            o.status == "ok" and o.revision not in own and not o.is_small
            for o in self.history.unretracted()
        )

    def without_success(self) -> list[tuple[str, Input]]:
        """The node type and input of each study that has only failures."""
        return [
            (node_type, dict(key))
            for (node_type, key), study in self._studies.items()
            if not any(o.status == "ok" for history in study.values() for o in history)
        ]

    def study(self, fields: Mapping[str, str], node_type: str | None) -> "ShownStudy | None":
        """The study whose winner `best` selects; without fields, for the first input."""
        points = self.points
        among = self.ranking.has_objective
        if not among.any():
            return None
        if not fields:
            among = among & rows_for_node_type(points, node_type) if node_type else among
            present = [points.input.values[code] for code in np.unique(points.input.codes[among])]
            first = next((each for each in (*self.plan.inputs, *present) if each in present), {})
            fields = {name: as_text(value) for name, value in first.items()}
        answer = ask_points(points, Query(input=fields, node_type=node_type))
        for feature in answer.far:
            _log.warning("%s", feature)
        winner = answer.winner
        row = winner.choice.row
        histories = self._studies.get((points.node_type[row], key_of(points.input[row])), {})
        trials = sorted((o for each in histories.values() for o in each), key=lambda o: o.time)
        return ShownStudy(winner, trials)


@dataclass(frozen=True)
class ShownStudy:
    winner: Winner
    trials: Sequence[Observation]  # in the order they finished

    @property
    def points(self) -> Points:
        return self.winner.points

    @property
    def summary(self) -> Summary:
        return self.points.summary

    @cached_property
    def rows(self) -> Mask:
        rows: Mask = self.points.study == self.points.study[self.winner.choice.row]
        return rows & self.winner.ranking.has_objective

    @cached_property
    def statuses(self) -> Column:
        return np.array([trial.status for trial in self.trials])

    @cached_property
    def objective(self) -> Numbers:
        """For each trial. A pruned trial has the value that it had reached."""
        return self.trial_values(self.summary.goal.objective)

    @cached_property
    def meets_constraints(self) -> Mask:
        """For each trial, judged by its own metrics."""
        meets = np.ones(len(self.trials), dtype=bool)
        for constraint in map(Expression, self.summary.goal.subject_to):
            meets &= shortfall(constraint, self._columns(constraint.names), {}, 0) == 0
        return meets

    def trial_values(self, text: str) -> Numbers:
        expression = Expression(text)
        values = expression.numbers(self._columns(expression.names))
        return np.broadcast_to(np.where(np.isfinite(values), values, np.nan), len(self.trials))

    def point_values(self, text: str) -> Numbers:
        """Of all points, of any study."""
        expression = Expression(text)
        values = expression.numbers(self.points.columns(expression.names))
        return np.broadcast_to(np.where(np.isfinite(values), values, np.nan), len(self.points))

    def _columns(self, names: Iterable[str]) -> dict[str, Column]:
        return {name: self._column(name) for name in names}

    def _column(self, name: str) -> Column:
        if name in self.summary.metrics:
            return np.array([trial.metrics.get(name, np.nan) for trial in self.trials])
        if name in self.summary.knobs:
            return column_of([trial.knobs[name] for trial in self.trials])
        # Input fields and the baseline are the same for all.
        column = np.broadcast_to(self.points.columns([name])[name], len(self.points))
        return column[[self.winner.choice.row]]
