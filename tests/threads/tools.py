"""Compiles OpenMP programs, and runs them as a tuned job would."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from hpctune.knowledge.records import Experts
from hpctune.knowledge.storage.store import Store
from hpctune.launch.threads.experts import words_for
from hpctune.launch.threads.permissions import encode
from hpctune.launch.threads.preload import preloading, with_checksum
from hpctune.learning.threads.models import Expert, Network, ThreadModels
from hpctune.machine import node_type

from support import require

PROGRAMS = Path(__file__).parent / "programs"
COMPILERS = ["gcc", "clang"]
POLICIES = ["auto", "default", "static", "online", "analytic", "loadbalance"]
CPUS = sorted(os.sched_getaffinity(0))[:2]
ON_TWO_CPUS = ["taskset", "-c", ",".join(map(str, CPUS))]


class Builder:
    def __init__(self, folder):
        self.folder, self._built = folder, {}

    def __call__(self, source, compiler="gcc", *flags, openmp=True):
        require(shutil.which(compiler), f"{compiler} is not installed")
        key = (source, compiler, flags, openmp)
        if key not in self._built:
            output = self.folder / f"{Path(source).stem}{len(self._built)}"
            command = [compiler, "-O1", "-g", "-Wall", "-Werror", *["-fopenmp"] * openmp]
            built = subprocess.run(
                [*command, PROGRAMS / source, "-o", output, *flags], capture_output=True, text=True
            )
            require("omp.h" not in built.stderr, f"{compiler} has no OpenMP")
            assert built.returncode == 0, built.stderr
            self._built[key] = str(output)
        return self._built[key]


def openblas():
    """Options that link OpenBLAS's OpenMP build."""
    library = next(Path("/usr/lib").glob("*/openblas-openmp/libopenblas.so.0"), None)
    require(library, "OpenBLAS's OpenMP build is not installed")
    return library, f"-Wl,-rpath,{library.parent}"


def tuned(policy="auto", resize=False, **variables):
    """What `hpctune env` prints, without the time that it takes to start."""
    variables = {name: str(value) for name, value in variables.items()}
    return variables | preloading(policy, encode({}, resize), variables)


def guided(policy, models, **variables):
    """`tuned`, with experts, and every region permitted."""
    words = with_checksum(" ".join(words_for(policy, {"here": [models]}, "here")))
    return tuned(policy, True, **variables) | {"HPCTUNE_EXPERTS": words}


def some_models(seed=0, width=64):
    """With random weights."""
    generator = np.random.default_rng(seed)

    def model(kind):
        arrays = {name: generator.normal(0.1, 0.4, shape) for name, shape in kind.SHAPES.items()}
        arrays["low"] = generator.uniform(-2, 0.2, arrays["low"].shape)
        arrays["high"] = generator.uniform(0.6, 2, arrays["high"].shape)
        return kind(**{name: array.astype("f4").tolist() for name, array in arrays.items()})

    return ThreadModels(
        width=width,
        offline=model(Network),
        guide=model(Network),
        cdmapp=model(Expert),
        mixture={"scaling": model(Expert), "flat": model(Expert)},
    )


def store_models(kb, models, kind=None):
    with Store(kb) as store:
        kind = kind or node_type()
        store.append(Experts(**store.stamp(), plan="", node_type=kind, trials=0, models=models))
        store.publish()
    return kb


def run(command, env=None, status=0, **options):
    variables = os.environ | {"OMP_NUM_THREADS": "2"} | (env or {})
    options = {"stdin": subprocess.DEVNULL, "timeout": 60} | options
    done = subprocess.run(command, env=variables, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    return done.stdout


def said(command, env):
    variables = os.environ | {"OMP_NUM_THREADS": "2", "HPCTUNE_SUMMARY": "1"} | env
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stderr


def trace_in(folder, with_ends=False):
    texts = (path.read_text().rpartition("\n")[0] for path in Path(folder).glob("*.jsonl"))
    lines = [json.loads(line) for text in texts for line in text.splitlines()]
    lines = [line for line in lines if with_ends or "end" not in line]
    return sorted(lines, key=lambda line: line["time"])


@contextmanager
def busy(cpus=CPUS, niceness=0):
    """A busy loop on each of these CPUs."""
    loop = ["nice", f"-n{niceness}", "sh", "-c", "while :; do :; done"]
    loops = [subprocess.Popen(["taskset", "-c", str(cpu), *loop]) for cpu in cpus]
    try:
        yield
    finally:
        for process in loops:
            process.kill()
            process.wait()
