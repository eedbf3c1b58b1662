"""Predicts what trials would cost, so that a search takes the cheaper of equally promising ones."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from hpctune.learning.designs.space_filling import Row
from hpctune.learning.models.encoding import Encoding
from hpctune.learning.models.gaussian_process import GaussianProcess
from hpctune.learning.search.results import RankedResults
from hpctune.spec.search_space.columns import Indices, Numbers
from hpctune.spec.search_space.space import Space

_LEAST_KNOWN = 5
_LEAST_SPREAD = 0.1  # of the costs' logarithms
_LEAST_SHARE = 1e-3  # of the dearest trial's cost, which is what a free trial counts as
_ALIKE = 0.9
_STEPS = 8


class CostModel:
    """`measured` gives the cost of each row that has run, or NaN."""

    def __init__(self, space: Space, measured: Callable[[], Mapping[Row, float]]) -> None:
        self._space, self._measured = space, measured

    def log_penalty(self, ranked: RankedResults, rows: Indices) -> Numbers:
        """To subtract from the logarithm of each row's expected improvement: that of its cost."""
        measured = self._measured()
        costs = np.array([measured.get(row, np.nan) for row in map(tuple, ranked.rows.tolist())])
        is_known = np.isfinite(costs) & ~ranked.has_failed
        if is_known.sum() < _LEAST_KNOWN or not (costs := costs[is_known]).any():
            return np.zeros(len(rows))
        logs = np.log(np.maximum(costs, _LEAST_SHARE * costs.max()))
        # Where the goal is the cost, what is promising is cheap already.
        likeness = max(_rank_correlation(logs, each) for each in ranked.costs[is_known].T)
        if logs.std() < _LEAST_SPREAD or likeness > _ALIKE:
            return np.zeros(len(rows))
        known, values = self._encoding(ranked.rows[is_known]), (logs - logs.mean()) / logs.std()
        self._process.fit_hyperparameters(known, values, _STEPS)
        self._process.condition(known, values)
        penalty: Numbers = logs.std() * self._process.mean(self._encoding(rows))
        return penalty

    @cached_property
    def _encoding(self) -> Encoding:
        return Encoding(self._space.domains.values())

    @cached_property
    def _process(self) -> GaussianProcess:
        return GaussianProcess(self._encoding)


def _rank_correlation(first: Numbers, second: Numbers) -> float:
    """Spearman's, and 0 if either is constant. scipy.stats would take another second to import."""
    ranks = [
        np.searchsorted(np.sort(x), x) + np.searchsorted(np.sort(x), x, "right")
        for x in (first, second)
    ]
    return float(np.corrcoef(ranks)[0, 1]) if all(map(np.ptp, ranks)) else 0.0
