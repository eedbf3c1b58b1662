"""Conditional and continuous knobs, from a campaign to the jobs that use its result."""

import math

import pytest
from click.testing import CliRunner

import hpctune
from hpctune.cli import hpctune as command_line
from hpctune.interop.measurements.importing import ImportRequest, import_file

from production.runs import run_once

SOLVERS = """
baseline = { solver = "gmres", restart = 30 }
[knobs]
solver = ["cg", "gmres", "amg"]
restart = { values = [10, 30, 100], when = "solver == 'gmres'" }
levels = { min = 2, max = 5, when = "solver == 'amg'" }
[goal]
minimize = "cost"
[search]
repeats = 1
"""
METRIC = "[metrics]\ncost = 'cost (\\S+)'\n"
WINNER = {"solver": "amg", "levels": 2}
MIXED = {
    "solver": ["direct", "iterative"],
    "weight": {"min": 0.0, "max": 1.0, "continuous": True},
    "tolerance": {"min": 1e-10, "max": 0.1, "log": True, "when": "solver == 'iterative'"},
}


def cost_of(solver, restart, levels):
    return {"cg": 50, "gmres": restart, "amg": levels}[solver]


def printed(*words):
    done = CliRunner().invoke(command_line, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_a_campaign_its_jobs_and_its_export(project):
    project.write("echo $* >> calls.log; cg=50 gmres=$2 amg=$3; echo cost $(($1))", "solve")
    project.explore('command = "sh solve {solver} {restart} {levels}"' + SOLVERS + METRIC)
    assert sorted(project.lines()) == [
        *(f"amg 30 {levels}" for levels in (2, 3, 4, 5)),
        "cg 30 2",
        *(f"gmres {restart} 2" for restart in (10, 100, 30)),
    ]
    assert project.best()["knobs"] == WINNER
    assert "restart" not in printed("best", project.kb)
    done = project("run", "--kb", "app.h5", "--", "echo", "{solver}", "{restart}", "{levels:02d}")
    assert done.stdout == "amg 30 02\n"
    assert "applied solver=amg levels=2 from" in done.stderr

    for options in ([], ["--json"], ["--what", "points"]):
        file = project.write(printed("export", project.kb, *options), "exported")
        again = import_file(ImportRequest(file, project.kb))
        assert (again.known, again.added) == (8, {})
    for number, source in enumerate((file, project.kb)):
        copy = project.folder / f"{number}.h5"
        printed("import", source, "--kb", copy, "--minimize", "cost")
        assert hpctune.KnowledgeBase(copy).best().knobs == WINNER
    assert hpctune.KnowledgeBase(copy).best().all_knobs == WINNER | {"restart": 30}
    deck = project.write("{restart:3d}", "deck")
    assert printed("render", "--kb", copy, "--all-knobs", deck) == " 30"
    assert printed("render", "--kb", copy, deck) == " 10"  # the solver stays the baseline's


def test_production_runs_explore_only_what_applies(project):
    project.write(SOLVERS + METRIC)
    runs = [run_once(project, cost_of) for _ in range(9)]
    assert len({tuple(run.knobs.values()) for run in runs[:8]}) == 8
    assert (runs[-1].phase, runs[-1].knobs) == ("exploit", WINNER | {"restart": 30})


def test_a_tuner_gives_every_knob_a_value(project):
    with hpctune.Tuner(project.write(SOLVERS), project.kb) as tuner:
        explored = 0
        for _ in range(20):
            with tuner.step() as step:
                step.record(cost=cost_of(**step.knobs))
            explored += step.is_exploring
    assert (explored, step.knobs) == (8, WINNER | {"restart": 30})
    assert project.best()["knobs"] == WINNER


def test_a_search_finds_a_place_on_each_scale_and_the_report_draws_them(project):
    def cost(solver, weight, tolerance):
        inner = 0.5 if solver == "direct" else (math.log10(tolerance) + 7) ** 2 / 20
        return 1 + inner + 4 * (weight - 0.37) ** 2

    search = {"budget": 30, "repeats": 1}
    kb = hpctune.tune(cost, knobs=MIXED, goal={"minimize": "value"}, search=search, kb=project.kb)
    best = kb.best().knobs
    assert best["weight"] == pytest.approx(0.37, abs=0.05)
    assert math.log10(best["tolerance"]) == pytest.approx(-7, abs=0.5)
    assert all(len(str(best[name])) <= 9 for name in best)
    direct = [row for row in kb.observations() if row["solver"] == "direct"]
    assert {row.get("tolerance") for row in direct} == {None}
    printed("report", project.kb, "--output", page := project.folder / "report.html")
    assert "tolerance, where it applies" in page.read_text()
    assert "mathdefault" not in page.read_text()
