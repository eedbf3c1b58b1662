import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpctune.interop.measurements.export import write_observations_csv
from hpctune.interop.measurements.names import Names
from hpctune.interop.measurements.tables.reading import read_table
from hpctune.spec.files.cells import to_cell

from knowledge.builders import observation

CLEAN = "tile,mode,metric:time,feature:n\n4,a,1.5,10\n8,007,1.125,10\n16,a,,10\n"
ROWS = [
    ({"tile": 4, "mode": "a"}, {"n": 10}, {"time": 1.5}, "ok"),
    ({"tile": 8, "mode": "007"}, {"n": 10}, {"time": 1.125}, "ok"),
    ({"tile": 16, "mode": "a"}, {"n": 10}, {}, "failed"),
]


def test_measurements_become_a_knowledge_base(user):
    assert user.imports(CLEAN)["statuses"] == {"ok": 2, "failed": 1}
    assert repr(user.observations()) == repr(ROWS)
    assert user.best()["knobs"] == {"tile": 8, "mode": "007"}
    status = user.json("campaign", "status", "app.h5")
    assert status["state"] == "finished"
    assert [(r["configurations"], r["planned"]) for r in status["results"]] == [(3, 3)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        gzip.compress(CLEAN.encode(), mtime=0),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        "Runs of May, by Ann\n\n" + CLEAN.replace("\n", ",\n,,,\n"),
        CLEAN.replace("tile,mode,metric:time,feature:n", ' Tile ,"MODE", Metric: Time,FEATURE:N'),
        "metric:time,feature:n,mode,tile\n,10,a,16\n1.1250,1e1,007,8.0\n15e-1,10,a,4\n",
    ],
)
def test_the_same_rows_saved_another_way_add_nothing(user, content):
    user.imports(CLEAN)
    published = (user.folder / "app.h5").read_bytes()
    assert user.imports(content)["known"] == 3
    assert (user.folder / "app.h5").read_bytes() == published


def test_true_repeats_count_and_a_longer_file_adds_only_the_rest(user):
    assert user.imports("a,metric:time\n1,2\n1,2\n")["added"] == 2
    assert user.imports("a,metric:time,metric:size\n3,5,1\n")["metrics"] == ["time", "size"]
    assert user.imports("a,metric:time\n1,2\n2,1\n1,2\n1,2\n")["added"] == 2
    points = user.json("export", "app.h5", "--what", "points")
    assert {point["knobs"]["a"]: point["runs"] for point in points} == {1: 3, 2: 1, 3: 1}


@pytest.mark.parametrize("cell", ["nan", "-inf", "Infinity", "", "#N/A"])
def test_what_is_no_number_never_wins(user, cell):
    user.imports(f"a,metric:cost,metric:size\n1,{cell},1\n2,5,1\n3,1,{cell}\n")
    assert user.best()["knobs"] == user.best("--maximize", "cost")["knobs"] == {"a": 2}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,metric:time\n1,2\n2,fast\n", "line 3, column metric:time: 'fast' is not a number"),
        ("a,metric:time\n1,2\n2\n", "line 3 has 1 cells for 2"),
        ("a,metric:time\n1,2\n2,1,5\n", "line 3 has 3 cells for 2"),
        ("a;metric:time\n1;1,250\n", "line 2, column metric:time: 1,250 is ambiguous"),
        ("a,metric:time\n1,2\n,3\n", "line 3: column a has '' among its numbers"),
        ("a,time\n1,2\n", "line 1: the header has no metric"),
        ("a,,metric:time\n1,2,3\n", "column 2 has no name"),
        ("a,a,metric:time\n1,2,3\n", "would both be called a"),
        ("a,a-b,a b,metric:time\n1,2,3,4\n", "'a-b' and the knob 'a b' would both be called a_b"),
        ("a,metric:a\n1,2\n", "the knob 'a' and the metric 'a'"),
        ("a,metric:time,std:size\n1,2,3\n", "no metric:size"),
        ("a,metric:time,std:time\n1,2,-3\n", "line 2, column std:time: .* negative"),
        ("a,metric:time,status\n1,2,fine\n", "line 2, column status: unknown status"),
        ("metric:time\n1\n", "no knob"),
        (b"a,metric:time\ncaf\xe9,1\n", "line 2 is not UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "gzip file is damaged"),
        ("", "empty"),
    ],
)
def test_a_malformed_file_is_named_and_changes_nothing(user, content, message):
    user.is_refused(content, message)
    user.imports("a,metric:time\n1,1\n")
    user.is_refused(content, message)


def test_a_refusal_exits_2(project):
    project.write("a,metric:time\n", "empty.csv")
    refusal = project("import", "empty.csv", "--kb", "app.h5", status=2)
    assert "empty.csv: the file holds no measurement" in refusal.stderr


def test_names_become_usable_in_expressions(user, caplog):
    report = user.imports("block-size,2d,lambda,metric:GFLOP/s,notes\n1,2,3,4,x\n2,2,3,5,y\n")
    assert (report["knobs"], report["metrics"]) == (["block_size", "_2d", "lambda_"], ["GFLOP_s"])
    assert "'block-size' is called block_size" in caplog.text
    assert "left out the column 'notes'" in caplog.text
    assert user.best("--maximize", "GFLOP_s * lambda_")["knobs"]["block_size"] == 2


def test_text_among_numbers_is_kept_and_pointed_out(user, caplog):
    assert user.imports("a,metric:time\n1,2\nauto,3\n")["added"] == 2
    assert "line 3: a has the text 'auto' among its numbers" in caplog.text


def test_options_say_what_the_file_cannot(user):
    table = "a,metric:speed,feature:n\n1,1,10\n2,2,10\n1,4,20\n2,3,20\n"
    user.imports(table, "--input", "gpu=A100", "--maximize", "speed", "--compare", "n=le")
    user.imports("a,metric:speed\n3,1\n", "--input", "gpu=MI250", "--input", "n=10")
    assert user.best("--input", "gpu=A100", "--input", "n=19")["knobs"] == {"a": 2}
    assert user.best("--input", "gpu=MI250")["knobs"] == {"a": 3}
    assert user.imports(table, "--input", "gpu=A100", "--minimize", "speed")["added"] == 0
    assert user.best("--input", "gpu=A100", "--input", "n=19")["knobs"] == {"a": 1}

    user.is_refused(table, r"input fields \(n\) are not those")
    user.is_refused("b,metric:speed\n1,1\n", "the file's knobs are b")
    for options, message in [
        (("--input", "n=1"), "would both be called n"),
        (("--input-key", "m"), "unknown input field 'm'"),
        (("--input-key", "n", "--compare", "n=ge"), "unknown input feature 'n'"),
        (("--minimize", "sped"), "did you mean 'speed'"),
    ]:
        user.is_refused(table, message, "--input", "gpu=A100", *options)


@pytest.mark.parametrize("what", ["observations", "points"])
@pytest.mark.parametrize("form", ["csv", "json"])
def test_an_export_comes_back_unchanged(user, what, form):
    values = ["=1+1", "-O2", "4", 4.5, True, "2,2", " x ", "", "n/a", ("-O3", "-g"), 'a"\nb']
    cells = ['"' + to_cell(value).replace('"', '""') + '"' for value in values]
    cells[5], cells[7], cells[8] = '"\'2,2"', "'", "'n/a"
    lines = [f"{cell},1,{number + 1},0.5\n" for number, cell in enumerate(cells)]
    user.imports("".join(["flag,status,metric:time,std:time\n", *lines]))
    exported = user("export", "app.h5", "--what", what, "--format", form)
    assert user.imports(exported)["added"] == 0
    assert user.imports(exported, kb="copy.h5")["added"] == len(values)
    keys = ("knobs", "metrics", "std")
    assert repr(user.observations(*keys, kb="copy.h5")) == repr(user.observations(*keys))
    assert [knobs["flag"] for (knobs,) in user.observations("knobs")][:9] == values[:9]


def test_predicted_rows_are_no_measurements(user):
    report = user.imports("a,metric:time,std:time,measured\n1,2,0.1,true\n2,1,0.3,FALSE\n")
    assert (report["added"], report["skipped"]) == (1, {"predicted": 1})
    assert user.best()["metrics"] == {"time": {"mean": 2, "std": 0.1}}


def test_a_status_before_the_metrics_keeps_a_failed_run_from_winning(user):
    assert user.imports("a,Status,metric:time\n1,ok,2\n2,failed,0.1\n")["knobs"] == ["a"]
    assert user.best()["knobs"] == {"a": 1}


def test_a_metric_may_be_written_as_fortran_prints_it(user):
    user.imports("a,metric:time\n1,1.5D+03\n2,0.25-100\n")
    assert user.observations("metrics") == [({"time": 1500},), ({"time": 0.25e-100},)]


def test_json_below_a_comment_is_refused_as_json(user):
    user.is_refused('// from Ann\n{"solve": []}', "line 1, column 1: not valid JSON")


TEXTS = st.text("=+-@'\" \t\r\n,;.1a[]#") | st.sampled_from(["n/a", "1,250", "TRUE", "a", "é"])


@settings(max_examples=200)
@given(st.lists(TEXTS | st.integers(-9999, 9999), min_size=1, max_size=3), TEXTS)
def test_any_text_is_exported_as_no_formula_and_comes_back(values, reason):
    rows = [observation({"a": v}, {"time": 1.5}, input={"f": v}, reason=reason) for v in values]
    exported = io.StringIO()
    write_observations_csv(rows, ["a"], exported)
    cells = {c for row in csv.reader(io.StringIO(exported.getvalue(), newline="")) for c in row}
    numbers = {str(value) for value in values if isinstance(value, int)}
    assert [cell for cell in cells - numbers if cell.lstrip().startswith(tuple("=+-@"))] == []
    back = read_table(exported.getvalue(), Names(None), {}).rows
    assert [(row.knobs["a"], row.input["f"]) for row in back] == [(v, v) for v in values]
