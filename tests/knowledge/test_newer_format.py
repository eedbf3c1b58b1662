"""No writer changes or adds to what a later release has written, and jobs run all the same."""

import logging
import shutil

import h5py
import pytest
from click.testing import CliRunner

import hpctune
from hpctune.cli import hpctune as command_line
from hpctune.knowledge.records import NewerFormat

from support import Project

MESSAGE = "has format 99, and this hpctune reads up to 2; upgrade hpctune"
CAMPAIGN = """
    command = "echo ran {a}"
    baseline = { a = 1 }
    [knobs]
    a = [1]
    [search]
    repeats = 1
"""
WRITERS = [
    "campaign run app.toml",
    "campaign submit app.toml",
    "import runs.csv --kb app.h5",
    "predict app.h5",
    "predict app.h5 --drop",
    "learn app.toml --kb app.h5",
    "threads check --kb app.h5 -- touch ran",
    "threads train threads.toml --kb app.h5",
]


@pytest.fixture(scope="module")
def settled(tmp_path_factory):
    """With nothing left to explore, a production run does not read the journal's records."""
    project = Project(tmp_path_factory.mktemp("settled"))
    project.write("a,metric:time\n1,2\n", "runs.csv")
    project.write('[programs]\np = "touch ran"\n[workloads]\nw = "touch ran"', "threads.toml")
    project.explore(CAMPAIGN)
    project("learn", "app.toml", "--kb", "app.h5")
    with h5py.File(project.kb) as file:
        assert "settled" in file
    return project.folder


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(params=["file", "file alone", "journal", "journal alone"])
def newer(request, settled, project, monkeypatch):
    """What the folder holds, once that part of it is of format 99."""
    shutil.copytree(settled, project.folder, dirs_exist_ok=True)
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("PATH", f"{project.folder}:/usr/bin:/bin")
    project.write("#!/bin/sh\ntouch submitted", "sbatch", executable=True)
    if request.param.startswith("file"):
        with h5py.File(project.kb, "a") as file:
            file.attrs["format_version"] = 99
    else:
        project.write('{"hpctune_journal":99}\n{"type":"novel"}\n', "app.h5.journal/later.jsonl")
    if request.param == "file alone":
        shutil.rmtree("app.h5.journal")
    elif request.param == "journal alone":
        project.kb.unlink()
    return contents(project.folder)


@pytest.mark.parametrize("command", WRITERS)
def test_a_command_refuses(project, newer, command):
    error = CliRunner().invoke(command_line, command.split()).exception
    assert isinstance(error, NewerFormat) and MESSAGE in str(error) and error.exit_status == 2
    assert contents(project.folder) == newer


@pytest.mark.parametrize("newer", ["file", "journal"], indirect=True)
def test_a_learning_job_runs_after_one_warning(project, newer):
    done = project("run", "--learn", "app.toml", "--kb", "app.h5")
    assert (done.stdout, done.stderr.count(f"{MESSAGE}; nothing is recorded")) == ("ran 1\n", 1)
    assert contents(project.folder) == newer


@pytest.mark.parametrize("newer", ["file"], indirect=True)
def test_a_tuned_job_runs_untuned(project, newer):
    done = project("run", "--kb", "app.h5", "--default", "a=7", "--", "echo", "{a}")
    assert (done.stdout, done.stderr.count(MESSAGE)) == ("7\n", 1)
    assert contents(project.folder) == newer


def test_an_application_takes_its_steps(project, newer, caplog):
    caplog.set_level(logging.WARNING, "hpctune")
    with hpctune.Tuner("app.toml", "app.h5") as tuner:
        for _ in range(3):
            with tuner.step() as step:
                assert step.knobs == {"a": 1}
    assert caplog.text.count(MESSAGE) == 1
    assert contents(project.folder) == newer
