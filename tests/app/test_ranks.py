"""Tuners over MPI."""

import json
import os
import subprocess
import sys

import pytest

from support import ROOT, mpi_flavour

CAMPAIGN = """
[knobs]
a = { min = 1, max = 6 }
b = { min = 1, max = 4 }
[goal]
minimize = "cost"
"""
PROGRAM = """
import json, os, sys, time
import mpi4py
mpi4py.rc.thread_level = os.environ.get("LEVEL", "multiple")
from mpi4py import MPI
import hpctune

comm, is_collective, counts = MPI.COMM_WORLD, sys.argv[1] == "together", json.loads(sys.argv[2])
steps, raised, settled = [], 0, 0
with hpctune.Tuner("app.toml", comm=comm, collective=is_collective) as tuner:
    # A count of null goes on until the optimum has been exploited for a while.
    while len(steps) != counts[comm.rank] and settled < 30:
        try:
            with tuner.step(n=100) as step:
                steps.append([*step.knobs.values(), step.is_exploring])
                time.sleep(0.003)
                step.record(cost=1 + (step.knobs["a"] - 5) ** 2 + (step.knobs["b"] - 2) ** 2)
                if is_collective and comm.rank == 2 and step.knobs["a"] == 1:
                    raise ValueError
        except ValueError:
            raised += 1
        settled = settled + 1 if steps[-1] == [5, 2, False] and counts[comm.rank] is None else 0
    if "RELAY" in os.environ and comm.rank:
        comm.recv(source=0)
if "RELAY" in os.environ and not comm.rank:
    for other in range(1, comm.size):
        comm.send(None, other)
results = comm.gather(steps)
if comm.rank == 0:
    print(json.dumps(results))
if "RELAY" in os.environ:
    MPI.Finalize()
"""


def over_ranks(project, flavour, ranks, *command, **variables):
    launcher, env = mpi_flavour(flavour)
    done = subprocess.run(
        [*launcher, "-n", str(ranks), sys.executable, *command],
        cwd=project.folder,
        env=os.environ | env | variables,
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def steps_of(project, flavour, mode, counts, **variables):
    project.write(CAMPAIGN)
    project.write(PROGRAM, "app.py")
    return json.loads(
        over_ranks(project, flavour, 4, "app.py", mode, json.dumps(counts), **variables)
    )


@pytest.mark.parametrize(
    ("flavour", "counts", "variables"),
    [
        ("mpich", [None, None, 2, None], {}),
        ("openmpi", [0, None, None, None], {"RELAY": "1"}),
        ("mpich", [3, 0, None, None], {"LEVEL": "funneled"}),
    ],
)
def test_ranks_share_the_exploration_and_any_may_finish_early(project, flavour, counts, variables):
    ranks = steps_of(project, flavour, "apart", counts, **variables)
    assert all(
        steps[-1] == [5, 2, False] for steps, n in zip(ranks, counts, strict=True) if n is None
    )
    assert sum(any(step[2] for step in steps) for steps in ranks) >= 2
    observations = project.observations()
    assert len(observations) == sum(map(len, ranks))
    explored = [tuple(o["knobs"].values()) for o in observations if o["phase"] == "explore"]
    assert len(explored) == len(set(explored))
    assert project.best()["knobs"] == {"a": 5, "b": 2}


def test_collective_steps_have_the_same_knobs_and_fail_together(project):
    first, *others = steps_of(project, "mpich", "together", [60] * 4)
    assert others == [first] * 3
    assert first[-1] == [5, 2, False]
    observations = project.observations()
    assert len(observations) == 60
    reasons = [o["reason"] for o in observations if o["status"] == "failed"]
    assert reasons == ["on rank 2, the step raised ValueError"] * 4


RAISING = """
import sys, hpctune
from mpi4py import MPI
comm = MPI.COMM_WORLD
with hpctune.Tuner("app.toml", comm=comm, collective=sys.argv[1] == "together") as tuner:
    with tuner.step():
        if comm.rank == int(sys.argv[2]):
            raise ValueError("on purpose")
        comm.allreduce(1)
"""


@pytest.mark.parametrize(("mode", "rank"), [("together", "1"), ("together", "0"), ("apart", "0")])
def test_a_rank_that_raises_ends_the_job_as_it_would_have(project, mode, rank):
    project.write(CAMPAIGN)
    project.write(RAISING, "app.py")
    launcher, _ = mpi_flavour("mpich")
    command = [*launcher, "-n", "2", sys.executable, "-m", "mpi4py", "app.py", mode, rank]
    done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True, timeout=100)
    assert done.returncode
    assert "ValueError: on purpose" in done.stderr


def test_the_pricer_in_python(project):
    printed = over_ranks(project, "mpich", 2, ROOT / "campaigns/pricer/pricer.py", "160", "app.h5")
    assert printed.count("in a calm market") == 2
    calm, wild = (
        project.best("--input", "dates=12", "--input", f"volatility={v}") for v in (0.12, 0.5)
    )
    assert calm["knobs"]["paths"] < wild["knobs"]["paths"]
    assert len(project.observations()) == 320
