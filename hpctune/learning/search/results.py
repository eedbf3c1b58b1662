"""What the trials of one input have shown, and how that fares under a goal."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from hpctune.learning.designs.space_filling import Row
from hpctune.learning.pareto import pareto_front
from hpctune.learning.search.goal_evaluator import GoalEvaluator
from hpctune.spec.search_space.columns import Indices, Mask, Numbers, numbered

_MAX_LEAD = 4.0


@dataclass(frozen=True)
class RankedResults:
    rows: Indices
    metrics: dict[str, Numbers]  # means
    costs: Numbers  # a column for each objective
    scores: Numbers  # ranks by one objective, spread like a standard normal sample; less is better
    has_failed: Mask
    is_complete: Mask  # neither failed nor cut short
    is_feasible: Mask
    nodes: Indices  # a number for the node that each was first tried on

    @property
    def cost(self) -> Numbers:
        """By the first objective."""
        return self.costs[:, 0]

    @cached_property
    def front(self) -> Indices:
        feasible = np.flatnonzero(self.is_feasible)
        return feasible[pareto_front(self.costs[feasible])]

    @property
    def order(self) -> Indices:
        is_behind = np.ones(len(self.rows), dtype=bool)
        is_behind[self.front] = self.costs.shape[1] == 1
        return np.lexsort([self.scores, is_behind, ~self.is_feasible])

    def most_informative(self, count: int) -> "RankedResults":
        """The best, and an even sample of the rest, so that a model's cost has a limit."""
        if len(self.rows) <= count:
            return self
        rest = np.linspace(count // 2, len(self.rows) - 1, count - count // 2).astype(np.int64)
        return self._take(self.order[np.append(np.arange(count // 2), rest)])

    def complete(self) -> "RankedResults":
        return self._take(np.flatnonzero(self.is_complete))

    def without_failures(self) -> "RankedResults":
        """All of them, if all failed."""
        return self if self.has_failed.all() else self._take(np.flatnonzero(~self.has_failed))

    def lead_of(self, fraction: float) -> float:
        """How far ahead of the best, in scores, a result would be that is this much better."""
        order = self.order[: self.is_feasible.sum()]
        if len(order) < 5:
            return 0.0
        best, good = order[0], order[len(order) // 4]
        # For a cost with a large offset, such as a total energy, its range is the better measure.
        amount = fraction * min(abs(self.cost[best]), np.ptp(self.cost[order]))
        gap = self.cost[good] - self.cost[best]
        lead = amount * (self.scores[good] - self.scores[best]) / gap if gap else np.inf
        return float(min(lead, _MAX_LEAD)) if amount else 0.0

    def _take(self, chosen: Indices) -> "RankedResults":
        metrics = {name: means[chosen] for name, means in self.metrics.items()}
        columns = {
            f.name: getattr(self, f.name)[chosen] for f in fields(self) if f.name != "metrics"
        }
        return RankedResults(metrics=metrics, **columns)


class Results:
    def __init__(self, evaluator: GoalEvaluator) -> None:
        self.evaluator = evaluator
        self.count = 0  # of trials
        self._runs: dict[Row, list[list[float]]] = {}
        self._bounds: dict[Row, list[float]] = {}
        self._nodes: dict[Row, str] = {}

    def __len__(self) -> int:
        return len(self._runs)

    def observe(self, row: Row, metrics: Mapping[str, float] | None, node: str = "") -> None:
        self.count += 1
        self._nodes.setdefault(row, node)
        runs = self._runs.setdefault(row, [])
        if metrics is not None:
            runs.append([metrics.get(name, np.nan) for name in self.evaluator.metrics])

    def observe_pruned(self, row: Row, metrics: Mapping[str, float], node: str = "") -> None:
        self.observe(row, None, node)
        self._bounds[row] = [metrics.get(name, np.nan) for name in self.evaluator.metrics]

    def ranked(self, objective: int = 0) -> RankedResults:
        rows, names = np.array(list(self._runs), dtype=np.int64), self.evaluator.metrics
        table = np.full((len(rows), len(names)), np.nan)
        has_run, is_bound = np.zeros((2, len(rows)), dtype=bool)
        for at, (row, runs) in enumerate(self._runs.items()):
            if runs:
                table[at], has_run[at] = runs[0] if len(runs) == 1 else np.mean(runs, axis=0), True
            elif row in self._bounds:
                table[at], is_bound[at] = self._bounds[row], True
        metrics = dict(zip(names, table.T, strict=True))
        costs = self.evaluator.costs(rows, metrics)
        cost, shortfalls = costs[:, objective], self.evaluator.shortfalls(rows, metrics)
        has_cost = (has_run | is_bound) & np.isfinite(costs).all(axis=1)
        is_complete = has_cost & has_run
        is_feasible = is_complete & (sum(shortfalls) == 0)
        # Until something meets the constraints, coming closer to them is what counts.
        keys = np.column_stack([cost] if is_feasible.any() else [*shortfalls, cost])
        scores = np.full(len(rows), _worse_than(np.array(0.5)))
        scores[has_cost] = _normal_scores(keys[has_cost], is_bound[has_cost])
        nodes = numbered(self._nodes.values())
        return RankedResults(
            rows, metrics, costs, scores, ~has_cost, is_complete, is_feasible, nodes
        )


def _normal_scores(keys: Numbers, is_bound: Mask) -> Numbers:
    """Normal scores of the ranks, so that differences among good results count as much as others.

    A lower bound scores as the mean of all that is worse, by the Kaplan-Meier estimate.
    """
    level = np.unique(keys if keys.shape[1] > 1 else keys[:, 0], axis=0, return_inverse=True)[1]
    level = level.ravel()
    ended, here = np.bincount(level, ~is_bound), np.bincount(level)
    worse = np.cumprod(1 - ended / here[::-1].cumsum()[::-1])
    better = 1 - (worse + np.append(1, worse[:-1])) / 2
    better = np.clip(better, 1e-9, 1 - 0.5 / max(len(keys), 1))[level]
    return np.where(is_bound, _worse_than(better), ndtri(better))


def _worse_than(share: Numbers) -> Numbers:
    """The mean of a standard normal distribution without this share of its lowest values."""
    mean: Numbers = np.exp(-(ndtri(share) ** 2) / 2) / np.sqrt(2 * np.pi) / (1 - share)
    return mean
