"""The search among several objectives: the expected improvement of the front's hypervolume."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from hpctune.learning.models.encoding import Encoding
from hpctune.learning.models.gaussian_process import Posterior
from hpctune.learning.models.scale import bounded
from hpctune.learning.pareto import UndominatedRegion
from hpctune.learning.search.goal_evaluator import GoalEvaluator
from hpctune.learning.search.results import RankedResults
from hpctune.learning.search.surrogate import Surrogate
from hpctune.learning.search.transfer_prior import TransferPrior
from hpctune.spec.search_space.columns import Indices, Numbers

# How far the hypervolume reaches past the best and the worst result, in ranges of the results.
_BEYOND_BEST, _BEYOND_WORST = 1.0, 0.5


class HypervolumeImprovement:
    """`scores` has a row for each result, and a column for each posterior."""

    def __init__(self, posteriors: Sequence[Posterior], scores: Numbers, front: Indices) -> None:
        self._posteriors = posteriors
        spread = np.where(np.ptp(scores, axis=0), np.ptp(scores, axis=0), 1.0)
        self._origin = scores.min(axis=0) - _BEYOND_BEST * spread
        self._extent = (_BEYOND_BEST + 1 + _BEYOND_WORST) * spread
        self._region = UndominatedRegion((scores[front] - self._origin) / self._extent)

    def add_pending(self, at: int, is_feasible: bool) -> None:
        for posterior in self._posteriors:
            posterior.add_pending(at)
        if is_feasible:
            expected = np.array([posterior.mean[at] for posterior in self._posteriors])
            self._region.add((expected - self._origin) / self._extent)

    def log_expected(self, lead: float, chance: Numbers) -> Numbers:
        """`lead` is the least gain that counts, as a share of each objective's range.

        The objectives are modelled apart, so a box's expected volume is a product over its sides.
        """
        region, lead = self._region, lead / (_BEYOND_BEST + 1 + _BEYOND_WORST)
        volumes = np.ones((len(region.low), len(chance)))
        for axis, posterior in enumerate(self._posteriors):
            sides = np.append(region.low[:, axis], region.high[:, axis])
            edges, positions = np.unique(sides, return_inverse=True)
            z = self._origin[axis] + self._extent[axis] * (edges[:, None] - lead) - posterior.mean
            z /= (std := posterior.std)
            below = std * (z * ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi))
            low, high = np.split(positions, 2)
            volumes *= below[high] - below[low]
        improvement: Numbers = np.log(np.maximum(volumes.sum(axis=0), 1e-150) * chance + 1e-300)
        return improvement


class TradeOffSurrogate:
    """A model of each objective. Each models values, since a volume of ranks would mean nothing."""

    def __init__(self, evaluator: GoalEvaluator, generator: np.random.Generator) -> None:
        self._encoding = Encoding(evaluator.space.domains.values())
        self._surrogates = [Surrogate(evaluator, generator) for _ in evaluator.objectives]

    def predict(
        self, ranked: RankedResults, rows: Indices, priors: Sequence[TransferPrior]
    ) -> tuple[HypervolumeImprovement, Numbers]:
        """With each row's chance to be feasible. Some result must be."""
        points, complete = self._encoding(rows), ranked.complete()
        scores = np.column_stack([_standardised(costs) for costs in complete.costs.T])
        posteriors = [
            surrogate.scores(
                replace(complete, scores=scores[:, at]),
                rows,
                points,
                [prior.by_objective[at] for prior in priors],
            )[0]
            for at, surrogate in enumerate(self._surrogates)
        ]
        chance = self._surrogates[0].chance(ranked, rows, points)
        return HypervolumeImprovement(posteriors, scores, complete.front), chance


def _standardised(costs: Numbers) -> Numbers:
    """By ratios, so that neither a goal's unit nor one diverged result decides."""
    sizes = np.abs(costs := bounded(costs))
    if not np.ptp(costs):
        return np.zeros(len(costs))
    if (costs > 0).all() or (costs < 0).all():
        values = np.sign(costs) * np.log(sizes)
    else:
        values = np.arcsinh(costs / np.median(sizes[sizes > 0]))
    scores: Numbers = (values - values.mean()) / (values.std() or 1.0)
    return scores
