"""Stored data of format 2 opens whole in every release. Never regenerate format2/."""

import json
import shutil
from pathlib import Path

import pytest

from hpctune.knowledge.history import load_history
from hpctune.knowledge.store import Store

from knowledge.test_format1 import known_fields

STORED = Path(__file__).with_name("format2")


def rounded(text):
    """Predictions are scaled with exp and log, whose last digit depends on the processor."""
    return json.loads(text, parse_float=lambda number: f"{float(number):.12e}")


def is_exported_as_stored(project, what, name=None):
    text = (STORED / f"{name or what}.json").read_text()
    read = rounded if what == "points" else json.loads
    exported = read(json.dumps(project.observations("--what", what)))
    return known_fields(exported, read(text)) == read(text)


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


@pytest.mark.parametrize("without", ["steps.h5", "steps.h5.journal"])
def test_what_production_has_learned_opens_whole(project, without):
    ignore = shutil.ignore_patterns(without)
    shutil.copytree(STORED, project.folder, ignore=ignore, dirs_exist_ok=True)
    project.kb = project.folder / "steps.h5"
    assert is_exported_as_stored(project, "observations", "steps")
    assert is_exported_as_stored(project, "points", "steps-points")
    kinds = {type(record).__name__ for record in load_history(project.kb).records}
    assert kinds >= {"Steps", "Round", "Drift", "Settled"}


@pytest.mark.parametrize("without", ["experts.h5", "experts.h5.journal"])
def test_experts_reach_a_job_as_they_were_stored(project, without):
    ignore = shutil.ignore_patterns(without)
    shutil.copytree(STORED, project.folder, ignore=ignore, dirs_exist_ok=True)
    with Store(project.folder / "experts.h5") as store:
        store.publish()
    options = ["--strict", "--kb", "experts.h5", "--policy", "mixture"]
    printed = project("env", *options, env={"HPCTUNE_NODE_TYPE": "example"}).stdout
    assert "HPCTUNE_EXPERTS='d9951d22 " in printed  # the checksum of the weights
