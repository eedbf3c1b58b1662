"""The search for the best configuration: expected improvement under Gaussian processes."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from hpctune.learning.designs.space_filling import Row
from hpctune.learning.models.gaussian_process import on_one_thread
from hpctune.learning.search.acquisition import (
    MAX_PENDING,
    Acquisition,
    Improvement,
    ScoreImprovement,
)
from hpctune.learning.search.candidates import Candidates
from hpctune.learning.search.cost_model import CostModel
from hpctune.learning.search.interface import FIRST_TRIALS, DesignSearch, ListedSearch
from hpctune.learning.search.results import Results
from hpctune.learning.search.surrogate import Surrogate
from hpctune.learning.search.trade_off import TradeOffSurrogate
from hpctune.learning.search.transfer_prior import TransferPrior
from hpctune.spec.search_space.columns import Indices, keys_of

CANDIDATES = 3000
MAX_PRIORS = 3
# Proposals alternate between these least gains. With none, the search would refine a plateau.
GAINS = (0.02, 0.08)
_CONTINUOUS_GAINS = (0.0, 0.02)  # the floor of a valley is reached in ever smaller steps
_EARLY_TRIALS = 10  # among which a prior's leader is tried unseen
_MAX_MODELLED = 250
_CARRIED_OVER = 300
_CENTRES = 3  # the results near which candidates are sampled
_MAX_ACQUISITIONS = 4  # each takes megabytes, and a campaign may have hundreds of studies


class ModelSearch:
    """Adds what it observes to `results`. `priors` come most alike first, and may grow.

    `active` is shared by a campaign's searches, and lists those that keep an acquisition.
    """

    def __init__(
        self,
        results: Results,
        taken: Collection[Row],
        seed: int,
        priors: Sequence[TransferPrior] = (),
        candidates: int = CANDIDATES,
        first_design: Callable[[], Iterable[Row]] = tuple,
        active: "deque[ModelSearch] | None" = None,
        costs: CostModel | None = None,
    ) -> None:
        self._results, self._space, self._seed = results, results.evaluator.space, seed
        self._priors, self._goal_count = priors, len(results.evaluator.objectives)
        # Each objective has a model, and together they may take no longer than one.
        self._candidate_count = max(candidates // self._goal_count, 1)
        self._max_modelled = int(_MAX_MODELLED / self._goal_count**0.5)
        self._generator = np.random.default_rng([seed, len(taken)])
        self._taken = set(taken)
        self._taken_keys = set(keys_of(self._as_array(list(taken))))
        self._running: dict[Row, None] = {}
        self._first_design, self._costs = first_design, costs
        self._promising = self._as_array([])
        self._acquisition: Acquisition | None = None
        self._acquisition_as_of = 0
        self._active = deque() if active is None else active
        self._leads: list[float] = []

    def propose(self) -> Row | None:
        with on_one_thread():
            row = self._from_models() or self._from_design()
        if row:
            self._take(row)
            self._running[row] = None
        return row

    def observe(self, row: Row, metrics: Mapping[str, float] | None, node: str = "") -> None:
        self._settle(row)
        self._results.observe(row, metrics, node)

    def observe_pruned(self, row: Row, metrics: Mapping[str, float], node: str = "") -> None:
        self._settle(row)
        self._results.observe_pruned(row, metrics, node)

    def _settle(self, row: Row) -> None:
        self._running.pop(row, None)
        self._take(row)

    def _take(self, row: Row) -> None:
        self._taken.add(row)
        self._taken_keys.update(keys_of(self._as_array([row])))

    def _from_design(self) -> Row | None:
        for _ in range(2):
            while row := self._design.propose():
                if row not in self._taken:
                    return row
            count = max(FIRST_TRIALS - len(self._taken), len(self._taken))
            self._design = DesignSearch(self._space, count, self._taken, self._seed)
        return None

    def _from_models(self) -> Row | None:
        priors = [prior for prior in self._priors if prior.is_ready][:MAX_PRIORS]
        if row := self._leader_of(priors):
            return row
        if len(self._results) < (1 if priors else FIRST_TRIALS):
            return None
        # In a long or wide campaign one more result changes little, and workers must not wait.
        known = self._results.count
        patience = (max(0, known - self._max_modelled) + len(self._running)) // 10
        if (
            not self._acquisition
            or self._acquisition.is_spent
            or known > self._acquisition_as_of + patience
        ):
            self._become_active()
            self._acquisition, self._acquisition_as_of = self._new_acquisition(priors), known
        lead = self._leads[len(self._taken) % len(GAINS)]
        while (row := self._acquisition.take_best(lead)) in self._taken:
            continue  # taken since the acquisition was made, as a new prior's best row
        return row

    def _become_active(self) -> None:
        if self not in self._active:
            self._active.append(self)
        if len(self._active) > _MAX_ACQUISITIONS:
            self._active.popleft()._acquisition = None

    def _leader_of(self, priors: Sequence[TransferPrior]) -> Row | None:
        """A prior's best row, which is tried first."""
        for prior in priors if len(self._taken) < _EARLY_TRIALS else ():
            leaders = prior.leaders(_CARRIED_OVER)
            for row in map(tuple, leaders[self._space.are_valid(leaders)][:1].tolist()):
                if row not in self._taken:
                    return row
        return None

    def _new_acquisition(self, priors: Sequence[TransferPrior]) -> Acquisition:
        ranked = self._results.ranked()
        # Until something meets the constraints, there is no front, and coming closer counts.
        has_front = self._goal_count > 1 and ranked.is_feasible.any()
        modelled = ranked.most_informative(self._max_modelled)
        gains = GAINS
        if self._space.continuous and not (has_front or priors):
            ranked = modelled = self._surrogate.warped(modelled)
            gains = _CONTINUOUS_GAINS
        self._leads = [ranked.lead_of(gain) for gain in gains]
        centres = modelled.rows[modelled.order[:_CENTRES]]
        if has_front:
            self._leads = [0.0, GAINS[-1]]  # in turn, or a plateau is refined for ever
            centres = ranked.rows[self._generator.permutation(ranked.front)[:_CENTRES]]
        pending = self._as_array(list(self._running)[-MAX_PENDING:])
        rows = np.vstack([pending, self._fresh_candidates(centres, priors)])
        penalty = self._costs.log_penalty(modelled, rows) if self._costs else 0.0
        improvement: Improvement
        if has_front:
            improvement, chance = self._trade_off.predict(modelled, rows, priors)
        else:
            posterior, best, chance = self._surrogate.predict(modelled, rows, priors)
            improvement = ScoreImprovement(posterior, best)
        acquisition = Acquisition(rows, improvement, chance, len(pending), penalty)
        self._promising = acquisition.most_promising(_CARRIED_OVER)
        return acquisition

    def _fresh_candidates(self, centres: Indices, priors: Sequence[TransferPrior]) -> Indices:
        centres = np.vstack([centres, self._promising[:1]])
        parts = [self._promising, self._candidates.around(centres, self._candidate_count)]
        for leaders in (prior.leaders(_CARRIED_OVER) for prior in priors):
            parts.append(leaders[self._space.are_valid(leaders)])
        rows = np.vstack(parts)
        positions = dict(zip(keys_of(rows), range(len(rows)), strict=True))
        fresh = [at for key, at in positions.items() if key not in self._taken_keys]
        return rows[self._generator.permutation(fresh).astype(np.int64)]

    @cached_property
    def _design(self) -> ListedSearch:
        return ListedSearch(self._first_design())

    @cached_property
    def _candidates(self) -> Candidates:
        return Candidates(self._space, self._generator)

    @cached_property
    def _surrogate(self) -> Surrogate:
        return Surrogate(self._results.evaluator, self._generator)

    @cached_property
    def _trade_off(self) -> TradeOffSurrogate:
        return TradeOffSurrogate(self._results.evaluator, self._generator)

    def _as_array(self, rows: Sequence[Row]) -> Indices:
        return np.array(rows, dtype=np.int64).reshape(-1, len(self._space.domains))
