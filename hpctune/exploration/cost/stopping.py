"""`stop_early`: whether a search has stopped gaining.

Only each configuration's first trial counts, so neither confirming nor resuming changes the answer.
"""

import numpy as np

from hpctune.knowledge.points import Histories, summarise
from hpctune.knowledge.records import Summary
from hpctune.knowledge.selection.ranking import Ranking

LEAST_GAIN = 0.01
_LEAST_PATIENCE, _PATIENCE_PER_KNOB = 15, 4


def stalled_for(summary: Summary, histories: Histories) -> int:
    """The number of latest configurations that have gained too little together. 0 if too few."""
    firsts = (next((o for o in h if o.phase == "explore"), None) for h in histories.values())
    trials = sorted(filter(None, firsts), key=lambda o: o.time)
    patience = max(_LEAST_PATIENCE, _PATIENCE_PER_KNOB * len(summary.knobs), len(trials) // 2)
    earlier = sum(o.status == "ok" for o in trials[:-patience])
    if not earlier:
        return 0
    points = summarise(summary, ([o] for o in trials), adjusts=False)
    ranking = Ranking(points, summary.goal)
    costs = np.where(ranking.meets_constraints & ~points.implausible, ranking.cost, np.inf)
    if not np.isfinite(before := costs[:earlier].min()):
        return 0
    # For an objective with a large offset, such as a total energy, its range is the better measure.
    scale = min(abs(before), np.ptp(ranking.cost[np.isfinite(ranking.cost)]))
    return patience if before - costs.min() <= LEAST_GAIN * scale else 0
