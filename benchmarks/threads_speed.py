"""The policy `auto` against fixed settings, on an idle node and beside neighbours."""

import argparse
import os
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import HPCTUNE, report
from openmp import OPENBLAS, PROGRAMS, build, compilers, load, tuned_environment

FIXED = {
    "default": {},
    "passive": {"OMP_WAIT_POLICY": "passive"},
    "dynamic": {"OMP_DYNAMIC": "true"},
    "one": {"OMP_NUM_THREADS": "1"},
}
LOADS = ("idle", "busy", "openmp", "changing")
# About a second each on two idle cores.
KERNEL_STEPS = {
    "compute": 200,
    "memory": 600,
    "barriers": 40_000,
    "imbalanced": 4000,
    "tiny": 200_000,
    "mixed": 110,
}
LONGER_FOR_CHANGING = 5
CUT_OFF = 4  # times the slowest of the settings that do not spin under load
FAR_BEHIND = 1.4


@dataclass(frozen=True)
class Program:
    name: str
    words: Sequence[str]
    steps: int = 0  # a last argument, if the program takes one
    check_options: Sequence[str] = ()

    def command(self, scale: float = 1) -> list[str]:
        return [*self.words, *([str(max(1, round(self.steps * scale)))] if self.steps else [])]


def own_programs(folder: Path) -> list[Program]:
    programs = []
    for compiler in compilers():
        kernels = build(compiler, "kernels", folder)
        names = KERNEL_STEPS if compiler == "gcc" else ("barriers", "mixed")
        programs += [Program(f"{n} ({compiler})", [kernels, n], KERNEL_STEPS[n]) for n in names]
    if OPENBLAS:
        linking = [str(OPENBLAS), f"-Wl,-rpath,{OPENBLAS.parent}"]
        programs.append(Program("OpenBLAS LU", [build("gcc", "factorise", folder, linking)], 200))
    return [*programs, Program("KMeans", [sys.executable, str(PROGRAMS / "kmeans.py")], 12)]


def seconds_of(command: list[str], env: Mapping[str, str], limit: float) -> float:
    began = time.perf_counter()
    process = subprocess.Popen(command, env={**os.environ, **env}, stdout=subprocess.DEVNULL)
    timer = threading.Timer(limit, process.kill)  # a wait with a timeout would poll
    timer.start()
    status = process.wait()
    seconds = time.perf_counter() - began
    timer.cancel()
    if status and seconds < limit:
        raise RuntimeError(f"{command} exited with status {status}")
    return min(seconds, limit)


def measure(
    program: Program,
    kind: str,
    settings: Mapping[str, Mapping[str, str]],
    rounds: int,
    kernels: str,
) -> tuple[dict[str, float], set[str]]:
    """The median seconds of each setting, and those that were cut off."""
    command = program.command(LONGER_FOR_CHANGING if kind == "changing" else 1)
    times: dict[str, list[float]] = {name: [] for name in settings}

    def run(name: str, limit: float = 3600) -> None:
        with load(kind, kernels):
            times[name].append(seconds_of(command, settings[name], limit))

    for name in ("passive", "one", "auto", "checked"):
        run(name)
    limit = CUT_OFF * max(runs[0] for runs in times.values() if runs)
    run("default", limit)
    run("dynamic", limit)
    # The time goes to the settings that a target compares: those far behind are run once.
    best = min(times[name][0] for name in FIXED)
    always = ("auto", "checked", "default" if kind == "idle" else "passive")
    order = [name for name in settings if name in always or times[name][0] < FAR_BEHIND * best]
    for number in range(1, rounds):
        random.Random(number).shuffle(order)
        for name in order:
            run(name)
    medians = {name: statistics.median(runs) for name, runs in times.items()}
    return medians, {name for name, seconds in medians.items() if seconds == limit}


def summarise(kind: str, rows: list[dict[str, float]]) -> None:
    def ratios(setting: str, against: Sequence[str]) -> list[float]:
        return [min(row[name] for name in against) / row[setting] for row in rows]

    def judge(setting: str, against: Sequence[str], mean: float, least: float) -> None:
        values = ratios(setting, against)
        overall = statistics.geometric_mean(values)
        rival = against[0] if len(against) == 1 else "the best fixed setting"
        target = " and ".join([f"mean {mean}"] * bool(mean) + [f"least {least}"] * bool(least))
        figure = f"mean {overall:.2f}, least {min(values):.2f}"
        is_met = overall >= mean and min(values) >= least
        report(f"{kind}: {setting} against {rival}", figure, target, is_met)

    means = (statistics.geometric_mean(ratios(name, ["default"])) for name in rows[0])
    print(f"{'geometric mean':<22}{'':>9}" + "".join(f"{mean:>9.2f}" for mean in means))
    if kind == "idle":
        judge("auto", ["default"], 0.98, 0.95)
        judge("checked", ["default"], 0.98, 0.95)
    elif kind == "changing":
        for setting in ("auto", "checked"):
            best = max(FIXED, key=lambda name: statistics.geometric_mean(ratios(name, ["default"])))
            judge(setting, [best], 1, 0)
    else:
        judge("auto", ["passive"], 1, 0)
        judge("checked", list(FIXED), 0, 0.95)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--load", action="append", choices=LOADS)
    parser.add_argument("--only", action="append", help="programs whose names contain this")
    parser.add_argument("--program", action="append", help="a command of yours to time instead")
    parser.add_argument("--check-options", default="", help="for `threads check` of that command")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, checking = Path(scratch), shlex.split(options.check_options)
        kernels = build("gcc", "kernels", folder)
        programs = [
            Program(Path(command).name, shlex.split(command), 0, checking)
            for command in options.program or ()
        ] or own_programs(folder)
        programs = [p for p in programs if any(part in p.name for part in options.only or [""])]
        settings = []
        for number, program in enumerate(programs):
            kb = folder / f"{number}.h5"
            check = [HPCTUNE, "threads", "check", "--kb", str(kb), *program.check_options, "--"]
            subprocess.run([*check, *program.command(0.05)], check=True, capture_output=True)
            tuned = {"auto": tuned_environment(), "checked": tuned_environment("--kb", kb)}
            settings.append(FIXED | tuned)
        for kind in options.load or LOADS:
            print(f"\n{kind:<22}{'seconds':>9}" + "".join(f"{name:>9}" for name in settings[0]))
            rows = []
            for program, own in zip(programs, settings, strict=True):
                row, cut = measure(program, kind, own, options.rounds, kernels)
                rows.append(row)
                seconds = f"{'>' * ('default' in cut)}{row['default']:.2f}"
                cells = "".join(f"{row['default'] / row[name]:>9.2f}" for name in row)
                print(f"{program.name:<22}{seconds:>9}{cells}", flush=True)
            summarise(kind, rows)


if __name__ == "__main__":
    main()
