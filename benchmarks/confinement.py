"""What confinement adds to a trial: making and removing its view, and each call that it traps.

python benchmarks/confinement.py [FOLDER]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from hpctune.execution.confinement.view import Mechanisms, View
from hpctune.spec.schema import ConfineTable

MECHANISMS = {
    "namespace and filter": Mechanisms(True, True),
    "namespace": Mechanisms(True, False),
    "filter": Mechanisms(False, True),
}
FILES = (10, 1000, 100_000)
OPENING = """
import time
began = time.perf_counter()
for _ in range(5000):
    open("log", "ab", buffering=0).close()
print((time.perf_counter() - began) / 5000)
"""


def whole_trial(job: Path, mechanisms: Mechanisms, command: list[str]) -> tuple[float, bytes]:
    began = time.perf_counter()
    with closing(View(ConfineTable(folder=str(job)), mechanisms, job.with_name("trials"))) as view:
        printed = subprocess.check_output(view.around(command))
    return time.perf_counter() - began, printed


def main() -> None:
    with tempfile.TemporaryDirectory(dir=next(iter(sys.argv[1:]), None)) as top:
        (job := Path(top, "a/b/c/job")).mkdir(parents=True)
        (job / "results").touch()
        os.truncate(job / "results", 100 * 10**9)
        opening = [sys.executable, "-S", "-c", OPENING]
        alone = float(subprocess.check_output(opening, cwd=job))
        for name, mechanisms in MECHANISMS.items():
            added = float(whole_trial(job, mechanisms, opening)[1]) - alone
            print(f"{name}: {1e6 * added:.0f} µs more to open a file for writing")
        for made, count in zip((0, *FILES), FILES, strict=False):
            for number in range(made, count - 2):
                (job / f"frame{number:06}").touch()
            for name, mechanisms in MECHANISMS.items():
                command = ["sh", "-c", "mv results backup || :; echo >>log"]
                seconds = [whole_trial(job, mechanisms, command)[0] for _ in range(3)]
                print(f"{name}: {statistics.median(seconds):.2f} s with {count:,} files")


if __name__ == "__main__":
    main()
