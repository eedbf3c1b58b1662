"""Transfer learning: a study of another input or machine guides a new search."""

from functools import cached_property

import numpy as np

from hpctune.learning.models.encoding import Encoding
from hpctune.learning.models.gaussian_process import GaussianProcess
from hpctune.learning.search.results import Results
from hpctune.spec.search_space.columns import Indices, Numbers

_MIN_RESULTS = 10
_NEAR = 0.05
_MAX_MODELLED = 300


class TransferPrior:
    """A model of another study, refitted as that study grows.

    The model's scores guide better than the measured ones, whose details rarely carry over.
    `slope_std` is how far the other search may doubt the weight that it gives them.
    """

    def __init__(self, results: Results, slope_std: float = 1.0, objective: int = 0) -> None:
        self.results, self.slope_std, self._known = results, slope_std, 0
        self._objective = objective

    @cached_property
    def by_objective(self) -> list["TransferPrior"]:
        others = range(1, len(self.results.evaluator.objectives))
        return [self, *(TransferPrior(self.results, self.slope_std, at) for at in others)]

    @property
    def is_ready(self) -> bool:
        return len(self.results) >= _MIN_RESULTS

    def leaders(self, count: int) -> Indices:
        self._refresh()
        return self._leaders[:count]

    def scores(self, rows: Indices) -> Numbers:
        self._refresh()
        return self._process.mean(self._encoding(rows))

    def agreement(self, other: Results) -> float:
        """The correlation of its scores with another study's results.

        Not with their ranks: a search tries many near equals, which only noise puts in order. For
        the same reason it is 1 if this study's favourite is about the best there.
        """
        ranked = other.ranked().without_failures()
        if not ranked.is_feasible.any():
            return 1.0
        scores, best = self.scores(ranked.rows), ranked.cost[ranked.order[0]]
        is_near = ranked.is_complete & (ranked.cost <= best + _NEAR * abs(best))
        if is_near[scores.argmin()] or not np.ptp(ranked.cost):
            return 1.0
        return float(np.corrcoef(scores, ranked.cost)[0, 1])

    def initialise(self, process: GaussianProcess) -> None:
        """Which knobs matter tends to carry over, even where their best values do not."""
        self._refresh()
        process.init_from(self._process)

    @cached_property
    def _encoding(self) -> Encoding:
        return Encoding(self.results.evaluator.space.domains.values())

    @cached_property
    def _process(self) -> GaussianProcess:
        return GaussianProcess(self._encoding)

    def _refresh(self) -> None:
        if self.results.count <= 1.1 * self._known:
            return
        self._known, ranked = self.results.count, self.results.ranked(self._objective)
        self._leaders = ranked.rows[ranked.order]
        modelled = ranked.most_informative(_MAX_MODELLED)
        points = self._encoding(modelled.rows)
        self._process.fit_hyperparameters(points, modelled.scores, steps=20)
        self._process.condition(points, modelled.scores)
