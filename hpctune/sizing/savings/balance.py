"""Weighs the node-hours of trials against those that real runs have saved.

No real run is repeated untuned, so a saving is always a projection. The trials give two: the run
gains the fraction that they gained, or an untuned run would have taken as long as their baseline.
The smaller counts, so that a run that has slowed down does not seem to save more.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

from hpctune.knowledge.history import History
from hpctune.knowledge.records import IMPORTED, Observation, Promise, RealRun
from hpctune.sizing.savings.real_runs import real_runs

_RECENT_RUNS = 10
_TOLERANCE = 1.1  # by which runs may be slower than promised
_START_SECONDS = 2.0  # a launcher's start, and the rounding of sacct, which trials do not have
_OTHER_WORK = 2.0  # another command that is this far from the trials' times does other work


@dataclass(frozen=True)
class Amount:
    """Node-hours, with their interval."""

    mean: float = 0.0
    low: float = 0.0
    high: float = 0.0

    def __add__(self, other: "Amount") -> "Amount":
        """The ends add up too, since runs share the error of one gain."""
        return Amount(self.mean + other.mean, self.low + other.low, self.high + other.high)


@dataclass(frozen=True)
class Speed:
    """Of the latest tuned runs."""

    ratio: float  # the median of their times over the promised ones
    runs: int
    is_as_promised: bool


@dataclass(frozen=True, kw_only=True)
class Balance:
    jobs: int
    runs: int
    tuned_runs: int
    trials: int
    node_hours_used: float  # by the runs
    node_hours_spent: float  # on trials, and on tuning around them
    node_hours_saved: Amount
    speed: Speed | None
    # Runs that count as saving nothing.
    unfinished: int
    of_unknown_gain: int
    of_unknown_length: int
    # Runs whose saving rests on more.
    from_short_trials: int
    of_other_work: int
    accounting_error: str

    @property
    def net(self) -> Amount:
        return self.node_hours_saved + Amount(*[-self.node_hours_spent] * 3)


def balance_of(history: History) -> Balance:
    runs, problem = real_runs(history)
    timed = [run for run in runs if run.seconds is not None]
    groups: dict[Promise, list[RealRun]] = defaultdict(list)
    for run in timed:
        if run.promise and run.has_succeeded:
            groups[run.promise].append(run)
    saving = {promise: group for promise, group in groups.items() if promise.cost}
    alike = {p: group for p, group in groups.items() if _is_same_work(p, group)}
    spending = [record for record in history.spending() if record.revision != IMPORTED]
    before_runs = sum(r.node_seconds for r in history.records if isinstance(r, RealRun))
    return Balance(
        jobs=len({(run.cluster, run.job or run.id) for run in runs}),
        runs=len(runs),
        tuned_runs=sum(run.promise is not None for run in runs),
        trials=sum(
            isinstance(r, Observation) and r.phase != "exploit" and not r.copy_of for r in spending
        ),
        node_hours_used=sum(map(_node_hours, timed)),
        node_hours_spent=(sum(record.node_seconds for record in spending) + before_runs) / 3600,
        node_hours_saved=sum((_saved(p, g, p in alike) for p, g in saving.items()), Amount()),
        speed=_speed([run for group in alike.values() for run in group]),
        unfinished=sum(not run.has_succeeded for run in timed),
        of_unknown_gain=sum(len(group) for p, group in groups.items() if not p.cost),
        of_unknown_length=len(runs) - len(timed),
        from_short_trials=sum(len(group) for p, group in saving.items() if p.is_projected),
        of_other_work=sum(len(group) for p, group in saving.items() if p not in alike),
        accounting_error=problem,
    )


def _node_hours(run: RealRun) -> float:
    return run.nodes * (run.seconds or 0) / 3600


def _is_same_work(promise: Promise, runs: Sequence[RealRun]) -> bool:
    """As the trials did, or were projected to."""
    if not promise.seconds or promise.is_same_command:
        return bool(promise.seconds)
    untuned = promise.seconds / min(promise.cost[0] if promise.cost else 1, 1)
    usual = median(run.seconds or 0 for run in runs)
    return promise.seconds / _OTHER_WORK <= usual <= untuned * _OTHER_WORK


def _saved(promise: Promise, runs: Sequence[RealRun], is_same_work: bool) -> Amount:
    assert promise.cost
    used = sum(map(_node_hours, runs))
    mean, high, low = (used / cost - used for cost in promise.cost)
    if not (is_same_work and promise.seconds):
        return Amount(mean, low, high)
    promised = len(runs) * fmean(run.nodes for run in runs) * promise.seconds / 3600
    against, _, least = (promised / cost - used for cost in promise.cost)
    return Amount(min(mean, against), min(low, least), high)


def _speed(runs: Sequence[RealRun]) -> Speed | None:
    ratios, excesses = [], []
    for run in sorted(runs, key=lambda run: run.time)[-_RECENT_RUNS:]:
        assert run.promise and run.promise.seconds and run.seconds is not None
        most = max(_TOLERANCE * run.promise.seconds, run.promise.most_seconds or 0)
        ratios.append(run.seconds / run.promise.seconds)
        excesses.append(run.seconds / (most + _START_SECONDS * (not run.promise.is_same_command)))
    return Speed(median(ratios), len(ratios), median(excesses) <= 1) if ratios else None
