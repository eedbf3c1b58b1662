"""What the OpenMP benchmarks share: programs, loads, and the environment of a tuned job."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness import HPCTUNE

PROGRAMS = Path(__file__).parent / "programs"
OPENBLAS = next(Path("/usr/lib").glob("*/openblas-openmp/libopenblas.so.0"), None)
PERIOD_SECONDS = 2

_COMES_AND_GOES = f"""
import time
while True:
    end = time.monotonic() + {PERIOD_SECONDS}
    while time.monotonic() < end: pass
    time.sleep({PERIOD_SECONDS})
"""


def compilers() -> list[str]:
    return [name for name in ("gcc", "clang") if shutil.which(name)]


def build(compiler: str, name: str, folder: Path, libraries: Sequence[str] = ()) -> str:
    program = folder / f"{name}-{compiler}"
    options = ["-O2", "-fopenmp", "-o", str(program)]
    subprocess.run([compiler, *options, f"{PROGRAMS / name}.c", *libraries, "-lm"], check=True)
    return str(program)


def tuned_environment(*options: str | Path) -> dict[str, str]:
    """So that the start of `hpctune run`, which `startup.py` measures, is not counted again."""
    printed = subprocess.run([HPCTUNE, "env", "--strict", *options], capture_output=True, text=True)
    printed.check_returncode()
    words = (word.partition("=") for word in shlex.split(printed.stdout) if word != "export")
    return {name: value for name, _, value in words}


@contextmanager
def load(kind: str, kernels: str) -> Iterator[None]:
    """A busy loop for every two CPUs, steady or changing, or a full OpenMP team."""
    busy = max(1, len(os.sched_getaffinity(0)) // 2)
    commands = {
        "idle": [],
        "busy": [["sh", "-c", "while :; do :; done"]] * busy,
        "openmp": [[kernels, "mixed", str(10**12)]],
        "changing": [[sys.executable, "-IS", "-c", _COMES_AND_GOES]] * busy,
    }[kind]
    processes = [subprocess.Popen(command) for command in commands]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()
