"""Predicts a run's time on numbers of nodes that were not measured.

A run's cost, nodes times seconds, is its work plus an overhead that grows as a power of the nodes.
The power 1 gives Amdahl's law. Real programs stray from any such law, and stay where they have
strayed, so the deviation is a random walk along the logarithm of the nodes. The prediction is the
posterior mean over a grid of laws and of sizes of that deviation.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from hpctune.spec.search_space.columns import Numbers

LEAST_SIZES = 3

# A law is the logarithm of overhead over work at the largest measured size, and the power.
_OVERHEADS, _POWERS = (
    axis.ravel() for axis in np.meshgrid(np.linspace(-8, 8, 129), np.geomspace(0.5, 2, 7))
)
_OVERHEAD_SCALE, _POWER_STD = 1.5, 0.25
_STEPS = np.linspace(-2.5, 2.5, 7)
_DEVIATIONS = 0.05 * np.exp(_STEPS)  # of the logarithm, over a factor of e in the nodes
_NOISE_SHARE = 1 / 6  # of that variance, for one size alone
_SURPRISE = 0.2  # how far a program leaves its law over such a factor, with no earlier sign


@dataclass(frozen=True)
class Calibration:
    """What benchmarks/sizing.py fits to published series."""

    overhead: float = -1.5  # the centre of its prior
    low: float = -1.5  # the ends of the 90% interval, in standard deviations
    high: float = 2.01


def predict_times(
    nodes: Numbers, seconds: Numbers, wanted: Numbers, calibration: Calibration | None = None
) -> tuple[Numbers, Numbers, Numbers]:
    """The likeliest times, and the ends of their 90% intervals. `nodes` are sorted."""
    calibration = calibration or Calibration()
    mean, std = posterior(nodes, seconds, wanted, calibration.overhead)
    low, high = (np.exp(mean + end * std) for end in (calibration.low, calibration.high))
    return np.exp(mean), low, high


def posterior(
    nodes: Numbers, seconds: Numbers, wanted: Numbers, overhead: float
) -> tuple[Numbers, Numbers]:
    """The mean and the standard deviation of the logarithms of the wanted times."""
    x, at = np.log(nodes / nodes[-1]), np.log(wanted / nodes[-1])
    cost = nodes[-1] * seconds[-1]
    # All is relative to the largest size, which therefore has no row of its own.
    known, costs = x[:-1], np.log(nodes * seconds / cost)[:-1]
    covariance = _covariance(known, known) + _NOISE_SHARE * np.eye(len(known))
    across = _covariance(known, at)
    residuals = costs - _laws(known)
    weighted = np.linalg.solve(covariance, residuals.T).T
    misfit = (weighted * residuals).sum(axis=1)

    prior = -2.5 * np.log1p(((_OVERHEADS - overhead) / _OVERHEAD_SCALE) ** 2 / 4)  # Student's t
    prior -= (np.log(_POWERS) / _POWER_STD) ** 2 / 2
    likelihood = -len(known) * np.log(_DEVIATIONS) - misfit[:, None] / _DEVIATIONS**2 / 2
    weights = softmax(prior[:, None] - _STEPS**2 / 2 + likelihood)

    predictions, of_law = _laws(at) + weighted @ across, weights.sum(axis=1)
    mean = of_law @ predictions
    explained = (np.linalg.solve(covariance, across) * across).sum(axis=0)
    walk = (np.abs(at) + 2 * _NOISE_SHARE - explained) * (weights.sum(axis=0) @ _DEVIATIONS**2)
    distance = np.abs(at[:, None] - x).min(axis=1)
    variance = of_law @ (predictions - mean) ** 2 + walk + _SURPRISE**2 * distance
    return mean + math.log(cost) - np.log(wanted), np.sqrt(variance)


def _laws(x: Numbers) -> Numbers:
    """The logarithm of the cost, with a row for each law."""
    costs: Numbers = np.logaddexp(0, _OVERHEADS[:, None] + _POWERS[:, None] * x)
    return costs - np.logaddexp(0, _OVERHEADS)[:, None]


def _covariance(a: Numbers, b: Numbers) -> Numbers:
    """Of a random walk from the largest size, whose own noise is in every difference."""
    shared: Numbers = (np.abs(a)[:, None] + np.abs(b) - np.abs(a[:, None] - b)) / 2
    return shared + _NOISE_SHARE
