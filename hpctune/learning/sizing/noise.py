"""How much runs of one job differ. A prior stands in for what a few runs cannot tell."""

import math

from scipy.special import stdtrit

CONFIDENCE = 0.9
_USUAL_SPREAD = 0.03  # of a run's time, relative to its mean
_PRIOR_RUNS = 4


def run_interval(spread: float, runs: int) -> float:
    """The factor around the mean of these runs within which nine further runs in ten lie."""
    freedom = _PRIOR_RUNS + runs - 1
    variance = (_PRIOR_RUNS * _USUAL_SPREAD**2 + (runs - 1) * spread**2) / freedom
    quantile = float(stdtrit(freedom, (1 + CONFIDENCE) / 2))
    return math.exp(quantile * math.sqrt(variance * (1 + 1 / runs)))
