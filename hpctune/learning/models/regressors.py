"""The models that compete for a metric: Agora's six, and three stronger ones."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from scipy.special import boxcox, inv_boxcox
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.linear_model import ElasticNet, LinearRegression, RidgeCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

from hpctune.learning.models.gaussian_process import CAUTIOUS, GaussianProcess
from hpctune.learning.models.samples import Samples
from hpctune.learning.models.scale import Scale
from hpctune.spec.search_space.columns import Numbers

Predictor: TypeAlias = Callable[[Samples], Numbers]
Regressor: TypeAlias = Callable[[Samples, Numbers], Predictor]  # the samples come shuffled

_MAX_KERNEL_ROWS = 2000
_MAX_ADAPTED_ROWS = 400
_POWERS = (1.0, 0.0, 0.5, -0.5, -1.0, 2.0)


def _least_squares(samples: Samples, values: Numbers) -> Predictor:
    if (values <= 0).any():
        return _plain(LinearRegression(), samples, values)
    # After scaling by the geometric mean, the likeliest power has the least squared error.
    unit = np.exp(np.log(values).mean())
    targets = boxcox(values[:, None] / unit, _POWERS)
    linear = _plain(LinearRegression(), samples, targets)
    best = int(((linear(samples) - targets) ** 2).sum(axis=0).round(12).argmin())
    return lambda wanted: unit * inv_boxcox(linear(wanted)[:, best], _POWERS[best])


def _ridge(samples: Samples, values: Numbers) -> Predictor:
    return _plain(RidgeCV(alphas=np.logspace(-3, 2, 6)), samples, values)


def _elastic_net(samples: Samples, values: Numbers) -> Predictor:
    return _plain(ElasticNet(alpha=0.01, tol=1e-3, max_iter=5000), samples, values)


def _svr(samples: Samples, values: Numbers) -> Predictor:
    some = slice(_MAX_KERNEL_ROWS)
    return _plain(SVR(C=3, epsilon=0.05), samples.take(some), values[some])


def _neighbours(samples: Samples, values: Numbers) -> Predictor:
    return _plain(KNeighborsRegressor(min(5, len(values)), weights="distance"), samples, values)


def _tree(samples: Samples, values: Numbers) -> Predictor:
    return _plain(DecisionTreeRegressor(random_state=0), samples, values)


def _gaussian_process(samples: Samples, values: Numbers) -> Predictor:
    process = GaussianProcess(samples.axes.encoding, prior=replace(CAUTIOUS, std=2.0))
    points = samples.coordinates
    process.fit_hyperparameters(points[:_MAX_ADAPTED_ROWS], values[:_MAX_ADAPTED_ROWS], steps=30)
    process.condition(points[:_MAX_KERNEL_ROWS], values[:_MAX_KERNEL_ROWS])
    return lambda wanted: process.mean(wanted.coordinates)


def _forest(samples: Samples, values: Numbers) -> Predictor:
    forest = RandomForestRegressor(30, bootstrap=False, max_features=0.7, random_state=0)
    trees = forest.fit(samples.simple, values).estimators_
    return lambda wanted: np.median([tree.predict(wanted.simple) for tree in trees], axis=0)


def _extra_trees(samples: Samples, values: Numbers) -> Predictor:
    trees = ExtraTreesRegressor(50, random_state=0).fit(samples.with_products, values).estimators_
    # At a cliff, the mean of the trees would be a value that the program never has.
    return lambda wanted: np.median([tree.predict(wanted.with_products) for tree in trees], axis=0)


def _plain(model: Any, samples: Samples, values: Numbers) -> Predictor:
    model.fit(samples.plain, values)
    return lambda wanted: model.predict(wanted.plain)


def _scaled(regressor: Regressor) -> Regressor:
    def fit(samples: Samples, values: Numbers) -> Predictor:
        scale = Scale.of(values)
        predictor = regressor(samples, scale.apply(values))
        return lambda wanted: scale.undo(predictor(wanted))

    return fit


# In a tie the earlier one wins, so the simple ones come first.
REGRESSORS: dict[str, Regressor] = {
    "least_squares": _least_squares,
    "ridge": _scaled(_ridge),
    "elastic_net": _scaled(_elastic_net),
    "tree": _scaled(_tree),
    "neighbours": _scaled(_neighbours),
    "svr": _scaled(_svr),
    "gaussian_process": _scaled(_gaussian_process),
    "forest": _scaled(_forest),
    "extra_trees": _scaled(_extra_trees),
}
