"""usage: [mpiexec -n RANKS] python pricer.py [OPTIONS [KB]]

Prices a stream of Asian options. The ranks share the search for the fewest paths that will do.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import hpctune

CAMPAIGN = Path(__file__).with_name("pricer.toml")
SPOT, STRIKE, RATE = 100.0, 100.0, 0.03


def options(count: int, generator: np.random.Generator) -> Iterator[tuple[int, float]]:
    """Each one's averaging dates and volatility. The market is calm, and then wild."""
    for number in range(count):
        low, high = (0.11, 0.16) if number < count / 2 else (0.37, 0.54)
        yield int(generator.choice([12, 52])), generator.uniform(low, high)


def price(
    dates: int, volatility: float, generator: np.random.Generator, paths: int, antithetic: bool
) -> tuple[float, float]:
    """And its standard error."""
    draws = generator.standard_normal((paths // 2 if antithetic else paths, dates))
    walks = volatility / np.sqrt(dates) * draws.cumsum(axis=1)
    trend = (RATE - volatility**2 / 2) * np.arange(1, dates + 1) / dates
    means = [SPOT * np.exp(trend + sign * walks).mean(axis=1) for sign in (1, -1)[: 1 + antithetic]]
    payoffs = np.exp(-RATE) * np.maximum(np.array(means) - STRIKE, 0).mean(axis=0)
    return float(payoffs.mean()), float(payoffs.std() / np.sqrt(len(payoffs)))


def main(count: int, kb: str) -> None:
    from mpi4py import MPI

    comm = MPI.COMM_WORLD
    generator, errors = np.random.default_rng(comm.rank), []
    with hpctune.Tuner(CAMPAIGN, kb=kb, comm=comm) as tuner:
        for dates, volatility in options(count, generator):
            with tuner.step(dates=dates, volatility=volatility) as step:
                _, error = price(dates, volatility, generator, **step.knobs)
                step.record(error=error)
            errors.append(error)
        knobs = tuner.best(dates=12, volatility=0.12)
    print(f"rank {comm.rank}: median error {np.median(errors):.3f}; in a calm market, {knobs}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000, sys.argv[2] if sys.argv[2:] else "pricer.h5")
