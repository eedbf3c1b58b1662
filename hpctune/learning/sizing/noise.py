"""How much runs of one job differ. A prior stands in for what a few runs cannot tell."""

import math

import numpy as np
from scipy.special import ndtr, softmax

from hpctune.spec.search_space.columns import Numbers

CONFIDENCE = 0.9
# Standard deviations of a run's logarithm. Most are near 2%, and some are ten times that.
SPREADS = np.geomspace(1e-3, 3, 60)
SPREAD_LOG_PRIOR = -4 * np.log1p(np.log(SPREADS / 0.02) ** 2 / 5)
_BISECTIONS = 24


def run_interval(spread: float, runs: int) -> float:
    """The factor around the mean of these runs within which nine further runs in ten lie.

    `spread` is their standard deviation over their mean.
    """
    likelihood = -(runs - 1) * (np.log(SPREADS) + (spread / SPREADS) ** 2 / 2)
    weights = softmax(SPREAD_LOG_PRIOR + likelihood)
    stds = SPREADS[:, None] * math.sqrt(1 + 1 / runs)
    return math.exp(mixture_quantile(weights, 0 * stds, stds, (1 + CONFIDENCE) / 2)[0])


def mixture_quantile(weights: Numbers, means: Numbers, stds: Numbers, share: float) -> Numbers:
    """Of a mixture of normal distributions, one in each row, for each column."""
    kept = weights > 1e-6
    weights, means, stds = weights[kept], means[kept], stds[kept]
    low, high = (means - 4 * stds).min(axis=0), (means + 4 * stds).max(axis=0)
    for _ in range(_BISECTIONS):
        middle: Numbers = (low + high) / 2
        is_low = weights @ ndtr((middle - means) / stds) < share
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
    return middle
