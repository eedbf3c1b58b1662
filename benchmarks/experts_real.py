"""The scenarios of experts_simulated.py for real, on this node, whatever its width."""

import argparse
import os
import random
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from statistics import geometric_mean

from openmp import (
    KEEP_HELP,
    POLICIES,
    TRAINING,
    build,
    gain,
    policy_environments,
    start_kernel,
    trained,
    working_folder,
)
from scenarios import WORKLOAD_SECONDS, WORKLOADS, workload_widths

KERNELS = ("compute", "memory", "sweeps", "imbalanced", "tiny", "mixed")
CPUS = sorted(os.sched_getaffinity(0))


def confine(process: subprocess.Popen[bytes], cpus: list[int]) -> None:
    with suppress(OSError):  # its threads come and go
        for task in Path(f"/proc/{process.pid}/task").iterdir():
            os.sched_setaffinity(int(task.name), cpus)


def rates(
    kernels: str, name: str, env: Mapping[str, str], workload: str, is_failing: bool, periods: int
) -> tuple[float, float]:
    """The program's, and the geometric mean of its neighbours'. Each policy meets the same ones."""
    chance, others = random.Random(f"{name} {workload} {is_failing}"), []
    program = start_kernel(kernels, name, periods * WORKLOAD_SECONDS, env)
    for period in range(periods):
        neighbours = [
            start_kernel(
                kernels,
                chance.choice(KERNELS[:4]),
                WORKLOAD_SECONDS,
                {"OMP_NUM_THREADS": str(width)},
            )
            for width in workload_widths(workload, len(CPUS), chance)
        ]
        is_down = is_failing and 3 * period // periods == 1
        for process in (program, *neighbours):
            confine(process, CPUS[: len(CPUS) // 2] if is_down else CPUS)
        others += [float(process.communicate()[0]) for process in neighbours]
    return float(program.communicate()[0]), geometric_mean(others)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help=KEEP_HELP)
    parser.add_argument("--program", action="append", choices=KERNELS)
    parser.add_argument("--periods", type=int, default=3, help="of two seconds, in each run")
    options = parser.parse_args()
    with working_folder(options.keep) as folder:
        envs = policy_environments(POLICIES, trained(TRAINING, folder)[0])
        kernels = build("gcc", "kernels", folder)
        print(f"Speed-up over the default on {len(CPUS)} processors: the program / its neighbours")
        print(f"{'':<32}" + "".join(f"{policy:>13}" for policy in POLICIES[1:]))
        for workload, is_failing in product(WORKLOADS, (False, True)):
            rows = [
                {
                    p: rates(kernels, name, envs[p], workload, is_failing, options.periods)
                    for p in envs
                }
                for name in options.program or KERNELS
            ]
            cells = (f"{gain(rows, p):.2f}/{gain(rows, p, 1):.2f}" for p in POLICIES[1:])
            title = f"{workload} workloads" + ", processors go" * is_failing
            print(f"{title:<32}" + "".join(f"{cell:>13}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
