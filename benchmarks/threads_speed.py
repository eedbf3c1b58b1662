"""The policy `auto` against fixed settings, on an idle node and beside neighbours.

The settings take turns in rounds, and a ratio is of runs in the same round. A setting drops out
once each of its ratios is known well enough, or is clearly far from 1.
"""

import argparse
import math
import os
import random
import shlex
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from scipy import stats

from harness import HPCTUNE, report
from openmp import build, load, tuned_environment
from openmp_programs import Program, own_programs, real_programs

CPUS = len(os.sched_getaffinity(0))
FIXED = {"default": {}, "passive": {"OMP_WAIT_POLICY": "passive"}, "one": {"OMP_NUM_THREADS": "1"}}
LOADS = ("idle", "busy", "openmp", "changing", "light")
# Short runs pair best, since a machine's speed drifts. A changing load must come and go in each.
LENGTHS = {"idle": 0.3, "changing": 3}
CUT_SHORT = ("default", "passive")  # either can take minutes
CUT_OFF = 3  # times the slowest first run of the other settings
# Each program is judged against the default. The other ratios count only in a mean over all.
PRECISE, ROUGH, FAR = math.log(1.03), math.log(1.1), math.log(1.15)
LEAST_PAIRS = 5  # fewer can agree by chance
Times = Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Ratio:
    """A speed-up's logarithm, with its standard error and that error's degrees of freedom."""

    middle: float
    error: float
    freedom: float

    @classmethod
    def of(cls, times: Times, setting: str, against: str) -> "Ratio":
        logs = [math.log(b / a) for a, b in zip(times[setting], times[against], strict=False)]
        if len(logs) < 2:
            return cls(logs[0], math.inf, 1)
        return cls(statistics.mean(logs), stats.sem(logs), len(logs) - 1)

    @classmethod
    def mean(cls, ratios: Sequence["Ratio"]) -> "Ratio":
        """The degrees of freedom are Welch and Satterthwaite's."""
        error = math.hypot(*(ratio.error for ratio in ratios))
        spread = sum(ratio.error**4 / ratio.freedom for ratio in ratios)
        freedom = error**4 / spread if math.isfinite(error) else 1
        return cls(statistics.mean(ratio.middle for ratio in ratios), error / len(ratios), freedom)

    @property
    def margin(self) -> float:
        """Half of the 90% interval."""
        return float(stats.t.ppf(0.95, self.freedom) * self.error)

    def __str__(self) -> str:
        return f"{math.exp(self.middle):.2f} ±{math.expm1(self.margin):.0%}"


def seconds_of(command: list[str], env: Mapping[str, str], folder: Path, limit: float) -> float:
    began = time.perf_counter()
    process = subprocess.Popen(
        command,
        env={**os.environ, "OMP_NUM_THREADS": str(CPUS), **env},
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    # A wait with a timeout would poll. mpirun passes this signal on to its ranks.
    timer = threading.Timer(limit, process.send_signal, [signal.SIGTERM])
    timer.start()
    status = process.wait()
    seconds = time.perf_counter() - began
    timer.cancel()
    if status and seconds < limit:
        raise RuntimeError(f"{command} exited with status {status}")
    if seconds >= limit:
        print(f"{Path(command[0]).name} was cut off, so the next gain over it is too low")
    return min(seconds, limit)


def best_fixed(times: Times) -> str:
    return max(FIXED, key=lambda name: Ratio.of(times, name, "auto").middle)


def is_settled(times: Times, setting: str, against: str, precision: float) -> bool:
    ratio, pairs = Ratio.of(times, setting, against), min(len(times[setting]), len(times[against]))
    is_precise = ratio.margin <= precision and pairs >= LEAST_PAIRS
    return is_precise or abs(ratio.middle) - ratio.margin > FAR


def unsettled(times: Times, is_idle: bool) -> set[str]:
    """The settings that need more runs."""
    ratios = [("auto", "default", PRECISE)] + [("auto", "passive", ROUGH)] * (not is_idle)
    ratios += [("checked", best_fixed(times), ROUGH)] * ("checked" in times)
    return {name for ratio in ratios if not is_settled(times, *ratio) for name in ratio[:2]}


@dataclass(frozen=True)
class Case:
    program: Program
    settings: Mapping[str, Mapping[str, str]]
    folder: Path

    def measure(self, kind: str, kernels: str, options: argparse.Namespace) -> Times:
        command = self.program.command(options.length * LENGTHS.get(kind, 1))
        times: dict[str, list[float]] = {name: [] for name in self.settings}
        order, limit = sorted(times, key=lambda name: name in CUT_SHORT), math.inf
        end = time.monotonic() + options.seconds
        while order:
            for name in order:
                if name in CUT_SHORT and limit == math.inf:
                    limit = CUT_OFF * max(runs[0] for runs in times.values() if runs)
                most = limit if name in CUT_SHORT else 3600
                with load("idle" if self.program.is_hybrid else kind, kernels):
                    times[name].append(seconds_of(command, self.settings[name], self.folder, most))
            rounds = max(map(len, times.values()))
            wanted = unsettled(times, kind == "idle") if time.monotonic() < end else set()
            wanted = set(times) if rounds < options.rounds else wanted
            # Pairs must stay in step, so one that has dropped out stays out.
            order = [name for name in sorted(wanted) if len(times[name]) == rounds]
            order = order if len(order) > 1 else []
            random.Random(rounds).shuffle(order)
        return times


def prepare(program: Program, folder: Path, kb: Path) -> Case:
    settings = FIXED | {"auto": tuned_environment()}
    if program.check_options is not None:
        check = [HPCTUNE, "threads", "check", "--kb", str(kb), *program.check_options, "--"]
        done = subprocess.run(
            [*check, *program.command(0.05)], cwd=folder, capture_output=True, text=True
        )
        if done.returncode:
            print(f"{program.name} is not checked: {done.stderr.splitlines()[-1]}")
        else:
            settings["checked"] = tuned_environment("--kb", kb)
    return Case(program, settings, folder)


def summarise(kind: str, results: Sequence[tuple[Program, Times]]) -> None:
    def judge(name: str, ratio: Ratio, least: float) -> None:
        report(f"{kind}: {name}", str(ratio), f"{least}", math.exp(ratio.middle) >= least)

    rows = [times for _, times in results]
    gains = [Ratio.of(times, "auto", "default") for times in rows]
    judge("auto over the default, mean", Ratio.mean(gains), 0.99 if kind == "idle" else 1)
    judge("auto over the default, least", min(gains, key=lambda ratio: ratio.middle), 0.95)
    if kind != "idle":
        judge("auto over passive", Ratio.mean([Ratio.of(t, "auto", "passive") for t in rows]), 1)
    shrinkable = [times for program, times in results if not program.is_one_region]
    for which, part in (("all", rows), ("many regions", shrinkable)):
        if checked := [Ratio.of(t, "checked", best_fixed(t)) for t in part if "checked" in t]:
            judge(f"checked over the best fixed, {which}", Ratio.mean(checked), 0.97)


def show_row(name: str, times: Times) -> None:
    best = best_fixed(times)
    checked = f"{Ratio.of(times, 'checked', best)} of {best}" if "checked" in times else ""
    print(
        f"{name:<18}{statistics.median(times['default']):>8.2f}{len(times['auto']):>7}",
        *(f"{Ratio.of(times, 'auto', other)!s:>13}" for other in FIXED),
        f"  {checked}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="at least")
    parser.add_argument("--seconds", type=float, default=120, help="for each program and load")
    parser.add_argument("--length", type=float, default=1, help="a factor on each program's steps")
    parser.add_argument("--load", action="append", choices=LOADS)
    parser.add_argument("--only", action="append", help="programs whose names contain this")
    parser.add_argument("--program", action="append", help="a command of yours to time instead")
    parser.add_argument("--check-options", default="", help="for `threads check` of that command")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, checking = Path(scratch), shlex.split(options.check_options)
        kernels = build("gcc", "kernels", folder)
        programs = [
            Program(Path(words[0]).name, words, 0, checking)
            for words in map(shlex.split, options.program or ())
        ] or [*own_programs(folder), *real_programs(folder)]
        cases = [
            prepare(program, Path.cwd() if options.program else folder, folder / f"{number}.h5")
            for number, program in enumerate(programs)
            if any(part in program.name for part in options.only or [""])
        ]
        for kind in options.load or LOADS:
            heads = " ".join(f"{f'auto/{name}':>13}" for name in FIXED)
            print(f"\n{kind:<18}{'seconds':>8}{'rounds':>7} {heads}   checked")
            rows = []
            for case in cases:
                is_too_short = kind == "changing" and not (case.program.steps or options.program)
                if (kind == "busy" or not case.program.is_hybrid) and not is_too_short:
                    times = case.measure(kind, kernels, options)
                    show_row(case.program.name, times)
                    rows.append((case.program, times))
            if rows:
                summarise(kind, rows)


if __name__ == "__main__":
    main()
