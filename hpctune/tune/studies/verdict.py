"""Whether a study has a winner that this job may run with."""

import math
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from hpctune.knowledge.points import Points
from hpctune.knowledge.selection.gain import Winner
from hpctune.knowledge.selection.ranking import Ranking
from hpctune.knowledge.selection.select import select
from hpctune.spec.trial.metrics import MEMORY_GROWTH, NODE_MEMORY
from hpctune.spec.values import Configuration

_LEAST_GAIN = 0.01
_UNBOUNDED_RUN = "86400"  # seconds, for a run whose length nothing tells
_USABLE_MEMORY = 0.95  # of the limit


def memory_constraint(limit: int, longest: float, scale: float | None, factor: float = 1.0) -> str:
    """Over a run of `scale` times the projected time, and of the `longest` seconds at most. The
    untuned run's need is always allowed. The input may be larger by a `factor` than the trials'."""

    def need(owner: str) -> str:
        time = f"{owner}time" + (f" * {scale:.6g}" if scale not in (1, None) else "")
        length = time if scale else _UNBOUNDED_RUN
        if math.isfinite(longest):
            length = f"min({time}, {longest:.0f})" if scale else f"{longest:.0f}"
        text = f"{owner}{NODE_MEMORY} + {owner}{MEMORY_GROWTH} * {length}"
        return text if factor == 1 else f"({text}) * {factor:.3f}"

    return f"{need('')} <= max({_USABLE_MEMORY * limit:.0f}, {need('baseline.')})"


def confirmed_winner(
    points: Points, memory: str, allows: Callable[[Configuration], bool]
) -> Winner | None:
    """One that has beaten the baseline beyond the noise, and meets every constraint."""
    goal = points.summary.goal
    guards = [text for text in goal.subject_to if NODE_MEMORY not in text]
    if not (points.is_baseline & points.confirmed).any():
        return None
    ranking = Ranking(points, replace(goal, subject_to=(*guards, memory)))
    among = ranking.has_objective & points.confirmed & ~points.implausible & (points.failures == 0)
    among &= np.array([allows(points.configuration(row)) for row in range(len(points))])
    if not among.any():
        return None
    winner = select(ranking, among)
    gain = winner.gain()
    is_better = gain and gain.margin is not None and not gain.within_noise
    return (
        winner
        if gain and is_better and gain.amount >= _LEAST_GAIN and not winner.choice.relaxed
        else None
    )
