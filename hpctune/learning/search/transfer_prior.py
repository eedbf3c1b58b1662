"""Transfer learning: a study of another input or machine guides a new search."""

from functools import cached_property

from hpctune.learning.models.encoding import Encoding
from hpctune.learning.models.gaussian_process import GaussianProcess
from hpctune.learning.search.results import Results, rank_correlation
from hpctune.spec.search_space.columns import Indices, Numbers

_MIN_RESULTS = 10
_NEAR = 0.05
_MAX_MODELLED = 300


class TransferPrior:
    """A model of another study, refitted as that study grows.

    The model's scores guide better than the measured ones, whose details rarely carry over.
    """

    def __init__(self, results: Results) -> None:
        self.results, self._known = results, 0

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
        """The rank correlation of its scores with another study's results.

        1 if its favourite is about the best there: among near equals, ranks say nothing.
        """
        ranked = other.ranked()
        scores, best = self.scores(ranked.rows), ranked.cost[ranked.order[0]]
        favourite = scores.argmin()
        if ranked.is_feasible[favourite] and ranked.cost[favourite] <= best + _NEAR * abs(best):
            return 1.0
        return rank_correlation(scores, ranked.scores)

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
        self._known, ranked = self.results.count, self.results.ranked()
        self._leaders = ranked.rows[ranked.order]
        modelled = ranked.most_informative(_MAX_MODELLED)
        points = self._encoding(modelled.rows)
        self._process.fit_hyperparameters(points, modelled.scores, steps=20)
        self._process.condition(points, modelled.scores)
