"""The interval of one point's cost against another's, from runs under the same conditions."""

import statistics
from collections.abc import Sequence

from hpctune.knowledge.points import Run
from hpctune.learning.comparison import Estimate, paired_interval, welch_interval

Costs = Sequence[tuple[Run, float]]


def interval_from_runs(
    own: Costs, other: Costs, reference: float, rivals: Sequence[Costs]
) -> tuple[float, float] | None:
    """`reference` is the other point's cost. `rivals` are those that it was picked among."""
    if not (own and other):
        return None
    pairs, candidates = _pairs(own, other), len(rivals) + 1
    if len(pairs) >= max(min(len(own), len(other)) / 2, 2):
        others = [each for rival in rivals if (each := _pairs(rival, other))]
        on_one_node = len({run.host for run, _ in (*own, *other)}) == 1
        return paired_interval(pairs, reference, candidates, others, on_one_node)
    # Production runs cannot choose their nodes. Those on one node then count as one sample.
    first, second = _by_node(own), _by_node(other)
    interval = welch_interval(first, second, candidates)
    if interval and first.mean * second.mean > 0 and second.mean * reference > 0:
        return interval[0] * reference / second.mean, interval[1] * reference / second.mean
    return interval and (
        interval[0] + reference - second.mean,
        interval[1] + reference - second.mean,
    )


def _pairs(own: Costs, other: Costs) -> list[tuple[float, float]]:
    """Runs of one series on one node, those nearest in time first."""
    possible = sorted(
        (abs(first.turn - second.turn), first.turn, second.turn, cost, reference)
        for first, cost in own
        for second, reference in other
        if (first.host, first.series) == (second.host, second.series)
    )
    pairs, taken = [], set[int]()
    for _, first_turn, second_turn, cost, reference in possible:
        if taken.isdisjoint((first_turn, second_turn)):
            taken.update((first_turn, second_turn))
            pairs.append((cost, reference))
    return pairs


def _by_node(costs: Costs) -> Estimate:
    by_node: dict[str, list[float]] = {}
    for run, cost in costs:
        by_node.setdefault(run.host, []).append(cost)
    return Estimate.of([statistics.fmean(each) for each in by_node.values()])
