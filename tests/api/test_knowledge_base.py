"""Campaigns over a command, and what a notebook reads from them."""

import re
import subprocess
import sys
from dataclasses import fields

import pandas as pd
import pytest

import hpctune

from support import ROOT, bowl


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)


def test_python_and_the_command_line_share_a_campaign(project):
    project.write(bowl())
    kb = hpctune.tune_file("app.toml", workers=2)
    project.explore()
    assert len(project.lines()) == 12
    best, printed = kb.best(), project.best()
    assert best.knobs == printed["knobs"] == {"a": 3, "b": 2}
    assert printed.keys() <= {field.name for field in fields(best)}
    assert kb.status() == project.json("campaign", "status", "app.h5")


def test_a_command_takes_the_keys_of_a_file(project):
    script = project.write(
        '#!/bin/sh\n[ "$1" != 2 ] && echo "cost $1$X"', "my app", executable=True
    )
    kb = hpctune.tune(
        [script, "{a}"],
        knobs={"a": (3, 2, 1), "host": ["x"]},
        env={"X": "0"},
        metrics={"cost": r"cost (\d+)"},
        goal={"minimize": "cost"},
        search={"repeats": 1},
        baseline=None,
    )
    assert (kb.path.name, kb.best().metrics["cost"]) == ("myapp.h5", 10)

    table = pd.DataFrame(kb.observations()).set_index("a").sort_index()
    assert table.status.tolist() == ["ok", "failed", "ok"]
    assert table.cost.dtype == table.time.dtype == float
    assert table.cost.fillna(-1).tolist() == [10, -1, 30]
    assert table.time.isna().tolist() == [False, True, False]
    assert set(table.host) == {"x"} != set(table["trial:host"])

    points = pd.DataFrame(kb.points()).sort_values("cost")
    assert points[["a", "cost", "std:cost", "runs"]].to_numpy().tolist() == [
        [1, 10, 0, 1],
        [3, 30, 0, 1],
    ]


def test_the_first_format_opens():
    kb = hpctune.KnowledgeBase(next((ROOT / "tests/knowledge/format1").glob("*.h5")))
    assert len(pd.DataFrame(kb.observations())) == kb.status()["observations"] > 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hpctune.KnowledgeBase("absent.h5"), r"absent\.h5"),
        (lambda: hpctune.KnowledgeBase("app.toml"), r"app\.toml"),
        (lambda: hpctune.tune("app.toml"), r"call tune_file\('app.toml'\)"),
        (lambda: hpctune.tune("./absent {a}", knobs={"a": [1]}), "'./absent' was not found"),
        (lambda: hpctune.tune_file("app.toml", workers=0), "at least 1"),
    ],
)
def test_bad_arguments_are_named_and_leave_no_file(project, call, message):
    project.write(bowl())
    with pytest.raises(hpctune.HpctuneError, match=message):
        call()
    assert [path.name for path in project.folder.iterdir()] == ["app.toml"]


def test_the_manuals_examples_run(project):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    project.write("\n".join(blocks), "example.py")
    done = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "rule=simpson" in done.stdout
    assert "Was it luck?" in (project.folder / "integrate.html").read_text()


def test_every_public_name_resolves_and_none_is_imported_early():
    script = "import sys, hpctune; print('numpy' in sys.modules); from hpctune import *"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"False\n"
