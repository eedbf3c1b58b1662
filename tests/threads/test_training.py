"""`threads train`, with real programs."""

import json
import shutil
import signal

import pytest

from hpctune.report.page import Page

from support import ROOT, bowl, require, wait_until
from threads.tools import CPUS, ON_TWO_CPUS, busy, trace_in

TRAINING = """
build = "cc -O2 -fopenmp threads.c -o {build_dir}/kernels"
seconds = 0.1
budget = 16
[programs]
compute = "{build_dir}/kernels compute"
tiny = "{build_dir}/kernels tiny"
[workloads]
compute = "{build_dir}/kernels compute"
"""


@pytest.fixture
def train(project):
    require(len(CPUS) == 2, "this needs two CPUs")
    shutil.copy(ROOT / "campaigns/threads.c", project.folder)
    project.write(TRAINING)
    return lambda *options, **rest: project(
        "threads", "train", "app.toml", *options, launcher=ON_TWO_CPUS, **rest
    )


def test_from_an_interrupted_training_to_a_job_that_follows_the_load(project, train, build):
    project.edit("budget = 16", "budget = 22")
    first = project.start("threads", "train", "app.toml", launcher=ON_TWO_CPUS)
    journal = project.folder / "app.h5.journal"
    wait_until(lambda: sum(p.read_text().count("\n") for p in journal.glob("*.jsonl")) > 4)
    first.send_signal(signal.SIGINT)
    assert "22 trials (a sample of 40) for nodes of 2 processors" in first.communicate()[1]
    before = project.observations()
    assert 3 <= len(before) < 22

    done = train()
    assert f"resuming after {len(before)} trials" in done.stderr
    assert "geometric mean" in done.stdout
    observations = project.observations()
    assert observations[: len(before)] == before
    assert len({json.dumps(o["knobs"]) for o in observations}) == len(observations) == 22
    for each in observations:
        readings = each["recording"]["environment"]
        assert {reading[1] for reading in readings} == {each["knobs"]["processors"]}
        assert all(min(region["code"]) > 0 for region in each["recording"]["regions"])
        if each["knobs"]["workload_threads"]:
            assert max(reading[0] for reading in readings) > 0.4

    (experts,) = json.loads(train("--json").stdout)["experts"]
    assert len(project.observations()) == 22
    assert experts["validation"]["speed_ups"]["tiny"]["mixture"] > 1
    assert set(experts["validation"]["accuracy"]) == {"network", "tree", "svm"}
    assert "holds thread data" in project("best", "app.h5", status=2).stderr
    scaling = Page(project.kb).html().partition('<section id="scaling">')[2]
    assert ">tiny<" in scaling.partition("</section>")[0]

    trace, stop = project.folder / "trace", project.folder / "stop"
    options = ["--strict", "--kb", "app.h5", "--policy", "mixture", "--resize", "--"]
    command = ["sh", "-c", '"$@" > /dev/null; true', "sh", build("spin.c"), "many", stop]
    job = project.start(
        "run", *options, *command, env={"HPCTUNE_TRACE": "trace"}, launcher=ON_TWO_CPUS
    )
    try:
        assert wait_until(lambda: trace_in(trace))[0]["threads"] == 2
        with busy(CPUS * 2):
            wait_until(lambda: trace_in(trace)[-1]["threads"] == 1)
        wait_until(lambda: trace_in(trace)[-1]["threads"] == 2)
    finally:
        stop.touch()
    job.communicate()
    assert all(line["expert"].startswith(("scaling@", "flat@")) for line in trace_in(trace))


def test_a_program_that_fails_is_named_and_the_others_still_teach(project, train):
    project.edit("kernels tiny", "kernels nonsense")
    project.edit("budget = 16", "budget = 10")
    done = train()
    assert "usage: " in done.stderr
    assert "the program exited with status 2" in done.stderr
    assert "the program 'tiny' taught nothing" in done.stderr
    assert "Validation needs a second program" in done.stdout
    assert project("run", "--strict", "--kb", "app.h5", "--policy", "cdmapp", "--", "true")

    project.write(project("export", "app.h5", "--format", "csv").stdout, "trials.csv")
    for command in (["predict", "app.h5"], ["import", "trials.csv", "--kb", "app.h5"]):
        assert "holds thread training" in project(*command, status=2).stderr
    project.write(bowl(), "other.toml")
    refused = project("campaign", "run", "other.toml", "--kb", "app.h5", status=2)
    assert "holds thread training 'app'" in refused.stderr


def test_a_program_without_regions(project, train):
    project.write('[programs]\nnone = "true"\n[workloads]\nbusy = "false"')
    assert "no OpenMP region" in train(status=1).stderr


def test_trials_that_were_not_as_planned_are_pointed_out(project, train):
    project.edit('"{build_dir}/kernels tiny"', '"env OMP_NUM_THREADS=3 {build_dir}/kernels tiny"')
    project.edit("budget = 16", "budget = 10")
    with busy():
        errors = train(env={"OMP_THREAD_LIMIT": "1"}).stderr
    assert "the program chose its own number of threads" in errors
    assert "other programs ran during 2 of 2 idle trials" in errors


def test_the_cost_comes_without_running(project, train):
    project.edit("budget = 16", "budget = 200")
    cost = json.loads(train("--dry-run", "--processors", "128", "--json").stdout)
    assert 185 < cost["trials"] <= 200 < cost["full_sweep"]
    assert cost["node_seconds"] > 0.1 * cost["trials"]
    assert not list(project.folder.glob("app.h5*"))


def test_the_shipped_file_takes_under_five_minutes_on_two_cores(project):
    options = ["--dry-run", "--processors", "2", "--json"]
    cost = json.loads(project("threads", "train", ROOT / "campaigns/threads.toml", *options).stdout)
    assert cost["trials"] == cost["full_sweep"]
    assert cost["node_seconds"] < 240


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[workloads]", "[workload]", "did you mean 'workloads'"),
        ("seconds = 0.1", "seconds = 0", "seconds = 0"),
        ("budget = 16", "budget = 5", "takes 10 trials"),
        ("kernels tiny", "kernels {size}", "programs.tiny"),
        ("{build_dir}/kernels tiny", "./absent", 'programs.tiny = "./absent"'),
        ("[programs]", "[env]\nOMP_PLACES = 'cores'\n[programs]", "decides this for itself"),
        ("seconds = 0.1", "command = 'x'", "unknown key 'command'"),
    ],
)
def test_a_bad_file(project, train, old, new, message):
    project.edit(old, new)
    assert message in train(status=2).stderr
    assert not list(project.folder.glob("app.h5*"))
