"""The rule for which size is measured next, and when the study ends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

RUNS_NEAR_FLOOR = 3
_NEAR = 0.03  # of the floor. Within it, the noise of one run could decide
_MOST_FAILED_SIZES = 3  # then the cause is unlikely to be the size


@dataclass(frozen=True)
class Result:
    """Of a size at which nothing more is to be tried."""

    seconds: float | None  # of its best configuration; None if no trial worked
    runs: int = 1  # of that configuration
    may_repeat: bool = True
    is_too_small: bool = False  # its trials ran out of memory or time


@dataclass(frozen=True)
class Step:
    nodes: int | None  # None at the end
    reason: str = ""  # for ending


def efficiencies(results: Mapping[int, Result], is_weak: bool) -> dict[int, float]:
    """Against the smallest size that worked."""
    costs = {n: r.seconds * (1 if is_weak else n) for n, r in sorted(results.items()) if r.seconds}
    return {nodes: costs[min(costs)] / cost for nodes, cost in costs.items()}


def next_step(
    sizes: Sequence[int], results: Mapping[int, Result], floor: float, is_weak: bool = False
) -> Step:
    """Efficiency seldom recovers once it has fallen, so the first size below the floor is the last.

    Stopping sooner, on a prediction, would be wrong too often. A size that already has a result
    is to run its best configuration again.
    """
    shares, failed = efficiencies(results, is_weak), 0
    for nodes in sizes:
        if not (result := results.get(nodes)):
            return Step(nodes)
        if nodes not in shares:
            if nodes > min(shares, default=nodes):
                return Step(None, f"no trial worked on {nodes} nodes")
            if (failed := failed + (not result.is_too_small)) == _MOST_FAILED_SIZES:
                break
            continue
        is_near = nodes > min(shares) and abs(shares[nodes] / floor - 1) < _NEAR
        if is_near and result.may_repeat and result.runs < RUNS_NEAR_FLOOR:
            return Step(nodes)
        if shares[nodes] < floor:
            share = f"an efficiency of {shares[nodes]:.1%}, below the floor of {floor:.0%}"
            return Step(None, f"{nodes} nodes have {share}")
    if not shares:
        return Step(None, f"no trial worked on up to {max(results)} node(s)")
    return Step(None, f"the largest size, {sizes[-1]} node(s), still meets the floor")


def doubling(least: int, most: int) -> list[int]:
    return [least << power for power in range((most // least).bit_length())]
