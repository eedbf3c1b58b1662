"""What a campaign of short trials costs, over one of whole runs, for GROMACS. About four minutes.

python benchmarks/campaign_cost.py [--configurations 30] [--minutes 10]
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness import report
from projection import short_trials, steps_for

_ARGUMENTS = "-nstlist {nstlist} -pin {pin}"
_TABLES = """
[knobs]
nstlist = [10, 15, 20, 25, 40, 50, 80, 100]
threads = [1, 2]
pin = ["off", "on"]
[baseline]
nstlist = 50
threads = 1
pin = "off"
[env]
OMP_NUM_THREADS = "{threads}"
[search]
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--configurations", type=int, default=30)
    parser.add_argument("--minutes", type=float, default=10, help="of the baseline's whole run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, tables = Path(name), f"{_TABLES}budget = {options.configurations}\n"
        steps = steps_for("gromacs", folder / "length", 60 * options.minutes)
        began = time.perf_counter()
        kb = short_trials("gromacs", folder / "trials", steps, _ARGUMENTS, tables)
        seconds = time.perf_counter() - began
        trials, best = kb.observations(), kb.best()
    kinds = Counter(t["phase"] if t["status"] == "ok" else t["status"] for t in trials)
    report(f"trials of a job of {steps:,} steps", ", ".join(f"{n} {k}" for k, n in kinds.items()))
    report("the campaign, from its start to its end", f"{seconds:.0f} s")
    share = seconds / (options.configurations * 60 * options.minutes)
    report("over one whole run of each configuration", f"{share:.4f}", "0.02", share <= 0.02)
    print(best)


if __name__ == "__main__":
    main()
