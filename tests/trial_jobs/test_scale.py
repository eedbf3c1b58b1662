"""`hpctune scale` on a simulated Slurm, with simulated trials."""

import json
from pathlib import Path

import click
import pytest
from trial_jobs.simulated_slurm import hpctune, status

from hpctune.cli import hpctune as command_line
from hpctune.errors import HpctuneError
from hpctune.report.page import Page
from hpctune.scaling.climbing import Result, next_step
from hpctune.scaling.launcher import unsized

KB = "app-scaling.h5"


@pytest.fixture(autouse=True)
def campaign(project, pool):
    write(project)


def write(project, more=""):
    project.write(f'command = "true {{nodes}}"\n{more}')


def scale(slurm, *words, max_nodes=8):
    """The sizes of the jobs that it took."""
    before = len(slurm.ran)
    hpctune("scale", f"--max-nodes={max_nodes}", *words, "app.toml")
    slurm.run_all()
    return [job.nodes for job in slurm.ran[before:]]


def advice(*words):
    return json.loads(hpctune("advise", KB, "--json", *words))


def test_it_climbs_to_the_first_size_below_the_floor_and_resumes(slurm):
    assert scale(slurm, "--efficiency=0.8") == [1, 2, 4]
    assert advice("--efficiency=0.8")["nodes"] == 2
    assert Page(Path(KB)).fields()["advice"]["nodes"] == 2  # the report keeps to that floor
    assert scale(slurm, "--efficiency=0.8") == []
    assert scale(slurm) == [8]
    assert advice()["nodes"] == 4
    assert (status(KB)["state"], status(KB)["observations"]) == ("finished", 4)
    waited = hpctune("scale", "--max-nodes=8", "--wait", "--json", "app.toml")
    assert json.loads(waited) == advice()


def test_a_dry_run_states_the_most_that_the_jobs_ask_for(project, slurm, caplog):
    slurm.limits = "MaxTime=00:30:00 MinNodes=2"
    assert scale(slurm, "--dry-run", max_nodes=64) == []
    assert "on 2, 4, 8 node(s), for up to 0:30:00 each: at most 7 node-hours" in caplog.text
    assert sorted(path.name for path in project.folder.iterdir()) == ["app.toml"]
    scale(slurm, "--time=10m")
    assert max(int(job.options["--time"]) for job in slurm.jobs.values()) == 10


@pytest.mark.parametrize(
    ("knob", "sizes"),
    [("[1, 3]", "1, 3"), ("{ values = [1, 3] }", "1, 3"), ("{ min = 3, max = 8 }", "3, 6")],
)
def test_the_knob_nodes_gives_the_sizes(project, slurm, caplog, knob, sizes):
    write(project, f"knobs = {{ nodes = {knob} }}")
    scale(slurm, "--dry-run")
    assert f"on {sizes} node(s)" in caplog.text


def test_it_starts_at_the_smallest_size_that_works(slurm, pool):
    pool.law = lambda nodes: 1 + 8 / nodes if nodes > 1 else None
    assert scale(slurm) == [1, 2, 4, 8]
    assert [row["nodes"] for row in advice()["scaling"] if row["measured"]] == [2, 4, 8]


def test_a_program_that_never_works_gets_three_sizes(slurm, pool):
    pool.law = lambda nodes: None
    assert scale(slurm) == [1, 2, 4]
    assert status(KB)["state"] == "failed"
    assert "no input file" in hpctune("campaign", "status", KB)


def test_each_size_starts_from_the_best_knobs_of_the_size_before(project, slurm, pool):
    pool.law = lambda nodes, threads: 8 / nodes + (threads - nodes - 1) ** 2
    write(project, "knobs = { threads = [1, 2, 3] }\nenv = { OMP_NUM_THREADS = '{threads}' }")
    scale(slurm, max_nodes=2)
    assert next(trial for trial in pool.trials if trial["nodes"] == 2)["threads"] == 2
    assert [row["knobs"]["threads"] for row in advice()["scaling"]] == [2, 3]


@pytest.mark.parametrize(
    ("words", "inputs"),
    [
        (["--weak"], ""),
        ([], "inputs = [{nodes=1, n=10}, {nodes=2, n=20}, {nodes=4, n=40}, {nodes=8, n=80}]"),
    ],
)
def test_weak_scaling(project, slurm, pool, words, inputs):
    pool.law = lambda nodes, **_: 10 + 2 * nodes
    write(project, inputs)
    assert scale(slurm, *words) == [1, 2, 4]
    assert (advice()["weak"], advice()["nodes"]) == (True, 2)


def test_a_size_that_could_never_start_ends_the_study_with_slurms_reason(slurm):
    slurm.reason = lambda job: "QOSMaxNodePerJobLimit" if job.nodes > 2 else "Priority"
    assert scale(slurm) == [1, 2]
    assert "4 node(s): QOSMaxNodePerJobLimit" in hpctune("campaign", "status", KB)


def test_a_size_near_the_floor_runs_three_times():
    for runs, nodes in ((1, 2), (2, 2), (3, None)):
        assert next_step([1, 2, 4], {1: Result(100), 2: Result(72, runs)}, 0.7).nodes == nodes
    assert next_step([1, 2, 4], {1: Result(100), 2: Result(60)}, 0.7).nodes == 4


def test_sizes_that_are_too_small_do_not_end_the_climb():
    results = dict.fromkeys([1, 2, 4], Result(None, is_too_small=True))
    assert next_step([1, 2, 4, 8], results, 0.7).nodes == 8


@pytest.mark.parametrize(
    ("line", "words", "options"),
    [
        ("srun -N 2 -n 8 ./app -n 3", "srun ./app -n 3", ["--ntasks-per-node=4"]),
        ("mpirun -np 4 ./app", "mpirun ./app", ["--ntasks-per-node=4"]),
        ("srun -n {nodes} ./app", "srun -n {nodes} ./app", []),
        ("./app", "srun ./app", []),
    ],
)
def test_a_launch_line_follows_its_job(line, words, options):
    assert unsized(line.split())[:2] == (words.split(), options)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "either one campaign file"),
        ("app.toml -- true", "either one campaign file"),
        ("missing.toml", "missing.toml"),
        ("--efficiency=70 app.toml", "share such as 0.7"),
        ("--efficiency=nan app.toml", "share such as 0.7"),
        ("--time=0 app.toml", "longer than 0"),
        ("--nodes=16 app.toml", "no size is left"),
        ("--input=m=3 app.toml", "input field 'm'"),
        ("--total=5 app.toml", "is for a command"),
        ("--sbatch=-N2 app.toml", "sets sbatch's --nodes itself"),
        ("--progress=( -- true", "--progress"),
        ("-- srun ./missing", "'./missing' was not found"),
        ("-- srun -w n1 true", "names its hosts"),
    ],
)
def test_bad_input_submits_nothing(slurm, line, message):
    with pytest.raises((HpctuneError, click.UsageError), match=message):
        command_line(["scale", "--max-nodes=8", *line.split()], standalone_mode=False)
    assert not slurm.jobs
