"""The time or memory that 99 runs in 100 stay under, for an input of a given size."""

import numpy as np
from scipy.special import stdtrit

from hpctune.spec.search_space.columns import Numbers

SHARE = 0.99


def upper_bound(sizes: Numbers, amounts: Numbers, wanted: Numbers, metric: str) -> Numbers:
    """`sizes` has a row of positive features for each run, and `wanted` one for each answer."""
    centre = np.log(sizes).mean(axis=0)
    x, y = np.c_[np.ones(len(sizes)), np.log(sizes) - centre], np.log(amounts)
    at = np.c_[np.ones(len(wanted)), np.log(wanted) - centre]
    inverse = np.linalg.inv(x.T @ x + np.diag([0] + [1e-3] * sizes.shape[1]))
    weights = inverse @ x.T @ y
    freedom = len(y) + 3
    variance = (((y - x @ weights) ** 2).sum() + 4 * 0.03**2) / freedom
    spread = np.sqrt(variance * (1 + ((at @ inverse) * at).sum(axis=1)))
    bounds: Numbers = np.exp(at @ weights + stdtrit(freedom, SHARE) * spread)
    return bounds
