"""Whole job against whole job: what `hpctune tune` can add, and how soon the program starts."""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import HPCTUNE, report
from jobs import ENV, JOBS


def seconds_of(line: list[str], folder: Path) -> float:
    began = time.perf_counter()
    subprocess.run(
        line, cwd=folder, env=ENV, stdin=subprocess.DEVNULL, capture_output=True, check=True
    )
    return time.perf_counter() - began


def whole_jobs(name: str, folder: Path, seconds: float, spend: float) -> None:
    """The untuned job runs before and after the tuned one, each in a fresh folder."""
    tune = [HPCTUNE, "tune", "--kb", str(folder / "k.h5"), "--spend", f"{spend}s", "--"]
    before, tuned, after = (
        seconds_of([*words, *JOBS[name].stage(folder / run, seconds / 60)], folder / run)
        for run, words in {"before": [], "tuned": tune, "after": []}.items()
    )
    added = tuned - (before + after) / 2
    figure = f"untuned {before:.1f} and {after:.1f} s, tuned {tuned:.1f} s: {added:+.1f} s"
    report(name, figure, f"+{spend:g} s", added <= spend)


def start_delay(folder: Path) -> None:
    """For a program that prints its progress, and ends at once if it is the real run."""
    (folder / "solver").write_text(
        "#!/bin/bash\n"
        '[ "$HPCTUNE_TUNING" ] || exit 0\n'
        'for step in {1..99999}; do echo "step $step of 99999"; sleep 0.02; done\n'
    )
    (folder / "solver").chmod(0o755)
    tune = [HPCTUNE, "tune", "--kb", str(folder / "k.h5"), "--spend"]
    lines = {
        "with nothing to spend": [*tune, "0", "--", "./solver"],
        "with the knowledge of a like job": [*tune, "30s", "--", "./solver"],
    }
    for _ in range(3):  # later jobs run fewer trials, and then none
        seconds_of(lines["with the knowledge of a like job"], folder)
    for label, line in lines.items():
        delay = statistics.median(seconds_of(line, folder) for _ in range(9))
        report(f"the program's start, {label}", f"{delay:.2f} s", "1 s", delay <= 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--seconds", type=float, default=30, help="of an untuned job, roughly")
    parser.add_argument("--spend", type=float, default=30, help="seconds")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        start_delay(Path(folder))
        for name in options.jobs:
            whole_jobs(name, Path(folder, name), options.seconds, options.spend)


if __name__ == "__main__":
    main()
