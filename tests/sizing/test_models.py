"""The bounds keep their promises on simulated runs. benchmarks/sizing.py has real ones."""

import numpy as np
import pytest

from hpctune.learning.sizing.noise import run_interval
from hpctune.learning.sizing.scaling_law import predict_times
from hpctune.learning.sizing.upper_bound import upper_bound


@pytest.mark.parametrize(("noise", "most_asked"), [(0.03, 1.15), (0.15, 1.6)])
def test_about_one_run_in_a_hundred_exceeds_the_bound(noise, most_asked):
    random, ratios = np.random.default_rng(1), []
    for _ in range(100):
        sizes = random.lognormal(0, 0.5, (120, 1))
        used = sizes[:, 0] ** 1.5 * random.lognormal(0, noise, 120)
        ratios.append(upper_bound(sizes[:20], used[:20], sizes[20:]) / used[20:])
    assert np.mean(np.array(ratios) < 1) < 0.015 and np.median(ratios) < most_asked


@pytest.mark.parametrize("used", [[5], [5, 5, 5], [2, 3600], [1, 1, 1, 900], [7] * 30 + [70]])
def test_the_bound_is_near_the_largest_run(used):
    (bound,) = upper_bound(np.ones((len(used), 0)), np.array(used, float), np.ones((1, 0)))
    assert max(used) * 0.999 <= bound <= 4.001 * max(used)


def test_nine_further_runs_in_ten_lie_in_the_interval():
    runs = np.random.default_rng(1).lognormal(0, 0.04, (300, 30))
    inside = [
        np.abs(np.log(later / seen.mean())) < np.log(run_interval(seen.std(ddof=1), len(seen)))
        for seen, later in (np.split(row, [5]) for row in runs)
    ]
    assert 0.85 < np.mean(inside) < 0.95


@pytest.mark.parametrize("serial", [0, 0.02, 0.3])
def test_predictions_follow_the_law_and_widen_with_distance(serial):
    nodes = 2.0 ** np.arange(7)
    seconds = serial + (1 - serial) / nodes
    mean, low, high = predict_times(nodes[:4], seconds[:4], nodes[4:])
    assert mean == pytest.approx(seconds[4:], rel=0.15)
    assert (low < seconds[4:]).all() and (seconds[4:] < high).all()
    assert (np.diff(high / low) > 0).all()
