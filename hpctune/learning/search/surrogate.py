"""What a search's Gaussian processes expect of candidates: score, failure, and constraints."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from hpctune.learning.models.encoding import Coordinates, Encoding
from hpctune.learning.models.gaussian_process import (
    CAUTIOUS,
    GaussianProcess,
    Hyperprior,
    Posterior,
)
from hpctune.learning.models.scale import Scale, bounded
from hpctune.learning.search.goal_evaluator import GoalEvaluator
from hpctune.learning.search.results import RankedResults
from hpctune.learning.search.transfer_prior import TransferPrior
from hpctune.learning.search.warping import log_warped
from hpctune.spec.search_space.columns import Indices, Numbers

_STEPS, _MAX_FIRST_STEPS = 8, 30
_DRAWS = 64
_MAX_LEVELS = 8
_MIN_CHANCE = 0.25  # below this, a large predicted gain must not outweigh the risk
_PRIOR_WEIGHT = 0.4  # of the priors' scores in the mean
# For the scores of a cold start. Ranks among a few results understate how far the rest of the
# space reaches beyond them, so the variance is far above theirs, and trends are followed.
_WIDE = Hyperprior(
    {"order": -0.5, "category": -1.3, "identity": -3, "alignment": -2.5, "product": -0.5},
    signal=2.5,
    broad=8,
)
# Warped costs need no such allowance, and have finer detail.
_CONTINUOUS = Hyperprior({**_WIDE.weights, "order": 0.5}, signal=0.5, broad=8)


class Surrogate:
    """Keeps its processes between proposals, so that each refit needs only a few steps."""

    def __init__(self, evaluator: GoalEvaluator, generator: np.random.Generator) -> None:
        self._evaluator, self._generator = evaluator, generator
        self._encoding = Encoding(evaluator.space.domains.values())
        self._processes: dict[object, GaussianProcess] = {}
        self._node_offsets: dict[int, float] = {}  # of the scores, as of the latest fit

    def warped(self, ranked: RankedResults) -> RankedResults:
        """With scores that follow the costs, in place of ranks. For a search with no prior."""
        if not ranked.is_feasible.any():
            return ranked
        complete = ranked.complete()
        known = self._encoding(complete.rows)
        process = self._processes.get(()) or self._fitted((), known, complete.scores)
        process.condition(known, complete.scores)
        return log_warped(ranked, process.whiten)

    def predict(
        self, ranked: RankedResults, rows: Indices, priors: Sequence[TransferPrior]
    ) -> tuple[Posterior, float, Numbers]:
        """The rows' scores, the score to beat, and each row's chance to be feasible."""
        points = self._encoding(rows)
        # Failures get no score, since the best often lies right beside them.
        posterior, best = self.scores(ranked.without_failures(), rows, points, priors)
        return posterior, best, self.chance(ranked, rows, points)

    def chance(self, ranked: RankedResults, rows: Indices, points: Coordinates) -> Numbers:
        # Squared, since a failure teaches less than a missed constraint.
        chance = self._p_success(ranked, points) ** 2
        chance *= self._p_feasible(ranked, rows, points)
        return np.where(chance < _MIN_CHANCE, chance * 1e-100, chance)

    def scores(
        self,
        ranked: RankedResults,
        rows: Indices,
        points: Coordinates,
        priors: Sequence[TransferPrior],
    ) -> tuple[Posterior, float]:
        """The priors give the mean, and the process models this study's residuals."""
        known, count = self._encoding(ranked.rows), len(ranked.rows)
        expected = np.zeros(count + len(rows))
        if priors:
            guesses = np.column_stack([g.scores(np.vstack([ranked.rows, rows])) for g in priors])
            guesses -= guesses[:count].mean(axis=0)
            expected = _PRIOR_WEIGHT * guesses.mean(axis=1)
            guesses *= [prior.slope_std for prior in priors]
            known = np.hstack([known, guesses[:count]], dtype=np.float32)
            points = np.hstack([points, guesses[count:]], dtype=np.float32)
        residuals, nodes = ranked.scores - expected[:count], ranked.nodes.tolist()
        offsets = np.array([self._node_offsets.get(node, 0.0) for node in nodes])
        process = self._fitted(tuple(priors), known, residuals - offsets, priors)
        if len(set(nodes)) > 1:  # a slow node must not count against what happened to run there
            offsets = process.group_offsets(ranked.nodes, residuals)
            self._node_offsets = dict(zip(nodes, offsets.tolist(), strict=True))
            process.condition(known, residuals - offsets)
        posterior = process.posterior(points)
        posterior.mean += expected[count:]
        # The best fitted value, since the best measured value may have been lucky.
        fitted = process.mean(known) + expected[:count]
        rivals = ranked.is_feasible if ranked.is_feasible.any() else slice(None)
        return posterior, float(fitted[rivals].min())

    def _p_success(self, ranked: RankedResults, points: Coordinates) -> Numbers:
        if not ranked.has_failed.any():
            return np.ones(len(points))
        signs = np.where(ranked.has_failed, -1.0, 1.0)
        known = self._encoding(ranked.rows)
        posterior = self._fitted("has failed", known, signs - signs.mean()).posterior(points)
        chance: Numbers = ndtr((posterior.mean + signs.mean()) / (posterior.std + 0.1))
        return chance

    def _p_feasible(
        self, ranked: RankedResults, rows: Indices, points: Coordinates
    ) -> Numbers | float:
        """A constraint is any expression, so it is tried on draws of its metrics."""
        if not self._evaluator.goal.subject_to or not ranked.is_feasible.any():
            return 1.0
        draws = {}
        for name in self._evaluator.constrained_metrics:
            has_value = ranked.is_complete & np.isfinite(ranked.metrics[name])
            if has_value.any():
                scale = Scale.of(values := bounded(ranked.metrics[name][has_value]))
                known = self._encoding(ranked.rows[has_value])
                posterior = self._fitted(name, known, scale.apply(values)).posterior(points)
                normal = ndtri((self._generator.permutation(_DRAWS) + 0.5) / _DRAWS)
                draws[name] = _snapped(
                    values, scale.undo(posterior.mean + normal[:, None] * posterior.std)
                )
        complies = np.atleast_2d(sum(self._evaluator.shortfalls(rows, draws)) == 0)
        chance: Numbers = complies.mean(axis=0) + 1e-12
        return chance

    def _fitted(
        self, key: object, known: Coordinates, values: Numbers, priors: Sequence[TransferPrior] = ()
    ) -> GaussianProcess:
        steps = _STEPS
        if key not in self._processes:
            hyperprior = CAUTIOUS
            if key == ():  # the scores, with no prior
                # A resumed search has far to go from the wide prior to its results.
                hyperprior = _CONTINUOUS if self._evaluator.space.continuous else _WIDE
                steps = min(max(_STEPS, 2 * len(values)), _MAX_FIRST_STEPS)
            self._processes[key] = GaussianProcess(self._encoding, len(priors), hyperprior)
            if priors:
                priors[0].initialise(self._processes[key])
        process = self._processes[key]
        process.fit_hyperparameters(known, values, steps)
        process.condition(known, values)
        return process


def _snapped(known: Numbers, drawn: Numbers) -> Numbers:
    """Round the draws to the known values, for a metric with few, as in `converged == 1`."""
    levels = np.unique(known)
    if len(levels) > min(len(known) // 3, _MAX_LEVELS):
        return drawn
    return levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, drawn)]
