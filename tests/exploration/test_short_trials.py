"""Campaigns with [progress], of simulated programs: their planning, and what users are told."""

import csv
import io
import json
from dataclasses import replace

import pytest
from click.testing import CliRunner
from msgspec import structs

import hpctune
from hpctune.campaign.expected_cost import expected_cost
from hpctune.cli import hpctune as main
from hpctune.knowledge.history import load_history
from hpctune.knowledge.points import summarise
from hpctune.knowledge.storage.records_file import read_records
from hpctune.production.drift import find_drift
from hpctune.spec.campaign import load_campaign
from hpctune.spec.schema import LearnTable

from formula import explore
from simulated_progress import TRENDING, Program, Programs

TOTAL = "total = 200_000"


def campaign(project, function=None, goal="", total=TOTAL, more="", **options):
    text = f"""
        [knobs]
        speed = [2, 6, 1, 3, 4]
        [baseline]
        speed = 2
        [progress]
        regex = 'step (\\d+)'
        {total}
        [goal]
        {goal}
        {more}
    """
    function = function or (lambda speed: Program(step=0.02 / speed))
    return explore(project, text, function, kind=Programs, **options)


def said(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def pruned(ran):
    return {o.knobs["speed"] for o in ran.history.trials() if o.status == "pruned"}


@pytest.mark.parametrize(
    ("goal", "winner", "losers"),
    [
        ("", 6, {1}),
        ("maximize = 'rate'", 6, {1}),
        ("minimize = 'node_hours'", 6, {1}),
        ("minimize = 'startup + 1e6 / rate'", 6, {1}),
        ("minimize = 'time * speed ** 2'", 1, {3}),
        ("minimize = 'time * max_rss'", 6, set()),
        ("minimize = 'rate'", 1, set()),
    ],
)
def test_a_goal_that_progress_decides_ends_trials_early(project, goal, winner, losers):
    ran = campaign(project, goal=goal, total="total = 20_000")
    assert hpctune.KnowledgeBase(project.kb).best().knobs == {"speed": winner}
    assert pruned(ran) >= losers and bool(pruned(ran)) == bool(losers)


def test_a_metric_of_the_files_own_named_rate_prunes_nothing(project):
    def function(speed):
        return Program(step=0.02 / speed), {"rate": -speed}

    ran = campaign(project, function, "maximize = 'rate'", more="[metrics]\nrate = 'r (.*)'")
    assert not pruned(ran)


def test_a_leader_must_meet_the_constraints(project):
    def function(speed):
        return Program(step=0.02 / speed), {"max_rss": speed}

    campaign(project, function, "subject_to = ['max_rss < 4']")
    assert hpctune.KnowledgeBase(project.kb).best().knobs == {"speed": 3}


def test_what_was_pruned_runs_again_under_another_goal(project):
    assert 1 in pruned(campaign(project))
    campaign(project, goal="minimize = 'rate'")
    assert hpctune.KnowledgeBase(project.kb).best().knobs == {"speed": 1}


def test_all_trials_share_the_first_ones_stretch_across_workers_and_runs(project):
    def function(speed):
        return TRENDING["slows"].faster(speed / 2)

    ran = campaign(project, function, more="[search]\nbudget = 3", workers=3)
    assert ran.busy[0] == 1 and max(ran.busy) > 1
    resumed = campaign(project, function, workers=3)
    assert resumed.trials and all(trial.pace for trial in resumed.trials)
    assert len({(o.stretch.start, o.stretch.end) for o in resumed.history.trials()}) == 1
    best = hpctune.KnowledgeBase(project.kb).best()
    assert best.gain.ratio == pytest.approx(1 / 3, rel=0.02)
    assert not best.settled and "did not settle" in str(best)
    assert best.time_low < function(6).true_time < best.time_high


def test_limits_count_what_trials_really_take(project):
    """A job of half an hour, in a campaign of a minute that is resumed."""
    limit = "[search]\nmax_node_hours = 0.03"
    campaign(project, more=f"{limit}\nbudget = 2")
    resumed = campaign(project, more=limit, job_seconds_left=lambda: 100)
    assert {o.knobs["speed"] for o in resumed.history.trials()} == {1, 2, 3, 4, 6}
    assert resumed.history.node_seconds() == pytest.approx(
        sum(o.elapsed for o in resumed.history.trials())
    )


@pytest.mark.parametrize(("total", "stops"), [(20_000, True), (20_000_000, False)])
def test_stop_early_goes_on_while_one_run_repays_a_small_gain(project, total, stops):
    steps = iter([0.04, 0.02, *[0.0199] * 16])
    text = f"""
        knobs.x = {{ min = 1, max = 18 }}
        search = {{ stop_early = true, repeats = 1, prune = false }}
        progress = {{ regex = 'step (\\d+)', total = {total} }}
    """
    ran = explore(project, text, lambda x: Program(step=next(steps), total=total), kind=Programs)
    assert len(ran.history.trials()) == 18 - stops


def test_the_expected_cost_allows_for_the_long_first_trial(project):
    def function(speed):
        return TRENDING["slows"]

    begun = campaign(project, function, more="[search]\nbudget = 1\nrepeats = 1").history
    whole = campaign(project, function, more="[search]\nrepeats = 1").history
    (path,) = project.folder.glob("*.toml")
    expected = expected_cost(load_campaign(path), begun, begun.plan.summary.revision)
    assert expected.node_hours == pytest.approx(whole.node_seconds() / 3600, rel=0.15)


def test_projections_are_marked_wherever_they_are_shown(project, tmp_path):
    ran, kb = campaign(project), project.kb
    true = Program(step=0.02 / 6).true_time
    for text in (said("best", kb), said("campaign", "status", kb)):
        text = " ".join(text.split())
        assert "projected time is 0.33" in text and "pauses too rare" in text
    best = json.loads(said("best", kb, "--json"))
    assert best["projected"] and best["gain"]["projected"]
    assert 0.95 * true < best["time_low"] < true < best["time_high"] < 1.05 * true
    for what in ("points", "observations"):
        rows = json.loads(said("export", kb, "--what", what))
        table = csv.DictReader(io.StringIO(said("export", kb, "--what", what, "--format", "csv")))
        for row, cells in zip(rows, table, strict=True):
            assert row["projected"] and cells["projected"] == "true"
            assert float(cells["time_high"]) == row["time_high"] > row["time_low"]
    assert all(row["projected"] for row in hpctune.KnowledgeBase(kb).points())

    page = tmp_path / "page.html"
    payback = json.loads(said("report", kb, "--output", page, "--json"))["payback"]
    assert payback["projected"] and payback["runs"] == 1
    assert payback["node_seconds_saved"] == pytest.approx(Program().true_time - true, rel=0.02)
    assert "is projected to save" in page.read_text() and "pauses too rare" in page.read_text()
    stored = [record for record in read_records(kb)[0] if hasattr(record, "stretch")]
    assert stored == ran.history.trials()


@pytest.mark.parametrize("form", ["csv", "json"])
def test_an_import_says_that_it_drops_the_mark(project, tmp_path, caplog, form):
    campaign(project)
    (table := tmp_path / f"trials.{form}").write_text(said("export", project.kb, "--format", form))
    result = CliRunner().invoke(main, ["import", str(table), "--kb", str(tmp_path / "other.h5")])
    assert result.exit_code == 0, result.output
    assert "projected" in result.output + caplog.text
    assert load_history(tmp_path / "other.h5").plan.summary.knobs == ("speed",)


@pytest.mark.parametrize(
    ("slowdown", "factors"), [(1, None), (2, {"rate": 0.5, "time": 2, "node_hours": 2})]
)
def test_whole_runs_are_compared_with_short_trials_only_by_their_rate(project, slowdown, factors):
    """Their time holds pauses that no trial saw, and they run for far longer."""
    history = campaign(project).history
    summary, (study,) = history.plan.summary, history.studies().values()
    best = next(runs for runs in study.values() if runs[0].knobs == {"speed": 6})
    before, last = summarise(summary, [best]).means(0), history.trials()[-1]
    metrics = before | {"time": 3000.0, "elapsed": 3000.0, "rate": before["rate"] / slowdown}
    whole = structs.replace(best[0], phase="exploit", origin="run", metrics=metrics, stretch=None)
    runs = [structs.replace(whole, time=last.time + at) for at in range(1, 40)]
    assert summarise(summary, [[best[0], *runs]]).means(0)["time"] == best[0].metrics["time"]
    best += runs
    drift = find_drift(summary, study, LearnTable())
    assert (drift and drift[1]) == (factors and pytest.approx(factors, rel=0.01))


def test_without_a_total_nothing_is_projected(project, tmp_path):
    campaign(project, total="")
    best = json.loads(said("best", project.kb, "--json"))
    assert best["gain"]["objective"] == "rate" and not best["projected"]
    report = json.loads(said("report", project.kb, "--output", tmp_path / "page.html", "--json"))
    assert report["payback"]["runs"] is None and "no total" in report["payback"]["doubt"]


def test_a_short_job_runs_whole_and_is_not_marked(project):
    campaign(
        project, lambda speed: replace(Program(step=0.02 / speed), total=200), total="total = 200"
    )
    assert "projected" not in said("best", project.kb)


@pytest.mark.parametrize(("pause", "winner"), [(3.0, 4), (0.2, 6)])
def test_pauses_that_only_the_fastest_configuration_has_count_in_all_its_trials(
    project, pause, winner
):
    """They come after the stretch, which the baseline has chosen."""

    def function(speed):
        return Program(step=0.03 / speed, pauses=((250, pause),) * (speed == 6))

    campaign(project, function)
    best = hpctune.KnowledgeBase(project.kb).best()
    assert best.knobs == {"speed": winner}
    assert best.metrics["time"] == pytest.approx(function(winner).true_time, rel=0.02)
