"""When learning has paid for itself: the pricer's cumulative cost, tuned and at its baseline."""

import argparse
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import hpctune

from harness import report

sys.path.append(str(Path(__file__).parent.parent / "campaigns" / "pricer"))
import pricer  # type: ignore[import-not-found]

OPTIONS = 1200
LIMIT = 0.12  # on the error, as in the campaign file


def main(plot: Path, kb: Path) -> None:
    baseline = tomllib.loads(pricer.CAMPAIGN.read_text())["baseline"]
    generator, rows = np.random.default_rng(0), []
    with hpctune.Tuner(pricer.CAMPAIGN, kb) as tuner:
        for dates, volatility in pricer.options(OPTIONS, generator):
            began = time.perf_counter()
            with tuner.step(dates=dates, volatility=volatility) as step:
                step.record(
                    error=(error := pricer.price(dates, volatility, generator, **step.knobs)[1])
                )
            between = time.perf_counter()
            pricer.price(dates, volatility, generator, **baseline)
            rows.append((between - began, time.perf_counter() - between, step.is_exploring, error))
    tuned, untuned, exploring, errors = np.array(rows).T
    is_exploring, numbers = exploring > 0, np.arange(1, OPTIONS + 1)
    # An option that was priced too roughly has to be priced again, at the baseline.
    strict = tuned + untuned * (errors > LIMIT)
    paid_at = int(np.flatnonzero(strict.cumsum() >= untuned.cumsum()).max(initial=-1)) + 2

    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(numbers, untuned.cumsum(), color="grey", label="baseline")
    axes.plot(numbers, strict.cumsum(), label="tuned, and priced again where too rough")
    axes.plot(numbers, tuned.cumsum(), label="tuned")
    axes.plot(
        numbers[is_exploring], np.zeros(is_exploring.sum()), "|", color="black", label="exploring"
    )
    axes.axvline(paid_at, linestyle=":", color="green", label=f"paid for, from option {paid_at} on")
    axes.set(xlabel="options priced; the market turns wild half way", ylabel="seconds so far")
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(0.06, 1))
    plot.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(plot, dpi=110)

    report(
        "learning has paid for itself", f"from option {paid_at} on; {is_exploring.sum()} explored"
    )
    shares = f"{tuned.sum() / untuned.sum():.2f}; {strict.sum() / untuned.sum():.2f} with repricing"
    report(f"cost of {OPTIONS:,} options, over the baseline's", shares)
    report(
        "exploiting steps within the error's limit",
        f"{(errors[~is_exploring] <= LIMIT).mean():.0%}",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default=Path("build/payback.png"))
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().plot, Path(scratch, "pricer.h5"))
