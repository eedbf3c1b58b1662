"""A run that failed never wins, in whatever words its table says so."""

import pytest

from hpctune.interop.measurements.names import Names
from hpctune.interop.measurements.outcomes import outcome_of
from hpctune.interop.measurements.tables.reading import read_table


@pytest.mark.parametrize(
    "table",
    [
        "cores,State,metric:time\n4,COMPLETED,332\n8,FAILED,2\n",
        "cores,status,metric:time\n4,ok,332\n8,failed,2\n16,OOM,1\n",
        "cores,metric:time\n4,332\n8,-1\n16,0\n",
        "cores,metric:cost\n4,332\n8,-1\n",
    ],
)
def test_the_run_that_worked_wins(user, table):
    report = user.imports(table)
    assert report["knobs"] == ["cores"] and report["statuses"]["ok"] == 1
    assert user.best()["knobs"] == {"cores": 4}


@pytest.mark.parametrize("is_trailing", [False, True])
@pytest.mark.parametrize(
    ("column", "good", "bad", "status"),
    [
        ("State", "COMPLETED", "CANCELLED by 1042", "failed"),
        ("State", "CD", "TO", "timeout"),
        ("State", "COMPLETED", "OUT_OF_ME+", "failed"),
        ("job status", "Done", "timed out", "timeout"),
        ("outcome", "Success", "completed with errors", "failed"),
        ("ExitCode", "0:0", "0:9", "failed"),
        ("returncode", "0", "-11", "failed"),
        ("exit_status", "0", "1", "failed"),
        ("success", "True", "False", "failed"),
        ("crashed", "no", "yes", "failed"),
        ("check", "PASSED", "WRONG", "invalid"),
        ("notes", "", "Segmentation fault in step 3", "failed"),
    ],
)
def test_a_column_of_statuses_is_no_knob(column, good, bad, status, is_trailing):
    row = "{0},{2},{1}\n" if is_trailing else "{0},{1},{2}\n"
    table = row.format("a", column, "metric:time") + row.format(1, good, 9) + row.format(2, bad, 1)
    found = read_table(table, Names(), {})
    assert [(r.knobs, r.status) for r in found.rows] == [({"a": 1}, "ok"), ({"a": 2}, status)]
    assert bad in found.rows[1].reason


def test_any_column_that_tells_of_a_failure_decides():
    table = (
        "a,State,ExitCode,metric:time\n1,COMPLETED,1:0,1\n2,RUNNING,0:0,1\n3,ok,0,OOM\n4,,,>60\n"
    )
    found = read_table(table, Names(), {})
    assert [row.status for row in found.rows] == ["failed", "failed", "timeout"]
    assert found.skipped == {"unfinished": 1}


@pytest.mark.parametrize(
    ("column", "values"),
    [("log_level", ["error", "error"]), ("state", ["gas", "solid"]), ("trans", ["F", "R"])],
)
def test_a_knob_with_such_words_stays_a_knob(column, values):
    table = f"{column},metric:time\n" + "".join(f"{value},1\n" for value in values)
    assert [row.knobs for row in read_table(table, Names(), {}).rows] == [
        {column: v} for v in values
    ]


def test_a_status_that_could_mean_either_is_refused(user):
    user.is_refused("a,metric:time,status\n1,2,0\n2,1,1\n", "status 0 is ambiguous; name the col")
    user.is_refused("a,State,metric:time\n1,ok,2\n2,meh,1\n", "line 3, .*unknown status 'meh'")


def test_other_metrics_may_be_negative(user):
    assert user.imports("a,metric:energy\n1,-1\n2,-3.5\n3,2\n")["statuses"] == {"ok": 3}
    assert outcome_of("completed without errors") == "ok"
