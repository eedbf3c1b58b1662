"""Whether a study has a winner that this job may run with."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from hpctune.knowledge.selection.gain import Winner
from hpctune.knowledge.selection.ranking import Ranking
from hpctune.knowledge.selection.select import confirmed_winner
from hpctune.self_tuning.studies.study import Study
from hpctune.spec.trial.metrics import MEMORY_GROWTH, NODE_MEMORY
from hpctune.spec.values import Configuration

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


class Verdict:
    def __init__(self, study: Study, memory: str, allows: Callable[[Configuration], bool]) -> None:
        """`memory` is this job's constraint, in place of the one that the trials had."""
        points = study.points
        assert points is not None
        self.study, self._points, self._goal = study, points, points.summary.goal
        guards = [text for text in self._goal.subject_to if NODE_MEMORY not in text]
        self._ranking = Ranking(points, replace(self._goal, subject_to=(*guards, memory)))
        rows = np.array([allows(points.configuration(row)) for row in range(len(points))], bool)
        self._rows = rows & self._ranking.has_objective

    @cached_property
    def winner(self) -> Winner | None:
        """One that is confirmed to beat the baseline, and meets every constraint."""
        return confirmed_winner(self._ranking, self._rows)

    def ruled_out(self) -> tuple[Configuration, str] | None:
        """The fastest configuration, if it misses a constraint, and the first that it misses."""
        fastest = Ranking(self._points, replace(self._goal, subject_to=())).best(self._rows)
        if not fastest or self._points.is_baseline[fastest.row]:
            return None
        choice = self._ranking.best(np.arange(len(self._points)) == fastest.row)
        if not (choice and choice.relaxed):
            return None
        return self._points.configuration(fastest.row), choice.relaxed[0]
