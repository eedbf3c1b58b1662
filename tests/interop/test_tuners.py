"""Other tools' results, in the forms that those tools write."""

import io
import json
import pickle
import sqlite3
import zipfile
from contextlib import closing

import pytest

from support import ROOT

SEEDS = ROOT / "fuzz/python/seeds/importing"


def sample(name):
    return (SEEDS / name).read_text()


@pytest.mark.parametrize(
    ("name", "form", "statuses", "knobs", "metric", "mean"),
    [
        ("optuna.csv", "optuna", "ok pruned ok failed invalid", {"tile": 32, "w": 0.5}, "value", 2),
        ("deephyper.csv", "deephyper", "ok failed ok", {"tile": 32}, "objective", -2),
        ("ytopt.csv", "ytopt", "ok failed ok", {"tile": 32, "pragma": "simd"}, "objective", 0.25),
        ("ray.csv", "ray", "ok pruned ok failed", {"tile": 32}, "loss", 2),
        ("hyperfine.csv", "hyperfine", "ok ok", {"tile": 32}, "time", 2),
        ("hyperfine.json", "hyperfine", "failed failed ok ok", {"tile": 32}, "time", 2),
        ("jube.dat", "csv", "ok failed ok", {"nodes": 2, "tile": 32}, "runtime", 2),
        ("kernel-tuner.json", "kernel-tuner", "ok failed ok", {"tile": 32}, "time", 0.002),
        ("gptune.json", "gptune", "ok ok", {"mb": 32}, "r", 2),
        ("smac.json", "smac", "ok failed pruned ok", {"tile": 32}, "cost", 2),
    ],
)
def test_a_file_gives_the_winner_of_its_tool(user, name, form, statuses, knobs, metric, mean):
    assert user.imports(sample(name))["format"] == form
    assert [status for (status,) in user.observations("status")] == statuses.split()
    best = user.best()
    assert repr(best["knobs"]) == repr(knobs)
    assert best["metrics"][metric]["mean"] == pytest.approx(mean)
    assert (
        user.imports("\ufeff" + sample(name).replace("\n", "\r\n"), "--format", form)["added"] == 0
    )


def test_optuna_s_value_gets_a_name_and_unfinished_trials_are_skipped(user):
    report = user.imports(sample("optuna.csv"), "--metric", "time=value")
    assert report["metrics"] == ["time"]
    assert report["skipped"] == {"unfinished": 1, "incomplete": 1}
    renamed = sample("optuna.csv").replace("value", "metric:time")
    assert user.imports(renamed)["known"] == 5
    user.is_refused(renamed, "unknown column 'valu'", "--metric", "valu")


def test_optuna_with_two_goals_and_a_conditional_knob(user):
    table = (
        "number,values_time,values_1,params_restart,params_solver,user_attrs_gb,state\n"
        "0,5.0,1.0,30.0,gmres,4,COMPLETE\n1,2.0,3.0,,cg,8,COMPLETE\n"
    )
    report = user.imports(table, "--metric", "gb=user_attrs_gb")
    assert report["metrics"] == ["gb", "time", "values_1"]
    assert repr(user.best()["knobs"]) == repr({"restart": 30, "solver": "gmres"})


@pytest.mark.parametrize(
    "table",
    [
        "tile|metric:time\n4|332\n8|170\n",
        "tile|metric:time|\n4|00:05:32|\n8|2m50s|\n",
        "result:\n| tile | metric:time |\n|---|---|\n| 4 | 332 |\n| 8 | 170 |\n",
        "result:\ntile | time[ms]\n-----+---------\n   4 |   332000\n   8 |   170000\n",
        "a:\n|tile|time|\n|--|--|\n|4|332|\n\nb:\n| tile | time |\n|:---|---:|\n| 8 | 170 |\n",
    ],
)
def test_tables_with_bars(user, table):
    user.imports(table)
    assert user.observations("knobs", "metrics") == [
        ({"tile": 4}, {"time": 332}),
        ({"tile": 8}, {"time": 170}),
    ]


def test_options_say_which_column_is_which(user):
    table = "id,  n,gflops,tile\n 0,100,   2.5,   4\n 1,100,   7.5,   8\n"
    user.is_refused(table, "give --metric tile for each column of results")
    user.is_refused("|a|time|\n|--|--|\n|1|2|\nnext:\n|b|time|\n", "line 4 starts another table")
    options = ("--metric", "gflops", "--knob", "tile", "--feature", "n", "--maximize", "gflops")
    assert user.imports(table, *options)["input_fields"] == ["n"]
    assert user.best()["knobs"] == {"tile": 8}
    user.is_refused(sample("smac.json"), "are for tables", "--knob", "tile")


def test_kernel_tuner_s_cache_may_be_unfinished_or_of_a_rate(user):
    whole = sample("kernel-tuner.json")
    assert user.imports(whole.rstrip().removesuffix("}\n}") + ",")["metrics"] == ["time", "GFLOP_s"]
    assert user.observations("std")[0] == ({"time": pytest.approx(0.001)},)
    of_rate = whole.replace('"objective": "time"', '"objective": "GFLOP/s"')
    assert user.imports(of_rate, kb="rate.h5")["goal"] == {"maximize": "GFLOP_s"}


@pytest.mark.parametrize(
    "entry",
    [
        lambda id, cost, status: [id, None, 0, None, cost, 0.1, status, 0, 0, {}],
        lambda id, cost, status: [id, None, 0, None, cost, 0.1, 0.1, status, 0, 0, {}],
        lambda id, cost, status: [
            [id, None, 0, 0.0],
            [cost, 0.1, {"__enum__": f"StatusType.{('SUCCESS', 'CRASHED')[status - 1]}"}, 0, 0, {}],
        ],
    ],
)
def test_smac_s_earlier_layouts(user, entry):
    user.imports(
        {"data": [entry(1, 3, 1), entry(2, 0.5, 2)], "configs": {1: {"a": 1}, 2: {"a": 2}}}
    )
    assert user.observations("metrics", "status") == [({"cost": 3}, "ok"), ({}, "failed")]


def database(table):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE {table} (id INTEGER)")
        return connection.serialize()


def workbook():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: database("desired_result"), "an OpenTuner database.*write them as CSV"),
        (lambda: database("trial_params"), "an Optuna database.*trials_dataframe"),
        (lambda: database("runs"), "an SQLite database.*sqlite3 -csv"),
        (lambda: '{"op_code":0,"worker_id":"a"}\n{"op_code":4}\n', "Optuna's journal"),
        (lambda: json.dumps({"loss": 1, "iterations_since_restore": 1}), "Ray.*get_dataframe"),
        (lambda: pickle.dumps({"a": 1}), "a Python pickle, which hpctune never loads"),
        (workbook, "a spreadsheet; save its table as CSV"),
        (lambda: '<?xml version="1.0"?>\n<jube></jube>', "JUBE's XML.*jube result"),
        (lambda: '{"best": 3}', "write its results as CSV"),
    ],
)
def test_a_format_that_is_not_read_is_named_with_a_way_in(user, content, message):
    user.is_refused(content(), message)


def test_a_leading_status_leaves_the_knobs_after_the_metric(user):
    user.imports("status;metric:time;tile\nok;1 250,5;16\nFAILED;0,5;64\n")
    assert user.observations("knobs", "metrics") == [
        ({"tile": 16}, {"time": 1250.5}),
        ({"tile": 64}, {}),
    ]


def test_a_damaged_file_of_a_tuner_is_refused(user):
    units = "p:tile,objective,job_status\n-,-,\n16,-5,DONE\n32,-2,DONE\n"
    user.is_refused(units, "line 2: column tile has '-' among its numbers")
    cache = sample("kernel-tuner.json").replace('["tile"]', '["TILE"]')
    user.is_refused(cache, "no value for 'TILE'")
