import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from hpctune.learning.models.fitting import Fit, folds_of
from hpctune.learning.models.gaussian_process import CAUTIOUS, GaussianProcess
from hpctune.learning.models.regressors import REGRESSORS
from hpctune.learning.models.samples import Axes, Samples
from hpctune.learning.models.scores import scores_of
from hpctune.spec.search_space.knobs import Choices

AXES = Axes({"a": Choices(range(1, 41)), "b": Choices(range(1, 41)), "m": Choices("xyz")}, {})


def sample(count, seed=0):
    rows = np.random.default_rng(seed).integers([40, 40, 3], size=(count, 3))
    return Samples(AXES, rows), rows[:, 0] + 1.0, rows[:, 1] + 1.0, rows[:, 2]


def only(*names):
    return {name: REGRESSORS[name] for name in names}


def test_the_scores_of_a_worked_case():
    scores = scores_of(np.array([0.0, 1, 2, 5]), np.array([1.0, 1, 3, 2]))
    assert scores.r2 == pytest.approx(1 - 11 / 14)
    assert scores.mape == pytest.approx((0 + 1 / 2 + 3 / 5) / 3)
    assert (scores.mae, scores.normalized_mae, scores.mse, scores.median_ae) == (
        1.25,
        0.25,
        2.75,
        1,
    )
    assert scores.msle == pytest.approx((2 * math.log(2) ** 2 + math.log(4 / 3) ** 2) / 4)
    assert scores_of(np.array([-2.0, 1]), np.array([-2.0, 1])).msle is None


@pytest.mark.parametrize("name", REGRESSORS)
def test_each_model_learns_and_takes_text_for_categories(name):
    known, a, _, m = sample(200)
    fit = Fit(known, (20 + a) * np.array([1, 3, 1])[m], only(name), seed=0)
    assert fit.scores.r2 > 0.9
    x, y, z = fit.mean(Samples(AXES, np.array([[19, 19, 0], [19, 19, 1], [19, 19, 2]])))
    assert (x, y, z) == pytest.approx((40, 120, 40), rel=0.15)


@pytest.mark.parametrize("law", [lambda a, b: 3 * a + b, lambda a, b: a**2 / b, lambda a, b: a - b])
def test_least_squares_finds_the_power_that_makes_a_law_linear(law):
    known, a, b, _ = sample(30)
    fit = Fit(known, law(a, b), REGRESSORS, seed=0)
    assert (fit.weights, fit.scores.r2) == ({"least_squares": 1.0}, pytest.approx(1))


def test_repeats_share_a_fold_so_that_noise_cannot_be_learned():
    generator = np.random.default_rng(0)
    repeated = Samples(AXES, np.repeat(sample(40)[0].rows, 5, axis=0))
    folds = folds_of(repeated, generator).reshape(40, 5)
    assert (folds == folds[:, :1]).all() and set(folds[:, 0]) == {0, 1, 2, 3, 4}
    values = np.repeat(generator.random(40) + 1, 5)
    assert Fit(repeated, values, only("tree", "neighbours"), seed=0).scores.r2 < 0.2


def test_deviations_cover_nine_in_ten_and_grow_where_the_noise_does():
    def measure(a, b, m):
        noise = np.random.default_rng(len(a)).normal(size=len(a))
        return a * b * (1 + np.where(m == 0, 0.1, 0.01) * noise)

    (known, *own), (wanted, *other) = sample(300), sample(3000, seed=1)
    fit = Fit(known, measure(*own), only("least_squares", "tree"), seed=0)
    mean = fit.mean(wanted)
    std, is_noisy = fit.std(wanted, mean), other[2] == 0
    assert 0.85 <= (np.abs(measure(*other) - mean) <= 1.645 * std).mean() <= 0.95
    assert (std / mean)[is_noisy].mean() > 4 * (std / mean)[~is_noisy].mean()


@pytest.mark.parametrize("value", [0.0, 0.1, -7.3, 1e12])
def test_a_constant_is_predicted_exactly(value):
    fit = Fit(sample(10)[0], np.full(10, value), only("least_squares", "gaussian_process"), seed=0)
    mean = fit.mean(wanted := sample(50, seed=1)[0])
    assert (set(mean), set(fit.std(wanted, mean)), fit.scores.meet(0.8, 0.1)) == (
        {value},
        {0},
        True,
    )


def test_a_metric_that_is_never_negative_is_not_predicted_so():
    known, a, *_ = sample(40)
    fit = Fit(known, np.maximum(a - 20, 0), only("least_squares"), seed=0)
    assert fit.mean(sample(500, seed=1)[0]).min() == 0


@pytest.mark.parametrize("broad", [0, 8])
def test_the_gradient_of_a_gaussian_process_is_right(broad):
    known, a, b, _ = sample(25)
    process = GaussianProcess(AXES.encoding, guesses=1, prior=replace(CAUTIOUS, broad=broad))
    data = np.column_stack([known.coordinates, np.sin(b)]), np.cos(a / 9)
    numeric = approx_fprime(
        process._logs, lambda logs: process._neg_log_posterior(logs, *data)[0], 1e-5
    )
    assert process._neg_log_posterior(process._logs, *data)[1] == pytest.approx(numeric, abs=1e-2)
