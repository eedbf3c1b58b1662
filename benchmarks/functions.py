"""Standard test functions of continuous optimisation, each on its usual box."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hpctune.spec.search_space.columns import Numbers


@dataclass(frozen=True)
class Function:
    name: str
    box: list[tuple[float, float]]
    value: Callable[[Numbers], float]
    optimum: float


def branin(x: Numbers) -> float:
    valley = x[1] - 5.1 / (4 * np.pi**2) * x[0] ** 2 + 5 / np.pi * x[0] - 6
    return float(valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x[0]) + 10)


def rosenbrock(x: Numbers) -> float:
    return float((100 * (x[1:] - x[:-1] ** 2) ** 2 + (x[:-1] - 1) ** 2).sum())


def hartmann(x: Numbers) -> float:
    widths = [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
    centres = [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
    squares = (widths * (x - np.array(centres) / 1e4) ** 2).sum(axis=1)
    return float(-np.dot([1, 1.2, 3, 3.2], np.exp(-squares)))


def ackley(x: Numbers) -> float:
    funnel = 20 * np.exp(-0.2 * np.sqrt((x**2).mean()))
    return float(20 + np.e - funnel - np.exp(np.cos(2 * np.pi * x).mean()))


def levy(x: Numbers) -> float:
    w = 1 + (x - 1) / 4
    inner = (w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2)
    last = (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)
    return float(np.sin(np.pi * w[0]) ** 2 + inner.sum() + last)


FUNCTIONS = [
    Function("Branin", [(-5.0, 10.0), (0.0, 15.0)], branin, 0.397887357729738),
    Function("Rosenbrock", [(-5.0, 10.0)] * 4, rosenbrock, 0.0),
    Function("Hartmann", [(0.0, 1.0)] * 6, hartmann, -3.32236801141551),
    # Its usual box has the optimum at the very centre, which would favour trying round numbers.
    Function("Ackley", [(-21.3, 44.2)] * 8, ackley, 0.0),
    Function("Levy", [(-10.0, 10.0)] * 10, levy, 0.0),
]
