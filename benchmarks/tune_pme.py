"""`hpctune tune` beside `gmx tune_pme`: what each costs, and what it gains. About five minutes.

Each tunes the same job. Their winners and the untuned line then take turns, timed by mdrun.
"""

import argparse
import re
import shlex
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import HPCTUNE, report
from jobs import ENV, JOBS

_TIMED = ["-nsteps", "2000", "-resethway", "-noconfout"]


def run(line: list[str], folder: Path) -> tuple[float, str]:
    """Its seconds, and what it printed."""
    env = ENV | {"MPIRUN": "mpirun.openmpi", "GMX_MAXBACKUP": "-1"}
    began = time.perf_counter()
    done = subprocess.run(
        line, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - began, done.stdout + done.stderr


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=4)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "job")
        line = [*JOBS["gromacs"].stage(folder, minutes=40), *_TIMED]
        tune = [HPCTUNE, "tune", "--kb", f"{name}/tune.h5", "--spend"]
        seconds, said = run([*tune, "2m", "--trials-only", "--", *line[: -len(_TIMED)]], folder)
        print(said, end="")
        costs = {"untuned": 0.0, "hpctune tune": seconds}
        # As a like job, which gets the winner and runs no trial.
        lines = {"untuned": line, "hpctune tune": [*tune, "0", "--", *line]}

        peer = shlex.split("gmx tune_pme -np 2 -mdrun 'gmx_mpi mdrun' -s md.tpr -so tuned.tpr")
        costs["gmx tune_pme"] = run(peer, folder)[0]
        print((folder / "perf.out").read_text().partition("Summary of successful runs:")[2])
        lines["gmx tune_pme"] = line + ["-s", "tuned.tpr"] * (folder / "tuned.tpr").exists()

        speeds: dict[str, list[float]] = {label: [] for label in lines}
        for _ in range(rounds):
            for label, words in lines.items():
                (speed,) = re.findall(r"Performance: +(\S+)", run(words, folder)[1])
                speeds[label].append(float(speed))
    for label, own in speeds.items():
        gain = statistics.median(own) / statistics.median(speeds["untuned"]) - 1
        figure = f"{gain:+.1%} for {costs[label]:.0f} s ({min(own):.1f} to {max(own):.1f} ns a day)"
        report(label, figure)


if __name__ == "__main__":
    main()
