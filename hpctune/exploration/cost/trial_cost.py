"""What a trial costs: `[search] cost`, or else its node-seconds."""

import math

from hpctune.knowledge.points import Histories
from hpctune.knowledge.records import Observation
from hpctune.learning.designs.space_filling import Row
from hpctune.spec.search_space.columns import constant_columns
from hpctune.spec.search_space.expressions import Expression
from hpctune.spec.search_space.space import Space
from hpctune.spec.trial.metrics import NODE_HOURS
from hpctune.spec.values import Key


class TrialCost:
    def __init__(self, text: str | None) -> None:
        self._expression = None if text is None else Expression(text)
        self._by_id: dict[str, float] = {}
        self._rows: dict[Key, Row | None] = {}

    def of_command(self, trial: Observation) -> float:
        """NaN if it lacks a metric, as a trial that failed may."""
        if self._expression is None:
            return trial.elapsed * _nodes(trial)
        if trial.id not in self._by_id:
            unknown = dict.fromkeys(self._expression.names, math.nan)
            values = unknown | trial.metrics | trial.input | trial.knobs
            cost = self._expression.numbers(constant_columns(values)).item()
            self._by_id[trial.id] = max(cost, 0.0) if math.isfinite(cost) else math.nan
        return self._by_id[trial.id]

    def of_overhead(self, trial: Observation) -> float:
        """Building and preparing it. An expression says all that counts."""
        return (trial.overhead or 0.0) * _nodes(trial) if self._expression is None else 0.0

    def by_row(self, space: Space, study: Histories) -> dict[Row, float]:
        """Of each configuration's latest trial."""
        for key in study.keys() - self._rows.keys():  # all spaces of a campaign number alike
            self._rows[key] = space.row(dict(key))
        return {row: self.of_command(h[-1]) for key, h in study.items() if (row := self._rows[key])}


def job_node_seconds(trial: Observation) -> float:
    """Of a whole run, which may be projected."""
    if NODE_HOURS in trial.metrics:
        return 3600 * trial.metrics[NODE_HOURS]
    return trial.metrics["time"] * _nodes(trial)


def _nodes(trial: Observation) -> int:
    return len(trial.nodes) or 1
