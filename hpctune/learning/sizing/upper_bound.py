"""The time or memory that 99 runs in 100 stay under, for an input of a given size.

The amount is a power law in the input's features, fitted by Bayesian linear regression on the
logarithms. Real runs scatter less evenly than that model, so their largest values correct it.
"""

import math

import numpy as np
from scipy.special import softmax

from hpctune.learning.sizing.noise import SPREAD_LOG_PRIOR, SPREADS, mixture_quantile
from hpctune.spec.search_space.columns import Numbers

SHARE = 0.99
_MARGIN = 0.03  # however steady the runs were
_LEAST_SCATTER = 0.05  # below the median, that counts in full
_EXPONENT = 1.0  # a priori, with a standard deviation of 1
_EXPONENT_DRIFT = 0.15  # by how much it may differ beyond the measured inputs
_MOST_FACTOR = 4  # over the largest run, where runs have little in common
_TAIL_RUNS = 5
_TAIL_FACTOR, _TAIL_MARGIN = 1.2, 0.04


def upper_bound(sizes: Numbers, amounts: Numbers, wanted: Numbers) -> Numbers:
    """`sizes` has a row of positive features for each run, and `wanted` one for each answer."""
    middle = np.log(sizes).mean(axis=0)
    x, at, y = np.log(sizes) - middle, np.log(wanted) - middle, np.log(amounts)
    y = _without_low_outliers(x, y)
    fit = _PowerLaw(x, y)
    # Fixed costs take over in small inputs, so those gain only part of what the law promises.
    below = np.maximum(x.min(axis=0) - at, 0) * (fit.exponents > 0)
    clamped, at = at + below, at + below - np.minimum(below, math.log(2)) / 2
    beyond = np.maximum(np.maximum(at - x.max(axis=0), x.min(axis=0) - clamped), 0).sum(axis=1)
    bounds = np.minimum(fit.quantile(at, beyond), fit.quantile(clamped, beyond)) + _MARGIN
    worst = np.quantile(y - fit.centre(x), SHARE, method="higher")
    bounds = np.maximum(bounds, fit.centre(at) + worst)
    rise = np.maximum(fit.centre(at) - fit.centre(x).max(), 0)
    bounds = np.minimum(bounds, _tail_bound(y) + np.maximum(beyond, rise))
    needed: Numbers = np.exp(bounds)
    return needed


def _without_low_outliers(x: Numbers, y: Numbers) -> Numbers:
    """A run that had nothing to do is no sign that another will take longer."""
    residuals = y - _PowerLaw(x, y).centre(x)
    median = np.median(residuals)
    floor = median - max(residuals.max() - median, _LEAST_SCATTER)
    raised: Numbers = y + np.maximum(floor - residuals, 0)
    return raised


def _tail_bound(y: Numbers) -> float:
    """Whatever the input. Amounts that crowd below a ceiling, as a heap's do, stay there."""
    if len(y) < 2 * _TAIL_RUNS:
        return float(y.max()) + math.log(_MOST_FACTOR)
    threshold, *tail = np.sort(y)[-_TAIL_RUNS - 1 :].tolist()
    excess = sum(tail) / _TAIL_RUNS - threshold
    return float(tail[-1] + min(_TAIL_FACTOR * excess + _TAIL_MARGIN, math.log(_MOST_FACTOR)))


class _PowerLaw:
    """The posterior for each of the noise's possible spreads, which is the arrays' first axis."""

    def __init__(self, x: Numbers, y: Numbers) -> None:
        self._runs, self._level = len(y), y.mean()
        rest = y - self._level - x.sum(axis=1) * _EXPONENT
        eigenvalues, self._axes = np.linalg.eigh(x.T @ x)
        self._variances = 1 / (1 + np.maximum(eigenvalues, 0) / SPREADS[:, None] ** 2)
        pull = rest @ x @ self._axes / SPREADS[:, None] ** 2
        self._exponents = _EXPONENT + (self._variances * pull) @ self._axes.T
        misfit = rest @ rest / SPREADS**2 - (self._variances * pull**2).sum(axis=1)
        evidence = np.log(self._variances).sum(axis=1) - misfit - (len(y) - 1) * np.log(SPREADS**2)
        self._weights = softmax(SPREAD_LOG_PRIOR + evidence / 2)
        self.exponents: Numbers = self._weights @ self._exponents

    def centre(self, at: Numbers) -> Numbers:
        centre: Numbers = self._level + at @ self.exponents
        return centre

    def quantile(self, at: Numbers, beyond: Numbers) -> Numbers:
        variance = self._variances @ (at @ self._axes).T ** 2 + (_EXPONENT_DRIFT * beyond) ** 2
        stds = np.sqrt(variance + SPREADS[:, None] ** 2 * (1 + 1 / self._runs))
        means = self._level + self._exponents @ at.T
        return mixture_quantile(self._weights, means, stds, SHARE)
