"""Closed pipes, full disks and colour."""

import logging
import os
import pty
import re
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from hpctune.campaign.progress_display import open_watcher
from hpctune.cli import main

from support import ROOT


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as stream:
        yield stream


@pytest.fixture
def known(project, monkeypatch):
    shutil.copytree(ROOT / "tests/knowledge/format2", project.folder, dirs_exist_ok=True)
    project.write("block,metric:time\n1,2.5\n", "runs.csv")
    monkeypatch.chdir(project.folder)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    return project


@pytest.mark.parametrize(
    "line",
    [
        *("--help", "--version", "campaign run --help", "init --list", "completion zsh", "flags"),
        *("best app.h5 --input n=10", "campaign status app.h5 --json", "env", "render runs.csv"),
        *("export app.h5", "export app.h5 --format csv", "import runs.csv --kb new.h5"),
    ],
)
def test_a_closed_pipe_ends_a_command_quietly(known, closed_pipe, line, monkeypatch):
    monkeypatch.setattr("hpctune.cli._log", logging.Logger("apart"))  # main() sets it up for good
    monkeypatch.setattr(sys, "argv", ["hpctune", *line.split()])
    monkeypatch.setattr(sys, "stdout", closed_pipe)
    with pytest.raises(SystemExit) as end:
        main()
    assert end.value.code == 141
    closed_pipe.flush()  # as Python does when it exits


def test_nothing_is_said_as_python_exits(known, closed_pipe):
    assert known("export", "app.h5", stdout=closed_pipe, status=141).stderr == ""


def test_a_full_disk_is_one_error(known):
    with Path("/dev/full").open("w") as full:
        said = known("export", "app.h5", "--what", "verdicts", stdout=full, status=1).stderr
    assert said == "hpctune: error: [Errno 28] No space left on device\n"


def test_a_closed_log_does_not_fail_a_job(known, closed_pipe):
    known("env", "--kb", "missing.h5", stderr=closed_pipe)


@pytest.mark.parametrize(("no_color", "has_colour"), [("", True), ("1", False)])
def test_no_color(no_color, has_colour, monkeypatch):
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", "xterm-256color")
    screen, terminal = pty.openpty()
    with os.fdopen(terminal, "w") as stderr, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stderr)
        watcher = open_watcher()
        unknown = dict.fromkeys(["seconds_left", "node_hours", "best"])
        watcher.show(SimpleNamespace(done=1, total=2, small=0, is_confirming=False, **unknown))
        watcher.close()
    shown = b""
    while b"1/2 trials" not in shown:
        shown += os.read(screen, 65536)
    os.close(screen)
    assert bool(re.search(rb"\x1b\[[\d;]*m", shown)) == has_colour


def test_an_export_is_utf8_in_any_locale(project):
    project.write("size,metric:time\nGroß,2.5\n", "runs.csv")
    project("import", "runs.csv", "--kb", "app.h5")
    done = project("export", "app.h5", "--format", "csv", env={"PYTHONIOENCODING": "ascii"})
    assert "Groß" in done.stdout
