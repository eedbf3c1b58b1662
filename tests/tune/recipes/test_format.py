"""Recipes that users write: where they are found, what they can say, and their mistakes."""

import re
import textwrap

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from hpctune.cli import hpctune
from hpctune.errors import BadInput
from hpctune.self_tuning.recipes.catalog import catch_patterns, find_recipe, is_set_up_step, locate
from hpctune.self_tuning.recipes.loading import load_recipe
from hpctune.spec.trial.placeholders import Template, escaped

from support import ROOT

KNOB = '[knobs.k]\nwhy = ""\nvalues = [1]\narguments = ["{k}"]\n'


@pytest.fixture
def solver(planned, tmp_path):
    """Installs the how-to's recipe as the how-to does."""
    page = (ROOT / "docs/howto/recipe.md").read_text()
    folder = tmp_path / "config/hpctune/recipes"
    folder.mkdir(parents=True)
    (folder / "solver.toml").write_text(re.search(r"(?s)<<'RECIPE'\n(.*)RECIPE\n", page)[1])
    return folder


def test_the_baseline_is_the_line_as_it_was_written(solver, planned):
    job = planned("./solver --cells 100 --title '{x} ${y}' --steps 5e4", threads=1)
    assert job.trial() == "srun env ./solver --cells 100 --title '{x} ${y}' --steps 5e4"
    assert (job.knobs["block"], job.knobs["layout"]) == ([16, 64], ["4x2", "2x4", "1x8"])
    assert (job.plan.fields, job.plan.total) == ({"cells": 100}, 50000)
    tuned = job.trial(layout="2x4", block=64)
    assert tuned.startswith("srun 2x4 env OMP_NUM_THREADS=4 ./solver")
    assert tuned.endswith(" --block 64")
    assert not job.plan.allows(job.plan.baseline | {"block": 256})


def test_the_real_run_has_the_winner_and_less_time(solver, planned):
    env = {"OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    job = planned("./solver --max-hours 2 -x", env=env, threads=2, tasks=4, cpus_per_task=2)
    real = job.real(spent=900, layout="2x4", block=16)
    assert real.arguments == ["-x", "--block", "16", "--max-hours", "1.75"]
    assert (real.layout, real.env) == ((2, 4, 4), {"OMP_NUM_THREADS": "4", "MKL_NUM_THREADS": "4"})
    assert "give solver --block 16" in real.advice
    assert job.real().arguments == ["--max-hours", "2", "-x"]


@pytest.mark.parametrize(
    ("job", "layouts"),
    [
        ({"cores": (2,)}, ["2x1", "1x2"]),
        ({"cores": (128,) * 64}, ["8192x1", "4096x2", "2048x4", "1024x8"]),
        ({"cores": (28, 28)}, ["56x1", "28x2", "14x4", "8x7"]),
        ({"cores": (4,), "threads_per_core": 2}, ["4x1", "2x2", "1x4", "2x1", "1x2"]),
        ({"launcher": "", "threads": 2}, ["1x8"]),
        ({"gpus": 4}, None),
        ({"cores": (8, 4)}, None),
        ({"why_layout_is_fixed": "it has a rankfile"}, None),
        ({"env": {"OMP_PLACES": "{0:4}"}}, None),
    ],
)
def test_layouts_use_every_core_of_every_node(solver, planned, job, layouts):
    assert planned("./solver", **job).knobs.get("layout") == layouts


def test_what_the_user_has_set_is_no_knob(solver, planned):
    assert list(planned("./solver --block 7", env={"MALLOC_TOP_PAD_": "1"}).knobs) == ["layout"]


def test_the_users_recipe_comes_before_the_sites_and_the_shipped(solver, tmp_path, monkeypatch):
    (site := tmp_path / "site").mkdir()
    monkeypatch.setenv("HPCTUNE_RECIPE_PATH", f"/missing::{site}")
    for name in ("solver", "ours"):
        (site / f"{name}.toml").write_text(f'programs = ["solver", "lmp_*"]\n{KNOB}')
    assert find_recipe("solver", []).path.parent == solver
    assert find_recipe("lmp_mpi", []).name == "ours"
    assert find_recipe("lmp", []).name == "lammps"
    assert find_recipe("solver", [], extra=str(site / "solver.toml")).path.parent == site
    with pytest.raises(BadInput, match="did you mean 'gromacs'"):
        locate("gromac")


def test_set_up_steps_pass_through():
    assert find_recipe("gmx_mpi_d", ["-quiet", "mdrun"]).name == "gromacs"
    for line in ("gmx grompp -f x", "gmx mdrun -h", "cp2k.psmp --check x", "lmp -restart2data a b"):
        program, *arguments = line.split()
        assert is_set_up_step(program, arguments)
        assert not find_recipe(program, arguments)
    assert not is_set_up_step("vasp", [])
    assert {("gmx_*", ("mdrun",)), ("pw.x", ())} <= set(catch_patterns())


def test_a_broken_recipe_spoils_no_other(solver, caplog):
    (solver / "broken.toml").write_text('programs = "lmp"')
    assert find_recipe("lmp", []).name == "lammps"
    assert "broken.toml: programs must be a list" in caplog.text
    listed = CliRunner().invoke(hpctune, ["recipes"]).stdout
    names = [line.split()[0] for line in listed.splitlines()]
    assert names == ["any", "cp2k", "espresso", "gromacs", "lammps", "solver"]
    printed = CliRunner().invoke(hpctune, ["recipes", "solver"]).stdout
    assert printed == (solver / "solver.toml").read_text()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "nothing to tune"),
        ("program = []", "did you mean 'programs'"),
        (KNOB + "programs = []", "belongs at the top"),
        (KNOB.replace("{k}", "{kk}"), "knobs.k.arguments = .*did you mean 'k'"),
        (KNOB.replace("[1]", "[]"), "at least one value"),
        (KNOB.replace('arguments = ["{k}"]', ""), "by which it reaches the program"),
        (KNOB.replace('why = ""', ""), "knobs.k.why is missing"),
        (KNOB + 'when = "cores >"', "not a valid expression"),
        (KNOB + "edits = [{ after = 'x' }]", r"no \[input\] to edit"),
        (KNOB + '[facts]\na = "b"\nb = "a"', "defined by each other"),
        (KNOB + '[facts]\ncores = "1"', "already a built-in fact"),
        (KNOB + "[facts]\na = { text = '', file = '' }", "exactly one of"),
        (KNOB + "[facts]\na = { regex = '(', of = 'arguments' }", "bad regex"),
        (KNOB + "[fields]\nk = '1'", "fields.k: the name 'k' is already a knob"),
        (KNOB + "[goal]\nsubject_to = ['energy < 1']", "unknown metric 'energy'"),
        (KNOB + "[[decline]]\nwhen = '1'\nwy = ''", "did you mean 'why'"),
        ('shared_knobs = ["alocator"]', "did you mean 'allocator'"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, said):
    (path := tmp_path / "mine.toml").write_text(textwrap.dedent(text))
    with pytest.raises(BadInput, match=f"mine.toml: .*{said}"):
        load_recipe(locate(str(path)))


@given(st.text("{}$a_ 1"))
def test_any_text_can_be_escaped(text):
    assert Template(escaped(text)).fill({}) == text


def test_a_key_that_words_does_not_list_is_an_error(solver, planned):
    with pytest.raises(BadInput, match="values has no entry '5'"):
        planned("./solver").trial(block=5)
