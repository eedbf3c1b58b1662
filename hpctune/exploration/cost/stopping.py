"""`stop_early`: whether a search has stopped gaining.

Only each configuration's first trial counts, so neither confirming nor resuming changes the answer.
"""

from dataclasses import dataclass

import numpy as np

from hpctune.exploration.cost.trial_cost import TrialCost, job_node_seconds
from hpctune.knowledge.points import Histories, summarise
from hpctune.knowledge.records import Summary
from hpctune.knowledge.selection.ranking import Ranking
from hpctune.learning.pareto import pareto_front
from hpctune.spec.trial.metrics import NODE_HOURS

LEAST_GAIN = 0.01
_LEAST_PATIENCE, _PATIENCE_PER_KNOB = 15, 4


@dataclass(frozen=True)
class Stall:
    """The latest configurations, which have gained too little together."""

    count: int
    node_seconds: float  # that they took
    saved: float | None  # node-seconds in each run of the job, if the goal is to save those


def find_stall(summary: Summary, histories: Histories) -> Stall | None:
    firsts = (next((o for o in h if o.phase == "explore"), None) for h in histories.values())
    trials = sorted(filter(None, firsts), key=lambda o: o.time)
    patience = max(_LEAST_PATIENCE, _PATIENCE_PER_KNOB * len(summary.knobs), len(trials) // 2)
    earlier = sum(o.status == "ok" for o in trials[:-patience])
    if not earlier:
        return None
    good = [o for o in trials if o.status == "ok"]
    points = summarise(summary, ([o] for o in good), adjusts=False)
    ranking = Ranking(points, summary.goal)
    table = np.column_stack(ranking.costs)
    has_costs = np.isfinite(table).all(axis=1)
    counts = ranking.meets_constraints & ~points.implausible & has_costs
    before, latest = table[:earlier][counts[:earlier]], table[earlier:][counts[earlier:]]
    if not len(before):
        return None
    before = before[pareto_front(before)]
    # For an objective with a large offset, such as a total energy, its range is the better measure.
    matched = before - LEAST_GAIN * np.minimum(abs(before), np.ptp(table[has_costs], axis=0))
    if not all((matched <= each).all(axis=1).any() for each in latest):
        return None

    cost = TrialCost(None)
    spent = sum(cost.of_command(o) + cost.of_overhead(o) for o in trials[-patience:])
    if summary.goal.maximize or summary.goal.objectives not in (("time",), (NODE_HOURS,)):
        return Stall(patience, spent, None)
    costs = np.where(counts, ranking.cost, np.inf)
    old, new = (job_node_seconds(good[each.argmin()]) for each in (costs[:earlier], costs))
    # With short trials, even a small gain can be repaid by the job's first run.
    return None if old - new > spent else Stall(patience, spent, max(old - new, 0.0))
