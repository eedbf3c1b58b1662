"""Optuna behind hpctune's interface for a search."""

import math
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution, IntDistribution
from optuna.trial import TrialState

from hpctune.learning.designs.space_filling import Row
from hpctune.spec.values import is_textual

from spaces import Measured

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
SAMPLERS = {
    "gp": optuna.samplers.GPSampler,
    "tpe": optuna.samplers.TPESampler,
    "nsga2": optuna.samplers.NSGAIISampler,
}


class OptunaSearch:
    """With its defaults, on log(metric), and numeric knobs as ranks.

    Optuna cannot be told which rows exist. A suggestion that is no row, or a used one, moves to
    the nearest unused row, whose result Optuna gets for its suggestion.
    """

    def __init__(
        self, sampler: str, measured: Measured, seed: int, goals: Sequence[str] = ("time",)
    ) -> None:
        self._goals, directions = goals, ["minimize"] * len(goals)
        self._study = optuna.create_study(
            sampler=SAMPLERS[sampler](seed=seed), directions=directions
        )
        self._rows, self._used = measured.rows, np.zeros(len(measured.rows), dtype=bool)
        self._is_text = np.array([is_textual(values) for values in measured.knobs.values()])
        self._spans = np.array([max(len(values) - 1, 1) for values in measured.knobs.values()])
        self._knobs = {
            name: CategoricalDistribution(range(len(values)))
            if is_textual(values)
            else IntDistribution(0, len(values) - 1)
            for name, values in measured.knobs.items()
        }
        self._running: dict[Row, optuna.Trial] = {}
        self._worst = np.full(len(goals), -math.inf)

    def propose(self) -> Row:
        trial = self._study.ask(self._knobs)
        gaps = np.abs(self._rows - [trial.params[name] for name in self._knobs])
        distance = (np.where(self._is_text, gaps > 0, gaps / self._spans) ** 2).sum(axis=1)
        nearest = int(np.where(self._used, np.inf, distance).argmin())
        row = tuple(self._rows[nearest].tolist())
        self._running[row], self._used[nearest] = trial, True
        return row

    def observe(self, row: Row, metrics: Mapping[str, float] | None, node: str = "") -> None:
        """A failure counts as the worst result so far, or Optuna would learn nothing from it."""
        trial = self._running.pop(row, None) or self._ask_for(row)
        values = [math.log(metrics[name]) for name in self._goals] if metrics else self._worst
        self._worst = np.maximum(self._worst, values)
        if np.isfinite(values).all():
            self._study.tell(trial, list(values))
        else:
            self._study.tell(trial, state=TrialState.FAIL)

    def observe_pruned(self, row: Row, metrics: Mapping[str, float], node: str = "") -> None:
        self.observe(row, metrics)

    def _ask_for(self, row: Row) -> optuna.Trial:
        self._study.enqueue_trial(dict(zip(self._knobs, row, strict=True)))
        return self._study.ask(self._knobs)


class OptunaHalving(OptunaSearch):
    """TPE with successive halving: a small input is the first rung, and the real one the last."""

    def __init__(self, measured: Measured, seed: int) -> None:
        super().__init__("tpe", measured, seed)
        self._study.pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=1)

    def promotes(self, row: Row, small_time: float) -> bool:
        trial = self._running[row]
        trial.report(math.log(small_time), step=1)
        if is_pruned := trial.should_prune():
            self._study.tell(self._running.pop(row), state=TrialState.PRUNED)
        return not is_pruned
