"""What the OpenMP benchmarks share: programs, loads, and the environment of a tuned job."""

import json
import os
import random
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from hpctune.threads.replay import GUIDED

from harness import HPCTUNE
from simulator.node import PASSIVE

PROGRAMS = Path(__file__).parent / "programs"
OPENBLAS = next(Path("/usr/lib").glob("*/openblas-openmp/libopenblas.so.0"), None)
TRAINING = Path(__file__).parent.parent / "campaigns" / "threads.toml"
PERIOD_SECONDS = 2
_LIGHT_SECONDS = (0.04, 0.12)  # busy, and idle
# Seconds. A neighbour that starts with the job may keep all its threads on one CPU by chance.
_HEAD_START = 0.1
POLICIES = (
    *("default", PASSIVE, "static", "online", "analytic", "loadbalance"),
    *("offline", "cdmapp", "mixture", "auto", GUIDED),
)
KEEP_HELP = "a folder for the training, to use it again"

_COMES_AND_GOES = """
import time
while True:
    end = time.monotonic() + {busy}
    while time.monotonic() < end: pass
    time.sleep({idle})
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


def policy_environments(policies: Iterable[str], kb: Path) -> dict[str, dict[str, str]]:
    """With every region permitted. `default` preloads nothing."""
    fixed = {"default": {}, PASSIVE: {"OMP_WAIT_POLICY": "passive"}}
    options: dict[str, list[str | Path]] = {"auto": [], GUIDED: ["--kb", kb]}
    return {
        policy: fixed[policy]
        if policy in fixed
        else tuned_environment("--resize", *options.get(policy, ["--kb", kb, "--policy", policy]))
        for policy in policies
    }


def start_kernel(
    kernels: str, name: str, seconds: float, env: Mapping[str, str]
) -> subprocess.Popen[bytes]:
    """It prints its rate of work."""
    command = [kernels, name, "100" if name == "tiny" else "1", str(seconds)]
    return subprocess.Popen(command, env={**os.environ, **env}, stdout=subprocess.PIPE)


def gain(rows: Iterable[Mapping[str, Sequence[float]]], policy: str, whose: int = 0) -> float:
    """Over the default. Each row has the rates of a program and of its neighbours, by policy."""
    return statistics.geometric_mean(row[policy][whose] / row["default"][whose] for row in rows)


@contextmanager
def working_folder(kept: Path | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        (folder := kept or Path(scratch)).mkdir(parents=True, exist_ok=True)
        yield folder.absolute()


def trained(file: Path, folder: Path) -> tuple[Path, int]:
    """The knowledge base, and the processors that it was trained with."""
    kb = folder / f"{file.stem}.h5"
    command = [HPCTUNE, "threads", "train", str(file), "--kb", str(kb), "--json"]
    return kb, json.loads(subprocess.check_output(command))["experts"][0]["processors"]


def _coming_and_going(busy: float, idle: float) -> list[str]:
    return [sys.executable, "-IS", "-c", _COMES_AND_GOES.format(busy=busy, idle=idle)]


@contextmanager
def load(kind: str, kernels: str) -> Iterator[None]:
    """A busy loop for every two CPUs, steady or not, two for each, or a full OpenMP team."""
    busy = max(1, len(os.sched_getaffinity(0)) // 2)
    loop = ["sh", "-c", "while :; do :; done"]
    commands = {
        "idle": [],
        "busy": [loop] * busy,
        "heavy": [loop] * 4 * busy,
        "openmp": [[kernels, "mixed", str(10**12)]],
        "changing": [_coming_and_going(PERIOD_SECONDS, PERIOD_SECONDS)] * busy,
        "light": [_coming_and_going(*_LIGHT_SECONDS)] * busy,
    }[kind]
    processes = [subprocess.Popen(command) for command in commands]
    try:
        # A job may start in a burst, or between two.
        phase = random.uniform(0, sum(_LIGHT_SECONDS)) if kind == "light" else 0
        time.sleep(_HEAD_START + phase if processes else 0)
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()
