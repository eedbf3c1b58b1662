"""Time and size of the report of 100,000 observations, and what a browser makes of it."""

import random
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

from playwright.sync_api import sync_playwright

from hpctune.execution.trial import Trial

from harness import HPCTUNE, SimulatedWorkers, cost_of, interleaved, report, simulate, wide_campaign

SIZES = (100, 100_000)


def record(size: int, kb: Path) -> None:
    generator = random.Random(0)

    def seconds_of(trial: Trial) -> float:
        a, b, c, d = (float(str(trial.knobs[name])) for name in "abcd")
        return (1 + (a - 3) ** 2 / 4 + b * c / 10 + d / size) * generator.lognormvariate(0, 0.05)

    simulate(wide_campaign(size, is_sweep=True), kb, SimulatedWorkers(size // 100, seconds_of))


def open_in_browser(file: Path) -> None:
    errors: list[object] = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("console", lambda message: errors.append(message))
        page.on("pageerror", lambda error: errors.append(error))
        began = time.perf_counter()
        page.goto(file.as_uri())
        seconds = time.perf_counter() - began
    report("in Chromium", f"{seconds:.1f} s, {len(errors)} messages", "none", not errors)


def main(folder: Path) -> None:
    cases = {}
    for size in SIZES:
        record(size, kb := folder / f"{size}.h5")
        cases[str(size)] = partial(cost_of, [HPCTUNE, "report", kb], folder)
    for name, cost in interleaved(cases, rounds=5).items():
        megabytes = (folder / f"{name}.html").stat().st_size / 1e6
        figure = f"{cost.seconds:.1f} s, {megabytes:.2f} MB ({cost.megabytes:.0f} MB of memory)"
        is_met = cost.seconds < 10 and megabytes < 5
        report(f"report of {int(name):,} observations", figure, "10 s, 5 MB", is_met)
    open_in_browser(folder / f"{SIZES[-1]}.html")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
