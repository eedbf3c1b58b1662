"""Stored data of format 1 opens whole in every release. Never regenerate format1/."""

import json
import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("format1")


def known_fields(rows, expected):
    for row in rows:  # resuming adds a built-in metric that these trials never measured
        if row.get("metrics", {}).get("node_memory") == {"mean": None, "std": None}:
            del row["metrics"]["node_memory"]
    return [{name: row[name] for name in old} for row, old in zip(rows, expected, strict=True)]


@pytest.mark.parametrize("without", ["app.h5", "app.h5.journal"])
def test_it_opens_whole_and_resumes_without_a_trial(project, without):
    ignore = shutil.ignore_patterns(without)
    shutil.copytree(STORED, project.folder, ignore=ignore, dirs_exist_ok=True)
    for _ in ("as stored", "after resuming"):
        for what in ("observations", "points"):
            expected = json.loads((STORED / f"{what}.json").read_text())
            assert (
                known_fields(project.json("export", "app.h5", "--what", what), expected) == expected
            )
        project.explore(env={"HPCTUNE_NODE_TYPE": "example"})


@pytest.mark.parametrize("without", ["checked.h5", "checked.h5.journal"])
def test_verdicts_open_whole(project, without):
    ignore = shutil.ignore_patterns(without)
    shutil.copytree(STORED, project.folder, ignore=ignore, dirs_exist_ok=True)
    expected = json.loads((STORED / "verdicts.json").read_text())
    exported = project.json("export", "checked.h5", "--what", "verdicts")
    assert known_fields(exported, expected) == expected


def test_verdicts_permit_in_a_job(project):
    tuning = ["--kb", STORED / "checked.h5", "--strict"]
    assert (
        "1 checked region" in project("env", *tuning, env={"HPCTUNE_NODE_TYPE": "example"}).stderr
    )


def test_it_tunes_a_job(project):
    tuning = ["--kb", STORED / "app.h5", "--strict", "--input", "mesh=cube"]
    result = project(
        "run", *tuning, "--", "echo", "{tile}", "{flags}", env={"HPCTUNE_NODE_TYPE": "example"}
    )
    assert result.stdout == "16 -O3 é\n"
