"""Gaussian process regression: a Matérn 5/2 kernel with a weight for each view of a knob.

A broad, rational quadratic part may be added to it, which carries each knob's effect far from the
data.

scikit-learn's cannot share one weight among a category's columns or put priors on the weights,
and takes far longer than a search has for a proposal.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg import blas, lapack
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController

from hpctune.learning.models.encoding import Coordinates, Encoding, Kind
from hpctune.spec.search_space.columns import Indices, Numbers

Points: TypeAlias = Coordinates | Numbers

_PRIOR_KNOBS = 8
_PRIOR_NOISE = -5.0  # the logarithm of its variance
_BROAD_SQUARE = 40.0  # the squared distance at which the broad part has halved
_SIGNAL_STD, _NOISE_STD = 1.0, 2.0
_BOUNDS = (-14.0, 8.0)
_TRANSFER = 0.7
_JITTER = 1e-6
_CHUNK_ROWS = 512
_LEAST_GROUP, _CLEAR_OFFSET = 2, 2.5  # points, and standard errors


@dataclass(frozen=True)
class Hyperprior:
    """What a process assumes before it has data. `weights` and `signal` are logarithms."""

    weights: Mapping[Kind, float]  # of each view, in a space of eight knobs
    std: float = 1.5  # of the weights
    signal: float = 0.0  # the variance of the Matérn part
    broad: float = 0.0  # the variance of the broad part, as a multiple of that


CAUTIOUS = Hyperprior(
    {"order": -1, "category": -1, "identity": -2.5, "alignment": -1.5, "product": -2}
)


def on_one_thread() -> AbstractContextManager[Any]:
    """Trials run on the other cores, and small matrices gain nothing from more."""
    limit: AbstractContextManager[Any] = _pools().limit(limits=1)
    return limit


@cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController()


class GaussianProcess:
    """For values with a mean near 0 and a variance near 1.

    Columns past the encoding's own are guesses at the value, which it may follow linearly too.
    """

    def __init__(self, encoding: Encoding, guesses: int = 0, prior: Hyperprior = CAUTIOUS) -> None:
        shift = math.log(encoding.knob_count / _PRIOR_KNOBS)
        weights = [prior.weights[view.kind] - shift for view in encoding.views]
        weights += [prior.weights["identity"]] * guesses
        self._view_of_column = np.append(
            encoding.view_of_column, len(encoding.views) + np.arange(guesses)
        )
        self._own_columns = len(encoding.view_of_column)
        self._broad = prior.broad
        self._prior_mean = np.array([*weights, prior.signal, _PRIOR_NOISE])
        self._prior_std = np.array([*[prior.std] * len(weights), _SIGNAL_STD, _NOISE_STD])
        self._logs = self._prior_mean.copy()  # weights, signal variance and noise variance

    @property
    def noise(self) -> float:
        return math.exp(self._logs[-1]) + _JITTER

    def init_from(self, other: "GaussianProcess") -> None:
        """Move the prior towards the weights of a process with the same encoding and no guesses."""
        views = slice(len(other._logs) - 2)
        self._prior_mean[views] += _TRANSFER * (other._logs[views] - self._prior_mean[views])
        self._logs = self._prior_mean.copy()

    def fit_hyperparameters(self, points: Coordinates, values: Numbers, steps: int) -> None:
        """Take some steps from the current weights towards the posterior's maximum."""
        self._logs = minimize(
            self._neg_log_posterior,
            self._logs,
            args=(points.astype(float), values),
            jac=True,
            method="L-BFGS-B",
            bounds=[_BOUNDS] * len(self._logs),
            options={"maxfun": steps, "maxiter": steps},
        ).x

    def condition(self, points: Coordinates, values: Numbers) -> None:
        self._points = points.astype(float)
        covariance = self.covariance(self._points, self._points)
        covariance.flat[:: len(values) + 1] += self.noise
        root = lapack.dpotrf(covariance, lower=1)[0]
        self._whitening = lapack.dtrtri(root, lower=1)[0]
        self._whitened = self._whitening @ values

    def whiten(self, values: Numbers) -> Numbers:
        """Values at the points of the data, without the correlations that the process expects."""
        whitened: Numbers = self._whitening @ values
        return whitened

    def group_offsets(self, groups: Indices, values: Numbers) -> Numbers:
        """For each point of the data, by how much its group's values clearly lie above the rest.

        By generalised least squares, adding one group at a time. Most get 0.
        """
        names, counts = np.unique(groups, return_counts=True)
        members = (groups[:, None] == names[counts >= _LEAST_GROUP]).astype(float)
        columns, left = self._whitening @ members, self._whitening @ values
        sizes, squares = np.zeros(members.shape[1]), (columns**2).sum(axis=0)
        for _ in range(min(len(sizes), len(names) - 1)):
            scores = left @ columns / np.sqrt(squares * max(left @ left / len(left), 1e-9))
            if abs(scores[at := np.abs(scores).argmax()]) < _CLEAR_OFFSET:
                break
            sizes[at] += (size := left @ columns[:, at] / squares[at])
            left -= size * columns[:, at]
        offsets: Numbers = members @ sizes
        return offsets

    def mean(self, points: Coordinates) -> Numbers:
        weights = self._whitened @ self._whitening
        return np.concatenate([each @ weights for _, each in self._covariances(points)])

    def posterior(self, points: Coordinates) -> "Posterior":
        whiten = partial(blas.dtrmm, 1.0, self._whitening, lower=1, overwrite_b=1)
        shared = np.empty((len(points), len(self._points)), dtype=np.float32)
        mean, guesses = np.empty(len(points)), points[:, self._own_columns :].astype(float)
        variance = math.exp(self._logs[-2]) * (1 + self._broad) + 1 + (guesses**2).sum(axis=1)
        for part, covariance in self._covariances(points):
            shared[part] = whitened = whiten(covariance.T).T
            mean[part] = whitened @ self._whitened
            variance[part] -= np.einsum("ij,ij->i", whitened, whitened)
        return Posterior(self, points, shared, mean, variance)

    def covariance(self, first: Points, second: Points) -> Numbers:
        distance = self._distance(self._logs, first, second)
        covariance: Numbers = distance * (1 / 3)
        covariance += 1  # in place, since this is where a proposal spends its time
        covariance *= distance
        covariance += 1
        broad = self._broad_part(self._logs, distance)
        covariance *= np.exp(np.subtract(self._logs[-2], distance, out=distance), out=distance)
        covariance += broad
        covariance += self._trend(first, second)
        return covariance

    def _covariances(self, points: Coordinates) -> Iterator[tuple[slice, Numbers]]:
        """Those of the points with the data, in parts that stay in the cache."""
        for start in range(0, max(len(points), 1), _CHUNK_ROWS):
            part = slice(start, start + _CHUNK_ROWS)
            yield part, self.covariance(points[part], self._points)

    def _broad_part(self, logs: Numbers, distance: Numbers) -> Numbers | float:
        if not self._broad:
            return 0.0
        return self._broad * math.exp(logs[-2]) * _BROAD_SQUARE / (_BROAD_SQUARE + distance**2)

    def _trend(self, first: Points, second: Points) -> Numbers | float:
        own = self._own_columns
        return 1 + first[:, own:].astype(float) @ second[:, own:].T if first.shape[1] > own else 1.0

    def _distance(self, logs: Numbers, first: Points, second: Points) -> Numbers:
        scale = np.sqrt(5 * np.exp(logs[self._view_of_column]))
        first, second = first * scale, second * scale
        left = np.column_stack([first, (first**2).sum(axis=1), np.ones(len(first))])
        right = np.column_stack([-2 * second, np.ones(len(second)), (second**2).sum(axis=1)])
        squares: Numbers = left @ right.T
        return np.sqrt(np.abs(squares, out=squares), out=squares)

    def _neg_log_posterior(
        self, logs: Numbers, points: Numbers, values: Numbers
    ) -> tuple[float, Numbers]:
        """With its gradient."""
        distance = self._distance(logs, points, points)
        decay = np.exp(logs[-2] - distance)
        slope = (1 + distance) * decay
        broad = self._broad_part(logs, distance)
        signal = slope + distance**2 * decay / 3 + broad
        slope += 6 * broad / (_BROAD_SQUARE + distance**2)  # -6 times the derivative by the square
        covariance = signal + self._trend(points, points)
        covariance.flat[:: len(values) + 1] += math.exp(logs[-1]) + _JITTER
        root, is_singular = lapack.dpotrf(covariance, lower=1)
        if is_singular:
            return 1e12, np.zeros_like(logs)
        inverse = lapack.dpotri(root, lower=1)[0]
        inverse += np.tril(inverse, -1).T
        solved = inverse @ values
        pull = (inverse - np.outer(solved, solved)) / 2
        slope *= pull
        # The sum of slope * (x - x')^2 over all pairs, without an array for each column.
        by_column = slope.sum(axis=1) @ points**2 - (points * (slope @ points)).sum(axis=0)
        by_view = -5 / 3 * np.bincount(self._view_of_column, by_column) * np.exp(logs[:-2])
        gradient = np.append(by_view, [(pull * signal).sum(), pull.trace() * math.exp(logs[-1])])
        unusual = (logs - self._prior_mean) / self._prior_std
        surprise = (values @ solved + unusual @ unusual) / 2 + np.log(root.diagonal()).sum()
        return float(surprise), gradient + unusual / self._prior_std


class Posterior:
    """The predicted means and covariances at some points."""

    def __init__(
        self,
        process: GaussianProcess,
        points: Coordinates,
        shared: Coordinates,
        mean: Numbers,
        variance: Numbers,
    ) -> None:
        self._process, self._points, self._shared = process, points, shared
        self._awaited = np.empty((0, len(points)))
        self.mean, self._variance = mean, variance

    @property
    def std(self) -> Numbers:
        std: Numbers = np.sqrt(np.maximum(self._variance, 1e-10))
        return std

    def add_pending(self, at: int) -> None:
        """Condition the variance on a running trial. That does not depend on its result."""
        covariance = self._process.covariance(self._points, self._points[[at]])[:, 0]
        covariance -= self._shared @ self._shared[at] + self._awaited[:, at] @ self._awaited
        shared = covariance / math.sqrt(max(covariance[at], 0) + max(self._process.noise, 1e-4))
        self._awaited = np.vstack([self._awaited, shared])
        self._variance -= shared**2
