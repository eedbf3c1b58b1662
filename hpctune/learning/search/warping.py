"""Scores that are a smooth function of the cost, for spaces with continuous knobs.

Ranks turn the floor of a valley into a spike, whose tip a model cannot locate.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hpctune.learning.models.scale import bounded
from hpctune.learning.search.results import RankedResults
from hpctune.spec.search_space.columns import Numbers

# Added to each cost's excess over the least before its logarithm is taken, in median excesses.
_OFFSETS = (0.03, 0.1, 0.3, 1, 3, 10, 100)


def log_warped(ranked: RankedResults, whiten: Callable[[Numbers], Numbers]) -> RankedResults:
    """With the offset under which the complete results are likeliest.

    `whiten` removes the correlations that a model expects among those.
    """
    complete = ranked.is_complete
    cost = bounded(ranked.cost[complete])
    excess = cost - cost.min()
    if not (unit := np.median(excess)):
        return ranked

    def neg_log_likelihood(shifted: Numbers) -> float:
        logs = np.log(shifted)
        return float(np.log(np.linalg.norm(whiten(logs - logs.mean()))) + logs.mean())

    logs = np.log(min((excess / unit + offset for offset in _OFFSETS), key=neg_log_likelihood))
    # A trial that was cut short keeps its rank.
    scores = np.interp(ranked.scores, np.sort(ranked.scores[complete]), np.sort(logs))
    return replace(ranked, scores=(scores - logs.mean()) / logs.std())
