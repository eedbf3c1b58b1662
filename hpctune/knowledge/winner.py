"""A chosen point, and how much it gains over the baseline."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hpctune.knowledge.paths import find_build
from hpctune.knowledge.points import Points
from hpctune.knowledge.selection import Choice, Ranking
from hpctune.learning.comparison import CONFIDENCE, Advantage, Estimate, advantage
from hpctune.spec.columns import Mask
from hpctune.spec.goal import Goal
from hpctune.spec.metrics import NODE_HOURS
from hpctune.spec.resources import Size


@dataclass(frozen=True)
class Winner:
    points: Points
    goal: Goal
    ranking: Ranking
    choice: Choice

    @property
    def is_baseline(self) -> bool:
        return bool(self.points.is_baseline[self.choice.row])

    def estimate(self, row: int) -> Estimate:
        """Of the cost, which is the objective with the sign that makes less better."""
        cost, std = self.ranking.cost[row], self.ranking.cost_std[row]
        return Estimate(float(cost), float(std), int(self.points.runs[row]))

    def advantage_over(self, row: int) -> Advantage:
        points = self.points
        rivals = (points.study == points.study[row]) & points.confirmed & ~points.is_baseline
        return advantage(self.estimate(self.choice.row), self.estimate(row), int(rivals.sum()))

    @property
    def baseline_row(self) -> int | None:
        row = int(self.points.baseline_row[self.choice.row])
        return row if row >= 0 and self.ranking.cost[row] < float("inf") else None

    def gain(self) -> Advantage | None:
        if self.baseline_row is None:
            return None
        return (
            Advantage(0.0, 0.0, True)
            if self.is_baseline
            else self.advantage_over(self.baseline_row)
        )

    def size(self) -> Size | None:
        """As it was measured, which for "as few nodes as fit" only its node-hours tell."""
        points, row = self.points, self.choice.row
        if not (sizing := points.summary.sizing):
            return None
        nodes = round(points.mean[NODE_HOURS][row] * 3600 / points.mean["time"][row])
        return sizing.size(points.input[row] | points.configuration(row), nodes)

    def fields(self, kb: Path) -> dict[str, Any]:
        """As `best` and `campaign status` print it in JSON."""
        fields = self.points.fields(self.choice.row) | {
            "relaxed": self.choice.relaxed,
            "gain": None,
        }
        if self.points.summary.build_knobs is not None:
            build = find_build(kb, self.points, self.choice.row)
            fields["build_dir"] = build and str(build)
        if (gain := self.gain()) and self.baseline_row is not None:
            fields["gain"] = {
                "objective": self.goal.objective,
                "best": self.goal.sign * self.estimate(self.choice.row).mean,
                "baseline": self.goal.sign * self.estimate(self.baseline_row).mean,
                "fraction": gain.amount if gain.is_fraction else None,
                "margin": gain.margin if gain.is_fraction else None,
                "confidence": CONFIDENCE,
                "within_noise": gain.within_noise,
            }
        return fields


def find_winner(points: Points, goal: Goal, among: Mask | None = None) -> Winner | None:
    ranking = Ranking(points, goal)
    choice = ranking.best(np.ones(len(points), dtype=bool) if among is None else among)
    return Winner(points, goal, ranking, choice) if choice else None
