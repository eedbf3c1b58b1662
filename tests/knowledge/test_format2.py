"""Stored data of format 2 opens whole in every release. Never regenerate format2/."""

import json
import shutil
from pathlib import Path

import pytest

from knowledge.test_format1 import known_fields

STORED = Path(__file__).with_name("format2")


def is_exported_as_stored(project, what):
    expected = json.loads((STORED / f"{what}.json").read_text())
    return known_fields(project.observations("--what", what), expected) == expected


@pytest.mark.parametrize("without", ["app.h5", "app.h5.journal"])
def test_models_and_imports_open_whole_and_resume_without_a_trial(project, without):
    ignore = shutil.ignore_patterns(without)
    shutil.copytree(STORED, project.folder, ignore=ignore, dirs_exist_ok=True)
    assert is_exported_as_stored(project, "points")
    assert project.json("campaign", "status", "app.h5")["models"][0]["met"]
    project.explore(env={"HPCTUNE_NODE_TYPE": "example"})
    assert is_exported_as_stored(project, "observations")


def test_a_member_of_a_cluster_serves_only_its_own_input(project):
    chosen = [project.json("best", STORED / "app.h5", "--input", f"n={n}") for n in (12, 13)]
    assert [best["input"]["n"] for best in chosen] == [12, 10]
