"""Candidates in the order of their expected improvement, for workers that do not wait."""

from typing import Protocol

import numpy as np
from scipy.special import log_ndtr

from hpctune.learning.designs.space_filling import Row
from hpctune.learning.models.gaussian_process import Posterior
from hpctune.spec.search_space.columns import Indices, Numbers

MAX_PENDING = 64


class Improvement(Protocol):
    """What each candidate is expected to add to the results so far."""

    def add_pending(self, at: int, is_feasible: bool) -> None:
        """Count this candidate as if it had come out as expected."""

    def log_expected(self, lead: float, chance: Numbers) -> Numbers:
        """As a logarithm, since the improvement may be too unlikely for a float."""


class ScoreImprovement:
    """Over the best score, for one objective."""

    def __init__(self, posterior: Posterior, best: float) -> None:
        self._posterior, self._best = posterior, best

    def add_pending(self, at: int, is_feasible: bool) -> None:
        self._posterior.add_pending(at)
        if is_feasible:
            self._best = min(self._best, self._posterior.mean[at])

    def log_expected(self, lead: float, chance: Numbers) -> Numbers:
        posterior = self._posterior
        z = np.maximum((self._best - lead - posterior.mean) / (std := posterior.std), -100)
        log_cdf = log_ndtr(z)
        excess = z + np.exp(-(z**2) / 2 - log_cdf) / np.sqrt(2 * np.pi)
        improvement: Numbers = log_cdf + np.log(std * excess * chance + 1e-300)
        return improvement


class Acquisition:
    """The first `running` rows have been proposed already. `chance` is that of being feasible.

    A running trial counts as if it had come out as expected, so the next looks elsewhere.
    """

    def __init__(
        self,
        rows: Indices,
        improvement: Improvement,
        chance: Numbers,
        running: int,
        log_penalty: Numbers | float = 0.0,
    ) -> None:
        self._rows, self._improvement, self._chance = rows, improvement, chance
        self._log_penalty = log_penalty
        self._is_taken = np.zeros(len(rows), dtype=bool)
        self._pending = list(range(running))
        self._taken = 0
        self._rest: list[int] | None = None

    @property
    def is_spent(self) -> bool:
        return self._rest == []

    def most_promising(self, count: int) -> Indices:
        return self._rows[np.argsort(-self._log_expected_improvement(0))[:count]]

    def take_best(self, lead: float) -> Row | None:
        """Only an improvement beyond `lead` counts."""
        self._taken += 1
        if self._rest is None:
            improvement = self._log_expected_improvement(lead)
            if self._taken <= MAX_PENDING and not self._is_taken.all():
                self._pending.append(at := int(improvement.argmax()))
                return tuple(self._rows[at].tolist())
            # For hundreds of workers, there is no time to weigh each trial against the others.
            self._rest = np.argsort(improvement)[self._is_taken.sum() :][
                -len(improvement) // 3 :
            ].tolist()
        return tuple(self._rows[self._rest.pop()].tolist()) if self._rest else None

    def _log_expected_improvement(self, lead: float) -> Numbers:
        while self._pending:
            self._is_taken[at := self._pending.pop()] = True
            self._improvement.add_pending(at, self._chance[at] > 0.5)
        improvement = self._improvement.log_expected(lead, self._chance) - self._log_penalty
        return np.where(self._is_taken, -np.inf, improvement)
