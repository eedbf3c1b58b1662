"""On real programs outside the training set: what teams `mixture` holds, and whether experts ever
slow `auto` down."""

import argparse
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from hpctune.threads.replay import GUIDED
from hpctune.threads.trace import read_trace

from harness import report
from openmp import KEEP_HELP, TRAINING, build, load, policy_environments, trained, working_folder

# About half a second each on two idle cores.
STEPS = {
    "compute": 100,
    "memory": 300,
    "sweeps": 400,
    "imbalanced": 2000,
    "tiny": 100_000,
    "mixed": 55,
}
LOADS = ("idle", "busy", "openmp", "heavy")
AGAIN = "auto again"


def timed(command: list[str], env: Mapping[str, str]) -> tuple[float, bytes]:
    began = time.perf_counter()
    output = subprocess.check_output(command, env={**os.environ, **env})
    return time.perf_counter() - began, output


def share_with(threads: int, command: list[str], env: Mapping[str, str]) -> tuple[float, bytes]:
    """The share of the run for which the latest decision was this team."""
    with tempfile.TemporaryDirectory() as trace:
        _, output = timed(command, {**env, "HPCTUNE_TRACE": trace})
        end, lines = time.time(), read_trace(Path(trace))
    lines = [line for line in lines if line.is_resizable]
    ends = [*(line.time for line in lines[1:]), end]
    held = sum(
        until - line.time
        for line, until in zip(lines, ends, strict=True)
        if line.threads == threads
    )
    return held / (end - lines[0].time), output


def mixture_teams(kernels: str, env: Mapping[str, str], cores: int) -> None:
    for kind, threads in (("idle", cores), ("busy", cores - max(cores // 2, 1))):
        shares, are_same = [], []
        for name, steps in STEPS.items():
            command = [kernels, name, str(2 * steps)]
            with load(kind, kernels):
                share, output = share_with(threads, command, env)
            shares.append(share)
            are_same.append(output == timed(command, {})[1])
        figure = f"{statistics.mean(shares):.0%} of the time, {min(shares):.0%} at least"
        report(f"mixture, {kind}: {threads} thread(s)", figure, "90%", min(shares) >= 0.9)
        report(
            f"mixture, {kind}: the same output",
            f"{sum(are_same)} of {len(STEPS)}",
            "all",
            all(are_same),
        )


def against_auto(
    kernels: str, envs: Mapping[str, Mapping[str, str]], kind: str, rounds: int
) -> None:
    """`auto` runs twice, which shows how far apart two equal settings come out."""
    ratios: dict[str, list[float]] = {GUIDED: [], AGAIN: []}
    for name, steps in STEPS.items():
        times: dict[str, list[float]] = {setting: [] for setting in envs}
        for number in range(rounds):
            for setting in random.Random(number).sample(list(envs), len(envs)):
                with load(kind, kernels):
                    times[setting].append(timed([kernels, name, str(steps)], envs[setting])[0])
        for setting, values in ratios.items():
            values.append(statistics.median(times["auto"]) / statistics.median(times[setting]))
    for setting, values in ratios.items():
        cells = " ".join(f"{value:.2f}" for value in values)
        figure = f"mean {statistics.geometric_mean(values):.2f}: {cells}"
        target = "each 0.97" if setting == GUIDED else ""
        report(f"{kind}: {setting} over auto", figure, target, min(values) >= 0.97)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help=KEEP_HELP)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--load", action="append", choices=LOADS)
    options = parser.parse_args()
    with working_folder(options.keep) as folder:
        (kb, cores), kernels = trained(TRAINING, folder), build("gcc", "kernels", folder)
        envs = policy_environments(["mixture", "auto", GUIDED], kb)
        print("Programs:", ", ".join(STEPS))
        mixture_teams(kernels, envs.pop("mixture"), cores)
        for kind in options.load or LOADS:
            against_auto(kernels, envs | {AGAIN: envs["auto"]}, kind, options.rounds)


if __name__ == "__main__":
    main()
