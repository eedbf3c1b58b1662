"""Projected against true time of a whole run, for real codes. About six minutes.

python benchmarks/projection.py [CODE...] [--seconds 30] [--runs 3]
"""

import argparse
import json
import os
import shlex
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import hpctune

import codes
from harness import HPCTUNE, report

_ENDLESS = 10**6  # steps
_ENV = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Case:
    regex: str
    size: int | None = None
    options: tuple[str, ...] = ()
    file: str = ""
    lines_every: int = 1  # steps


CASES = {
    "lammps": Case(r"^ +(\d+) +[-\d.]+ +-\d", lines_every=100),
    "gromacs": Case(r"step (\d+)", options=("-v",), lines_every=100),
    "cp2k": Case(r"MD\| Step number +(\d+)", size=1, file="water.out"),
    "espresso": Case(r"Entering Dynamics: +iteration = +(\d+)", size=1),
}


def short_trials(
    name: str, folder: Path, steps: int | None, arguments: str = "", tables: str = ""
) -> hpctune.KnowledgeBase:
    """A campaign on a job of that many steps. Without `tables`, it has one configuration."""
    case = CASES[name]
    words = codes.stage(name, folder, case.size, steps or _ENDLESS)
    inputs = sorted(path.name for path in folder.iterdir())
    tables = tables or "[knobs]\nunused = [0]\n[baseline]\nunused = 0\n"
    (folder / "job.toml").write_text(
        f"command = '{shlex.join([*words, *case.options])} {arguments}'\n"
        f"[trial]\ncopy = {json.dumps(inputs)}\n"
        f"[progress]\nregex = '{case.regex}'\n"
        + f"file = '{case.file}'\n" * bool(case.file)
        + (f"total = {steps}\n{tables}" if steps else f"{tables}[search]\nrepeats = 1\n")
    )
    command = [HPCTUNE, "campaign", "run", "job.toml"]
    run = subprocess.run(command, cwd=folder, env=_ENV, capture_output=True, text=True)
    if run.returncode:
        raise RuntimeError(run.stderr)
    return hpctune.KnowledgeBase(folder / "job.h5")


def steps_for(name: str, folder: Path, seconds: float) -> int:
    """So many that the job takes about this long."""
    every = CASES[name].lines_every
    return every * round(short_trials(name, folder, None).best().metrics["rate"] * seconds / every)


def whole_run(name: str, folder: Path, steps: int) -> float:
    """Its seconds, with no part of hpctune around it."""
    words = [*codes.stage(name, folder, CASES[name].size, steps), *CASES[name].options]
    with (folder / "output").open("wb") as output:
        began = time.perf_counter()
        subprocess.run(words, cwd=folder, env=_ENV, stdout=output, stderr=output, check=True)
        seconds = time.perf_counter() - began
    shutil.rmtree(folder)
    return seconds


def compare(name: str, folder: Path, seconds: float, runs: int) -> None:
    steps = steps_for(name, folder / "length", seconds)
    true = [whole_run(name, folder / "whole", steps) for _ in range(runs // 2)]
    kb = short_trials(name, folder / "trials", steps)
    true += [whole_run(name, folder / "whole", steps) for _ in range(runs - runs // 2)]
    best, trials, mean = kb.best(), kb.observations(), statistics.mean(true)
    report(f"{name}, {steps:,} steps: whole runs", ", ".join(f"{each:.1f} s" for each in true))
    report("  trials", ", ".join(f"{trial['elapsed']:.1f} s" for trial in trials))
    if not best.projected:
        report("  projection", "none: the job ended before its rate was known", "5%", False)
        return
    projections = {
        "the first trial's projection": [trials[0][f"time{end}"] for end in ("", "_low", "_high")],
        "the campaign's projection": [best.metrics["time"], best.time_low, best.time_high],
    }
    for label, (value, low, high) in projections.items():
        figure = f"{value:.1f} s ({low:.1f} to {high:.1f}), {value / mean - 1:+.1%}"
        is_met = abs(value / mean - 1) <= 0.05 or min(true) <= value <= max(true)
        report(f"  {label}", figure + ", unsettled" * (not best.settled), "5% or spread", is_met)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("codes", nargs="*", default=list(CASES)[:3], help=", ".join(CASES))
    parser.add_argument("--seconds", type=float, default=30, help="of a whole run")
    parser.add_argument("--runs", type=int, default=3, help="whole runs of each code")
    options = parser.parse_args()
    for name in options.codes:
        with tempfile.TemporaryDirectory() as folder:
            compare(name, Path(folder), options.seconds, options.runs)


if __name__ == "__main__":
    main()
