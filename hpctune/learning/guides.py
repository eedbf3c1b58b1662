"""What another input or machine suggests for a search that knows little yet."""

from functools import cached_property

import numpy as np

from hpctune.learning.encoding import Encoding
from hpctune.learning.gaussian_process import GaussianProcess
from hpctune.learning.results import Results
from hpctune.spec.columns import Indices, Numbers, keys_of

_MIN_RESULTS = 10
_MAX_MODELLED = 300


class Guide:
    """Its scores where it has measured, and a model's elsewhere. It follows a growing study."""

    def __init__(self, results: Results) -> None:
        self._results, self._known = results, 0
        self._scores: dict[bytes, float] = {}

    @property
    def is_ready(self) -> bool:
        return len(self._results) >= _MIN_RESULTS

    def leaders(self, count: int) -> Indices:
        self._refresh()
        return self._leaders[:count]

    def scores(self, rows: Indices) -> Numbers:
        self._refresh()
        scores = np.array([self._scores.get(key, np.nan) for key in keys_of(rows)])
        missing = np.isnan(scores)
        scores[missing] = self._process.mean(self._encoding(rows[missing]))
        return scores

    @cached_property
    def _encoding(self) -> Encoding:
        return Encoding(self._results.judge.space.domains.values())

    @cached_property
    def _process(self) -> GaussianProcess:
        return GaussianProcess(self._encoding)

    def _refresh(self) -> None:
        if self._results.count <= 1.1 * self._known:
            return
        self._known, standings = self._results.count, self._results.standings()
        self._scores = dict(zip(keys_of(standings.rows), standings.scores.tolist(), strict=True))
        self._leaders = standings.rows[standings.order]
        modelled = standings.most_telling(_MAX_MODELLED)
        points = self._encoding(modelled.rows)
        self._process.adapt(points, modelled.scores, steps=20)
        self._process.condition(points, modelled.scores)
