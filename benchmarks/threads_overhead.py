"""What the thread library adds to a region, and to a process's memory."""

import os
import tempfile
from functools import partial
from pathlib import Path

from harness import cost_of, interleaved, report
from openmp import build, compilers, tuned_environment

REGIONS = 1_000_000
POLICIES = {
    "auto": ["--policy", "auto"],
    "auto, resizing": ["--policy", "auto", "--resize"],
    "online, resizing": ["--policy", "online", "--resize"],
    "loadbalance, resizing": ["--policy", "loadbalance", "--resize"],
}


def with_variables(variables: dict[str, str], *command: str) -> list[str]:
    return ["env", *(f"{name}={value}" for name, value in variables.items()), *command]


def main(folder: Path) -> None:
    environments = {name: tuned_environment(*words) for name, words in POLICIES.items()}
    environments["plain"] = {}

    # A real team's microsecond varies by more than is to be measured, so no team is started.
    runtime = build("gcc", "no_teams", folder, ["-shared", "-fPIC"])
    alone = build("gcc", "kernels", folder, [runtime])
    commands = {n: with_variables(e, alone, "empty", str(REGIONS)) for n, e in environments.items()}
    costs = interleaved({name: partial(cost_of, c, folder) for name, c in commands.items()}, 25)
    for name in POLICIES:
        added = (costs[name].seconds - costs["plain"].seconds) / REGIONS * 1e9
        report(f"a region's start and end, {name}", f"+{added:.0f} ns", "100 ns", added <= 100)

    for compiler in compilers():
        kernels = build(compiler, "kernels", folder)
        # With one thread, the real runtime is steady enough too.
        commands = {
            name: with_variables(env | {"OMP_NUM_THREADS": "1"}, kernels, "empty", str(REGIONS))
            for name, env in environments.items()
            if name in ("plain", "auto")
        }
        costs = interleaved({name: partial(cost_of, c, folder) for name, c in commands.items()}, 25)
        added = (costs["auto"].seconds - costs["plain"].seconds) / REGIONS * 1e9
        report(f"a region of one thread, {compiler}", f"{added:+.0f} ns", "100 ns", added <= 100)

        for threads in (len(os.sched_getaffinity(0)), 128):
            # This kernel is larger than the process that starts it, whose size would hide it.
            width = {"OMP_NUM_THREADS": str(threads)}
            commands = {
                name: with_variables(env | width, kernels, "memory", "30")
                for name, env in environments.items()
            }
            costs = interleaved({n: partial(cost_of, c, folder) for n, c in commands.items()}, 3)
            added = max(costs[name].megabytes for name in POLICIES) - costs["plain"].megabytes
            name = f"memory with {threads} threads, {compiler}, worst policy"
            report(name, f"{added:+.2f} MB", "2 MB", added <= 2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
