"""Whether one noisy measurement is really better than another."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import numpy as np

CONFIDENCE = 0.95
# The test is repeated after each run, on mostly the same data, so correct as for six tests.
_LOOKS = 6
# Of the error allowed. They may add up to over 1, since the two tests mostly err together.
_PAIRED_SHARE, _UNPAIRED_SHARE = 0.75, 0.5
_MAX_LOG = 100.0  # of an interval's end, which must stay finite
_MAX_LENT_FREEDOM = 8
_ANGLES, _NORMAL_FREEDOM = 2**14, 1e4

Pairs: TypeAlias = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Estimate:
    mean: float
    std: float
    count: int

    @classmethod
    def of(cls, samples: Sequence[float]) -> "Estimate":
        std = statistics.stdev(samples) if len(samples) > 1 else 0.0
        return cls(statistics.fmean(samples), std, len(samples))

    @property
    def may_keep_its_sign(self) -> bool:
        """Whether samples of one sign can have this mean and spread."""
        return self.mean != 0 and self.std <= abs(self.mean) * math.sqrt(self.count)


@dataclass(frozen=True)
class Advantage:
    """How much lower a cost is than a reference."""

    amount: float
    interval: tuple[float, float] | None  # of `amount`; None without repeated measurements of both
    is_fraction: bool  # of the reference; False when that is 0

    @property
    def margin(self) -> float | None:
        """How much of `amount` may be noise."""
        if self.interval is None:
            return None
        return abs(self.amount - self.interval[self.amount < 0])

    @property
    def within_noise(self) -> bool:
        return self.interval is None or self.interval[0] <= 0 <= self.interval[1]


def advantage(cost: float, reference: float, costs: tuple[float, float] | None = None) -> Advantage:
    """`costs` are the ends of the cost's interval, with the reference taken as exact."""
    scale = abs(reference) or 1.0
    amount, *ends = ((reference - each) / scale for each in (cost, *(costs or ())))
    interval = (min(amount, *ends), max(amount, *ends)) if ends else None
    return Advantage(amount, interval, reference != 0)


def welch_interval(
    cost: Estimate, reference: Estimate, candidates: int
) -> tuple[float, float] | None:
    """For `advantage`, from independent samples. It is of their ratio, if they have one."""
    if min(cost.count, reference.count) < 2:
        return None
    both = (cost, reference)
    is_ratio = cost.mean * reference.mean > 0 and all(each.may_keep_its_sign for each in both)
    variances = [(each.std / (each.mean if is_ratio else 1)) ** 2 / each.count for each in both]
    freedom = _welch_freedom(variances, (cost.count, reference.count))
    margin = _quantile(freedom, candidates) * math.sqrt(sum(variances))
    return _times(cost.mean, margin) if is_ratio else (cost.mean - margin, cost.mean + margin)


def paired_interval(
    pairs: Pairs,
    reference: float,
    candidates: int,
    others: Sequence[Pairs] = (),
    on_one_node: bool = False,
) -> tuple[float, float]:
    """For `advantage`, from two or more pairs of a cost and a reference, by a moderated t.

    The pairs of `others` tell of the noise too, and so, `on_one_node`, does each side's own spread.
    They add degrees of freedom, but never lower the noise.
    """
    is_ratio = all(x * reference > 0 for each in (pairs, *others) for pair in each for x in pair)
    change, *rest = (
        Estimate.of([math.log(a / b) if is_ratio else a - b for a, b in each])
        for each in (pairs, *others)
    )
    own, lent = change.count - 1, sum(each.count - 1 for each in rest)
    pooled = sum((each.count - 1) * each.std**2 for each in rest) / max(lent, 1)
    lent = min(lent, _MAX_LENT_FREEDOM)
    candidates *= 2 if lent else 1  # the narrower of two intervals is taken
    share = _PAIRED_SHARE if on_one_node else 1.0
    # Each estimate of the noise: its degrees of freedom, its variance and its share of the error.
    estimates: list[tuple[float, float, float]] = [
        (own, change.std**2, share),
        (own + lent, (own * change.std**2 + lent * pooled) / (own + lent), share),
    ]
    if on_one_node:
        sides = np.log(np.abs(pairs)) if is_ratio else np.array(pairs)
        variances = sides.var(axis=0, ddof=1).tolist()
        freedom = _welch_freedom(variances, (change.count, change.count))
        estimates.append((freedom, sum(variances), _UNPAIRED_SHARE))
    margin = min(
        _quantile(freedom, candidates, share) * max(change.std, math.sqrt(variance))
        for freedom, variance, share in estimates
    ) / math.sqrt(change.count)
    if is_ratio:
        return _times(reference * math.exp(change.mean), margin)
    return reference + change.mean - margin, reference + change.mean + margin


def _welch_freedom(variances: Sequence[float], counts: tuple[int, int]) -> float:
    """Of the difference between two means with these variances."""
    share = variances[0] / sum(variances) if variances[0] else 0.0
    return 1 / (share**2 / (counts[0] - 1) + (1 - share) ** 2 / (counts[1] - 1))


def _times(value: float, log_margin: float) -> tuple[float, float]:
    factor = math.exp(min(log_margin, _MAX_LOG))
    return value / factor, value * factor


def _quantile(freedom: float, candidates: int, share: float = 1.0) -> float:
    """Widened because the cost was picked as the best of several candidates."""
    return student_t(freedom, share * (1 - CONFIDENCE) / (2 * _LOOKS * max(candidates, 1)))


@lru_cache(4096)
def student_t(freedom: float, tail: float) -> float:
    """The value with this much probability above it. A job's start has no time to import SciPy.

    With t = sqrt(freedom) / tan(angle), the density of the angle is sin(angle) ** (freedom - 1).
    """
    freedom = min(freedom, _NORMAL_FREEDOM)
    angles = np.pi / 2 * np.linspace(0, 1, _ANGLES) ** 2
    shares = np.cumsum(np.sin((angles[1:] + angles[:-1]) / 2) ** (freedom - 1) * np.diff(angles))
    return math.sqrt(freedom) / math.tan(np.interp(2 * tail * shares[-1], shares, angles[1:]))
