"""Predicts a run's time on numbers of nodes that were not measured."""

import numpy as np
from scipy.optimize import nnls

from hpctune.spec.search_space.columns import Numbers

LEAST_SIZES = 3


def predict_times(
    nodes: Numbers, seconds: Numbers, wanted: Numbers
) -> tuple[Numbers, Numbers, Numbers]:
    """The likeliest times, and the ends of their 90% intervals. `nodes` are sorted."""
    (serial, parallel), _ = nnls(np.c_[1 / seconds, 1 / nodes / seconds], np.ones(len(nodes)))
    mean = serial + parallel / wanted
    distance = np.abs(np.log2(wanted[:, None] / nodes)).min(axis=1)
    factor = np.exp(0.05 + 0.2 * distance)
    return mean, mean / factor, mean * factor
