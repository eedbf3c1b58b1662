"""What the SPANK plugin adds to a step, on the tests' two-node cluster. Needs root."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import HPCTUNE, report

ROOT = Path(__file__).parent.parent
CAMPAIGN = """
command = "true"
knobs = { threads = [1, 2] }
env = { OMP_NUM_THREADS = "{threads}" }
search = { repeats = 1 }
"""
ROUNDS = 15


def measure(folder: Path, inside: list[str], tasks_per_node: int) -> None:
    enabled = f"optional {folder}/hpctune.so hpctune={HPCTUNE}\n"
    cases = {
        "no plugin": ("", []),
        "no plugin, again": ("", []),
        "no option": (enabled, []),
        "tuned": (enabled, ["--hpctune=app.h5"]),
    }
    srun = [*inside, "srun", "--nodes=2", f"--ntasks={2 * tasks_per_node}", "--overcommit"]
    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(ROUNDS):
        for name, (stack, options) in cases.items():
            (folder / "plugstack.conf").write_text(stack)
            while subprocess.check_output([*inside, "squeue", "--noheader"]):
                time.sleep(0.02)
            began = time.perf_counter()
            done = subprocess.run([*srun, *options, "true"], cwd=folder, capture_output=True)
            times[name].append(time.perf_counter() - began)
            if done.returncode or (b"applied" in done.stderr) != bool(options):
                raise RuntimeError(done.stderr.decode())
    plain, again, idle, tuned = map(statistics.median, times.values())
    shape = f"{tasks_per_node} task(s) a node ({plain * 1000:.0f} ms)"
    report(f"{shape}, run again", f"{(again - plain) * 1000:+.0f} ms")
    report(f"{shape}, without the option", f"{(idle - plain) * 1000:+.0f} ms")
    report(f"{shape}, tuned", f"{(tuned - plain) * 1000:+.0f} ms", "400 ms", tuned - plain <= 0.4)


def main() -> None:
    if os.geteuid():
        print("plugin_overhead.py is skipped: its cluster needs root", file=sys.stderr)
        return
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as scratch:
        folder, cluster = Path(scratch), [str(ROOT / "tests/cluster/slurm-cluster.sh"), scratch]
        build = ["make", "-sC", str(ROOT / "spank_plugin"), f"OUTPUT={folder}/hpctune.so"]
        (folder / "app.toml").write_text(CAMPAIGN)
        for command in (build, [HPCTUNE, "campaign", "run", "app.toml"]):
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
        try:
            subprocess.run([*cluster, "up"], check=True)
            for tasks_per_node in (1, 128):
                measure(folder, [*cluster, "run"], tasks_per_node)
        finally:
            subprocess.run([*cluster, "down"], check=True)


if __name__ == "__main__":
    main()
