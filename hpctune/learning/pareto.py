"""Pareto fronts and the region beyond them. A point is a row of costs, of which less is better."""

import numpy as np

from hpctune.spec.search_space.columns import Indices, Numbers

_MAX_BOXES = 300


def pareto_front(costs: Numbers) -> Indices:
    """The rows that no other matches in all costs and beats in one, in lexicographic order.

    Of equal rows, it has the first.
    """
    left = np.lexsort(costs.T[::-1])
    if costs.shape[1] == 2:  # in one pass, however long the front is
        least = np.minimum.accumulate(costs[left, 1])
        return np.extract(np.append(True, least[1:] < least[:-1])[: len(left)], left)
    front = []
    while len(left):
        front.append(left[0])
        left = left[(costs[left] < costs[left[0]]).any(axis=1)]
    return np.array(front, dtype=np.int64)


class UndominatedRegion:
    """What lies between 0 and 1 in each cost and is dominated by no point, as disjoint boxes.

    With many costs their number explodes, so the smallest are left out.
    """

    def __init__(self, points: Numbers) -> None:
        self.low, self.high = np.zeros((1, points.shape[1])), np.ones((1, points.shape[1]))
        for point in points[pareto_front(points)]:
            self.add(point)

    @property
    def volume(self) -> float:
        return float(self._volumes().sum())

    def add(self, point: Numbers) -> None:
        is_cut = (point < self.high).all(axis=1)
        lows, highs = [self.low[~is_cut]], [self.high[~is_cut]]
        low, high = self.low[is_cut], self.high[is_cut]
        for axis, cost in enumerate(point):
            is_before = low[:, axis] < cost
            lows.append(low[is_before])
            highs.append(high[is_before])
            highs[-1][:, axis] = low[is_before, axis] = cost
        self.low, self.high = np.vstack(lows), np.vstack(highs)
        if len(self.low) > _MAX_BOXES:
            kept = np.argsort(-self._volumes())[:_MAX_BOXES]
            self.low, self.high = self.low[kept], self.high[kept]

    def _volumes(self) -> Numbers:
        volumes: Numbers = (self.high - self.low).prod(axis=1)
        return volumes
