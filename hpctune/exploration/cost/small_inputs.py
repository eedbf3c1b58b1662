"""Decides how much a search spends on a small input, and when it drops one."""

import logging
import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hpctune.exploration.cost.trial_cost import TrialCost
from hpctune.exploration.cost.wording import dropped_text
from hpctune.exploration.planner import Planner
from hpctune.knowledge.points import Histories, has_worked
from hpctune.knowledge.records import Dropped, Observation
from hpctune.learning.search.transfer_prior import TransferPrior
from hpctune.spec.values import key_of

FIRST_TRIALS = 20  # of the small input, before its best runs on the real one
MAX_COST_RATIO = 0.5  # of a small trial to a real one
SHARE = 0.5  # of the real search's cost, for a small input that predicts it perfectly
JUDGED_AFTER = 5  # real configurations
LEAST_AGREEMENT = 0.2
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Study:
    planner: Planner
    prior: TransferPrior


class SmallInput:
    """One small input, as it serves one real input on one node type.

    `priors` are those that the real input's search follows, and `earlier` what other runs dropped.
    """

    def __init__(
        self,
        node_type: str,
        small: Study,
        real: Study,
        cost: TrialCost,
        priors: list[TransferPrior],
        earlier: Iterable[Dropped],
    ) -> None:
        self.node_type, self.small, self.real = node_type, small, real
        self._cost, self._priors = cost, priors
        own = (node_type, real.planner.input, small.planner.input)
        self.dropped = {(d.node_type, d.input, d.small_input) == own: d for d in earlier}.get(True)
        self._as_of = (-1, -1)
        self._deserves_more = False
        self._agreement = 1.0

    @property
    def misleads(self) -> bool:
        return bool(self.dropped and self.dropped.misleads)

    def is_due(self) -> bool:
        """Whether the small input's next trial goes before the real one's."""
        real = self.real.planner
        if self.misleads or not real.is_searching:
            return False
        if self._as_of != (now := (self.small.prior.results.count, self.real.prior.results.count)):
            has_news = now[1] != self._as_of[1]
            self._as_of = now
            self._review(has_news)
        # Free workers need not wait to learn what the real input costs.
        return (
            not self.dropped
            and self.small.planner.has_untried
            and (self._deserves_more or bool(real.running and not now[1]))
        )

    def _review(self, has_news: bool) -> None:
        small, real = self.small.planner.histories, self.real.planner.histories
        if has_news and len(real) >= JUDGED_AFTER and self.small.prior.is_ready:
            self._agreement = self.small.prior.agreement(self.real.prior.results)
        if self._agreement < LEAST_AGREEMENT:
            self._drop("it does not predict the real input's results", misleads=True)
        elif self.dropped:
            return
        elif self.small.planner.first_trials.all_failed:
            self._drop("its first trials all failed", misleads=True)
        elif self._lacks_baseline():
            self._drop("the goal refers to the baseline, which fails or is not valid there", True)
        elif (ratio := self._cost_ratio(small, real)) > MAX_COST_RATIO:
            self._drop(f"its trials cost {ratio:.0%} as much as the real input's", misleads=False)
        else:
            spent, on_real = self._spent(small), self._spent(real)
            ahead = on_real / len(real) if real else 0.0  # the next real trial
            self._deserves_more = len(small) < FIRST_TRIALS or spent < SHARE * max(
                self._agreement, 0
            ) * (on_real + ahead)

    def _lacks_baseline(self) -> bool:
        planner = self.small.planner
        if not planner.summary.goal.uses_baseline():
            return False
        history = planner.histories.get(key_of(planner.summary.baseline or {}))
        return not has_worked(history) if history else not planner.summary.baseline

    def _drop(self, reason: str, misleads: bool) -> None:
        self.dropped = Dropped(
            node_type=self.node_type,
            input=self.real.planner.input,
            small_input=self.small.planner.input,
            reason=reason,
            misleads=misleads,
        )
        _log.info("%s", dropped_text(self.dropped))
        if misleads:
            self._priors.remove(self.small.prior)

    def _cost_ratio(self, small: Histories, real: Histories) -> float:
        """Over the configurations that have worked on both. NaN if there are none."""
        shared = [(small[key], real[key]) for key in small.keys() & real.keys()]
        pairs = np.array(
            [[self._mean(o for o in h if o.status == "ok") for h in pair] for pair in shared]
        ).reshape(-1, 2)
        pairs = pairs[np.isfinite(pairs).all(axis=1)]
        if not len(pairs):
            return math.nan
        # Whichever runs a configuration first has to build it.
        overheads = [
            statistics.fmean(map(self._cost.of_overhead, _trials(each))) for each in (small, real)
        ]
        own, other = pairs.mean(axis=0) + np.maximum(overheads, overheads[0])
        return float(own / other) if other else math.inf

    def _mean(self, trials: Iterable[Observation]) -> float:
        known = [cost for cost in map(self._cost.of_command, trials) if not math.isnan(cost)]
        return statistics.fmean(known) if known else math.nan

    def _spent(self, study: Histories) -> float:
        trials = [o for o in _trials(study) if o.phase == "explore"]
        return self._mean(trials) * len(trials) + sum(map(self._cost.of_overhead, trials))


def _trials(study: Histories) -> list[Observation]:
    return [o for history in study.values() for o in history]
