"""Speed-up curves that were measured on real machines. docs/benchmarks.md credits the data."""

import csv
from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import median
from typing import TypeAlias

import numpy as np

Curve: TypeAlias = tuple[float, ...]  # the speed-up with 1, 2, ... threads
Programs: TypeAlias = Mapping[str, list[Curve]]  # a curve for each input
_Point: TypeAlias = tuple[str, str, int, float]  # program, input, threads, speed


def measured_nodes(folder: Path) -> dict[int, Programs]:
    """By cores. Each machine also stands for a narrower one, which has the start of its curves."""
    parsec = [
        (row["feature:program"], row["feature:size"], int(row["cores"]), float(speed_up))
        for row in _rows(folder / "parsec.csv")
        if (speed_up := row["metric:speedup"])
    ]
    # The nearest to what a program gets by default.
    wanted = {"bind": "spread", "places": "cores", "schedule": "static", "chunk": "0"}
    openmp = [
        (row["feature:program"], row["feature:size"], int(row["threads"]), 1 / float(seconds))
        for row in _rows(folder / "openmp_settings.csv")
        if wanted.items() <= row.items() and row["metric:timed_out"] == "0"
        if (seconds := row["metric:time"])
    ]
    machines = {12: parsec, 32: parsec, 56: openmp, 112: openmp}
    return {cores: _programs(points, cores) for cores, points in machines.items()}


def halves(programs: Programs) -> tuple[Programs, Programs]:
    """For training and for testing: every second program by name, with all its inputs."""
    names = sorted(programs)
    return {n: programs[n] for n in names[::2]}, {n: programs[n] for n in names[1::2]}


def curve_through(speeds: Mapping[int, float], cores: int) -> Curve:
    """Linear between the measured teams. Below them, Amdahl's law through the two smallest."""
    teams = sorted(speeds)
    few, more = teams[:2]
    parallel = (1 / speeds[few] - 1 / speeds[more]) / (1 / few - 1 / more)
    alone = 1 / speeds[few] + np.clip(parallel, 0, few / speeds[few]) * (1 - 1 / few)
    known = {1: 1.0} | {threads: speeds[threads] * alone for threads in teams}
    every = np.arange(1, cores + 1)
    # A few PARSEC programs start more threads than they are asked for, and so seem superlinear.
    return tuple(np.minimum(np.interp(every, list(known), list(known.values())), every).tolist())


def _programs(points: Iterable[_Point], cores: int) -> Programs:
    speeds: dict[tuple[str, str], dict[int, list[float]]] = {}  # PARSEC has one for each frequency
    for program, size, threads, speed in points:
        speeds.setdefault((program, size), {}).setdefault(threads, []).append(speed)
    programs: dict[str, list[Curve]] = {}
    for (program, _), teams in sorted(speeds.items()):
        medians = {threads: median(each) for threads, each in teams.items()}
        programs.setdefault(program, []).append(curve_through(medians, cores))
    return programs


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open() as file:
        return list(csv.DictReader(file))
