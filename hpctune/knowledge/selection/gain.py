"""A chosen point, and how much it gains over the baseline."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hpctune.knowledge.points import Points, Run
from hpctune.knowledge.records import ANY_NODE_TYPE
from hpctune.knowledge.selection.pairs import interval_from_runs
from hpctune.knowledge.selection.ranking import Choice, Ranking, node_type_name
from hpctune.knowledge.storage.paths import find_build
from hpctune.learning.comparison import CONFIDENCE, Advantage, Estimate, advantage, welch_interval
from hpctune.spec.goal import Goal
from hpctune.spec.search_space.columns import constant_columns
from hpctune.spec.trial.metrics import NODE_HOURS
from hpctune.spec.trial.resources import Size
from hpctune.spec.trial.sizes import Sizing


@dataclass(frozen=True)
class Ratio:
    value: float
    low: float | None = None
    high: float | None = None

    def inverse(self) -> "Ratio":
        if self.low is None or self.high is None:
            return Ratio(1 / self.value)
        return Ratio(1 / self.value, 1 / self.high, 1 / self.low if self.low else math.inf)


@dataclass(frozen=True)
class Winner:
    points: Points
    goal: Goal
    ranking: Ranking
    choice: Choice

    @property
    def is_baseline(self) -> bool:
        return bool(self.points.is_baseline[self.choice.row])

    @property
    def is_imported(self) -> bool:
        return self.points.node_type[self.choice.row] == ANY_NODE_TYPE

    def metrics(self) -> dict[str, dict[str, float]]:
        """Those that the point has: an imported one may lack some."""
        metrics = self.points.metrics(self.choice.row)
        return {name: metric for name, metric in metrics.items() if not math.isnan(metric["mean"])}

    def estimate(self, row: int) -> Estimate:
        """Of the cost, which is the objective with the sign that makes less better."""
        cost, std = self.ranking.cost[row], self.ranking.cost_std[row]
        return Estimate(float(cost), float(std), int(self.points.runs[row]))

    def run_costs(self, row: int) -> list[tuple[Run, float]]:
        """The point's `reruns` that count, each with its cost."""
        costs = zip(self.points.reruns[row], self.ranking.run_costs(row).tolist(), strict=True)
        return [(run, cost) for run, cost in costs if math.isfinite(cost) and not run.is_outlier]

    @property
    def baseline_row(self) -> int | None:
        row = int(self.points.baseline_row[self.choice.row])
        has_result = row >= 0 and self.ranking.cost[row] < float("inf")
        return row if has_result and not self.is_gain_stale else None

    @property
    def is_gain_stale(self) -> bool:
        """Whether the winner or the baseline has not run since a drift."""
        row = int(self.points.baseline_row[self.choice.row])
        return row >= 0 and bool(self.points.stale[[row, self.choice.row]].any())

    @property
    def is_gain_predicted(self) -> bool:
        rows = (self.choice.row, self.baseline_row)
        return any(row is not None and not self.points.measured[row] for row in rows)

    @property
    def is_gain_projected(self) -> bool:
        rows = (row for row in (self.choice.row, self.baseline_row) if row is not None)
        return any(self.goal.objective_names() & self.points.intervals(row).keys() for row in rows)

    @property
    def is_baseline_borrowed(self) -> bool:
        """Whether the winner is imported and its baseline is not."""
        row, study = self.baseline_row, self.points.study
        return row is not None and bool(study[row] != study[self.choice.row])

    def gain(self) -> Advantage | None:
        if self.baseline_row is None:
            return None
        if self.is_baseline:
            return Advantage(0.0, None if self.is_gain_predicted else (0.0, 0.0), True)
        # The spread of runs says nothing of a model's error, or of how two machines differ.
        is_comparable = not (self.is_gain_predicted or self.is_baseline_borrowed)
        cost, reference = (self.estimate(row).mean for row in (self.choice.row, self.baseline_row))
        return advantage(
            cost, reference, self._interval(self.baseline_row) if is_comparable else None
        )

    def ratio(self) -> Ratio | None:
        """The winner's objective over the baseline's, if both are positive."""
        if (gain := self.gain()) is None or self.baseline_row is None:
            return None
        sign = self.goal.sign
        best, before = (sign * self.estimate(r).mean for r in (self.choice.row, self.baseline_row))
        if min(best, before) <= 0:
            return None
        if not gain.interval:
            return Ratio(best / before)
        low, high = sorted(max(1 - sign * end, 0.0) for end in gain.interval)
        return Ratio(best / before, min(low, best / before), max(high, best / before))

    def _interval(self, baseline: int) -> tuple[float, float] | None:
        points, rows = self.points, (self.choice.row, baseline)
        has_rerun = points.confirmed | ~points.reruns.equals(())
        rivals = (points.study == points.study[baseline]) & has_rerun & ~points.is_baseline
        if not any(points.reruns[row] for row in rows):
            return welch_interval(
                self.estimate(rows[0]), self.estimate(baseline), int(rivals.sum())
            )
        own, other = map(self.run_costs, rows)
        rivals[self.choice.row] = False
        rest = list(map(self.run_costs, np.flatnonzero(rivals).tolist()))
        return interval_from_runs(own, other, self.estimate(baseline).mean, rest)

    def sbatch_options(self) -> list[str]:
        """A job like its trials. No options if its sizes are unknown, or make no sense."""
        points, row = self.points, self.choice.row
        sizing, resources = points.summary.sizing, points.resources[row]
        values = points.input[row] | points.configuration(row)
        if sizing and sizing.are_valid(constant_columns(values)).all():
            size = sizing.size(values, 0 if sizing.nodes else self._nodes(sizing))
        elif resources and not (sizing or points.summary.job_kind):  # whose line has its own tasks
            size = Size(nodes=1, cpus=0 if resources.is_whole else resources.cpus)
        else:
            return []
        return size.sbatch_options(resources)

    def _nodes(self, sizing: Sizing) -> int:
        """For "as few nodes as fit", only measured node-hours tell how many that was; else 0."""
        points, row = self.points, self.choice.row
        if not {NODE_HOURS, "time"} <= points.mean.keys():
            return 0
        with np.errstate(all="ignore"):
            nodes = points.mean[NODE_HOURS] * 3600 / points.mean["time"]
        tells = points.measured & np.isfinite(nodes)
        if tells[row]:
            return round(float(nodes[row]))
        tells &= points.node_type.codes == points.node_type.codes[row]
        for amount in sizing.amounts(points.columns(sizing.names)).values():
            amounts = np.broadcast_to(amount, len(points))
            tells &= amounts == amounts[row]
        return round(float(nodes[tells].max(initial=0)))

    def fields(self, kb: Path) -> dict[str, Any]:
        """As `best` and `campaign status` print it in JSON."""
        fields = self.points.fields(self.choice.row) | {
            "metrics": self.metrics(),
            "node_type": node_type_name(self.points.node_type[self.choice.row]),
            "relaxed": self.choice.relaxed,
            "gain": None,
        }
        if self.points.summary.build_knobs is not None:
            build = find_build(kb, self.points, self.choice.row)
            fields["build_dir"] = build and str(build)
        if (gain := self.gain()) and self.baseline_row is not None:
            ratio = self.ratio()
            fields["gain"] = {
                "objective": self.goal.objective,
                "best": self.goal.sign * self.estimate(self.choice.row).mean,
                "baseline": self.goal.sign * self.estimate(self.baseline_row).mean,
                "fraction": gain.amount if gain.is_fraction else None,
                "margin": gain.margin if gain.is_fraction else None,
                "confidence": None if self.is_gain_predicted else CONFIDENCE,
                "within_noise": gain.within_noise,
                "predicted": self.is_gain_predicted,
                "ratio": ratio and ratio.value,
                "low": ratio and ratio.low,
                "high": ratio and ratio.high,
                **({"projected": True} if self.is_gain_projected else {}),
            }
        return fields
