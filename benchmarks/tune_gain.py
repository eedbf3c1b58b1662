"""What `hpctune tune --spend 2m` gains on a job of 40 minutes, beside a sweep of the same knobs.

The sweep runs every configuration of the campaign that `--dry-run` prints. Its two fastest, tune's
winner and the untuned line then take turns in fresh trials, and only those give the gains.
"""

import argparse
import csv
import shlex
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import tomlkit

import hpctune

from harness import HPCTUNE, report
from jobs import ENV, JOBS

_FINALISTS, _ROUNDS = 2, 3
_LEAST_GAIN = 0.03  # that this many trials can tell from none
Knobs = tuple[Any, ...]


def run(folder: Path, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        [HPCTUNE, *arguments],
        cwd=folder,
        env=ENV,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done


def speeds(campaign: dict[str, Any], path: Path, **search: object) -> dict[Knobs, float]:
    """Runs it, and gives each configuration's median speed."""
    path.write_text(tomlkit.dumps(campaign | {"search": search}))
    run(path.parent, "campaign", "run", path, "--kb", path.with_suffix(".h5"))
    found = defaultdict(list)
    for trial in hpctune.KnowledgeBase(path.with_suffix(".h5")).observations():
        if trial["status"] == "ok":
            found[tuple(trial[name] for name in campaign["knobs"])].append(trial["rate"])
    return {knobs: statistics.median(rates) for knobs, rates in found.items()}


def compare(name: str, line: list[str], job: Path, work: Path, spend: str) -> tuple[float, float]:
    """The gains of tune's winner and of the sweep's, as shares of the untuned speed."""
    tune, began = ["tune", "--kb", str(work / "tune.h5"), "--spend", spend], time.perf_counter()
    said = run(job, *tune, "--trials-only", "--", *line).stderr
    spent = time.perf_counter() - began
    print(said, end="", flush=True)
    campaign = tomlkit.loads(run(job, *tune, "--dry-run", "--", *line).stdout).unwrap()
    names = list(campaign["knobs"])
    untuned = winner = tuple(campaign["baseline"][knob] for knob in names)
    if " won: " in said:
        values = hpctune.KnowledgeBase(work / "tune.h5").best().knobs
        winner = tuple(values[knob] for knob in names)

    swept = speeds(campaign, work / "sweep.toml", budget=10_000, repeats=1)
    fastest = sorted(swept.keys() - {untuned}, key=swept.__getitem__)[-_FINALISTS:]
    with (work / "finalists.csv").open("w", newline="") as file:
        csv.writer(file).writerows([names, *dict.fromkeys([untuned, winner, *fastest])])
    campaign["configurations"] = "finalists.csv"
    final = speeds(campaign, work / "final.toml", repeats=_ROUNDS, prune=False)
    best = max(final, key=final.__getitem__)
    gains = final[winner] / final[untuned] - 1, final[best] / final[untuned] - 1
    for label, knobs, gain in zip(
        (f"tune, {spent:.0f} s", "sweep"), (winner, best), gains, strict=True
    ):
        changes = [f"{n}={v}" for n, v, old in zip(names, knobs, untuned, strict=True) if v != old]
        report(f"{name}: {label}", f"{gain:+.1%} {' '.join(changes)}")
    return gains


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help="names, or a program's line")
    parser.add_argument("--spend", default="2m")
    parser.add_argument("--keep", type=Path, help="a new folder for the knowledge bases")
    options, gains = parser.parse_args(), []
    for name in options.jobs:
        with tempfile.TemporaryDirectory() as temporary:
            job, work = Path(temporary, "job"), Path(temporary, "work")
            if options.keep:
                work = options.keep.absolute() / Path(shlex.split(name)[0]).name
            work.mkdir(parents=True)
            if name in JOBS:
                line = JOBS[name].stage(job, minutes=40)
            else:
                line, job = shlex.split(name), Path.cwd()
            gains.append(compare(name, line, job, work, options.spend))
    if shares := [own / best for own, best in gains if best >= _LEAST_GAIN]:
        figure = f"{statistics.mean(shares):.0%}, over the {len(shares)} with 3% or more to gain"
        report("tune's share of the sweep's gain", figure, "80%", statistics.mean(shares) >= 0.8)


if __name__ == "__main__":
    main()
