"""A job is told of idle nodes and of a missed winner, and a far input does not shrink it."""

import logging

import pytest

from hpctune.launch.request import Request
from hpctune.launch.tuning import tune
from hpctune.production.choosing import choose
from hpctune.spec.trial.placeholders import Template
from hpctune.spec.trial.sizes import Sizing

from knowledge.builders import observation, points_of, publish

BY_NODES = [{"nodes": nodes} for nodes in (1, 2, 4)]


def points(configurations, **summary):
    """The first is the fastest, at n=100."""
    rows = [
        [observation(knobs, {"time": 1.0 + at}, input={"n": 100})]
        for at, knobs in enumerate(configurations)
    ]
    return points_of(rows, **summary)


@pytest.fixture
def job(tmp_path, monkeypatch, caplog):
    """Tunes a strict command in a job with four CPUs on each node. Gives its values and warning."""
    caplog.set_level(logging.INFO, "hpctune")

    def job(known, nodes, n=100, names=("launch",), **variables):
        variables |= {"SLURM_JOB_ID": 7, "SLURM_JOB_NUM_NODES": nodes, "HPCTUNE_NODE_TYPE": "t"}
        variables |= {"SLURM_JOB_CPUS_PER_NODE": f"4(x{nodes})", "XDG_CACHE_HOME": tmp_path}
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        caplog.clear()
        kbs = (str(publish(known, tmp_path / "app.h5")),)
        command = Template(" ".join(f"{{{name}}}" for name in names))
        tuning = tune(Request(kbs=kbs, fields={"n": str(n)}, strict=True), command)
        return tuning.values, "".join(r.message for r in caplog.records if r.levelname != "INFO")

    return job


def test_idle_nodes_are_told(job):
    values, warning = job(points(BY_NODES, sizing=Sizing(nodes="nodes")), 4)
    assert (values["nodes"], "1 of this job's 4 nodes, so 3 stay idle" in warning) == (1, True)


@pytest.mark.parametrize(("nodes", "n"), [(4, 1000), (2, 1000), (8, 1000), (3, 1000), (4, 10)])
def test_a_far_input_keeps_all_nodes(job, nodes, n):
    known = points(BY_NODES, sizing=Sizing(nodes="nodes"))
    values, warning = job(known, nodes, n)
    assert (values["nodes"], f"--nodes={nodes}" in values["launch"], warning) == (nodes, True, "")
    assert job(known, nodes, n, names=("nodes",))[0]["nodes"] == nodes


def test_a_far_input_keeps_the_cpus_that_the_job_asked_for(job):
    known = points([{"p": 1}, {"p": 4}, {"p": 2}], sizing=Sizing(tasks="p"))
    assert job(known, 1, 1000, SLURM_NTASKS=4)[0]["p"] == 4
    assert known.configuration(choose(known, known.summary.goal, "t", {"n": 1000}).row) == {"p": 4}


def test_a_grid_of_tasks_is_widened_within_the_restrictions(job):
    grid = points([{"p": 2, "q": 2}], sizing=Sizing(tasks="p * q"), restrictions=("p <= q",))
    values, _ = job(grid, 4, 1000)
    assert (values["p"], values["q"], "--ntasks=16" in values["launch"]) == (2, 8, True)


def test_a_size_that_cannot_grow_is_told(job):
    known = points(BY_NODES, sizing=Sizing(nodes="nodes"), restrictions=("nodes <= 4",))
    values, warning = job(known, 8, 1000)
    assert (values["nodes"], "4 stay idle" in warning) == (4, True)


@pytest.mark.parametrize(
    ("baseline", "names", "missing"),
    [((1, 1), (), "{a} {b}"), ((1, 1), ("b",), "{a}"), ((1, 1), ("a",), ""), ((2, 2), (), "")],
)
def test_a_job_with_only_the_baseline_learns_what_it_misses(job, baseline, names, missing):
    configurations = [{"a": a, "b": b} for a, b in [(2, 2), (2, 1), (1, 1), (1, 2)]]
    known = points(configurations, baseline=dict(zip("ab", baseline, strict=True)))
    _, warning = job(known, 1, names=names)
    assert f"the winner is a=2 b=2. To get it, write {missing} in" in warning or not missing
    assert bool(warning) == bool(missing)
