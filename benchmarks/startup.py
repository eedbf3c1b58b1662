"""How long `hpctune run` and `env` take, against importing h5py."""

import random
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import HPCTUNE, SimulatedWorkers, cost_of, interleaved, report, simulate, wide_campaign


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, generator = Path(name), random.Random(0)
        commands = {"h5py": [sys.executable, "-c", "import h5py"]}
        for points in (50, 100_000):
            kb = folder / f"{points}.h5"
            workers = SimulatedWorkers(1000, lambda _: generator.uniform(1, 2))
            simulate(wide_campaign(points, is_sweep=True), kb, workers)
            tuning = ["--kb", str(kb), "--strict", "--all-knobs"]
            commands[f"run, {points:,} points"] = [HPCTUNE, "run", *tuning, "--", "true", "{b}"]
            commands[f"env, {points:,} points"] = [HPCTUNE, "env", *tuning]
        costs = interleaved({n: partial(cost_of, c, folder) for n, c in commands.items()}, 31)
    reference = costs.pop("h5py").seconds
    report("import h5py", f"{reference * 1000:.0f} ms")
    for case, cost in costs.items():
        ratio = cost.seconds / reference
        report(case, f"{cost.seconds * 1000:.0f} ms, {ratio:.2f}x", "2x", ratio <= 2)


if __name__ == "__main__":
    main()
