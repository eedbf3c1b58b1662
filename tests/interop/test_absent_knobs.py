"""Tables that leave a knob empty where it does not apply."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpctune.interop.measurements.absent_knobs import conditions_of
from hpctune.spec.search_space.conditions import applying

SOLVERS = """solver,restart,smoother,sweeps,metric:time
gmres,30,,,5
gmres,10,,,4
cg,,,,3
amg,,jacobi,2,2
amg,,jacobi,4,6
amg,,ilu,,7
"""


def test_the_winner_has_only_what_applies_and_a_number_is_still_filled(user):
    user.imports(SOLVERS)
    assert user.best()["knobs"] == {"solver": "amg", "smoother": "jacobi", "sweeps": 2}
    assert user("render", "--kb", "app.h5", user.write("{restart} {sweeps}", "deck")) == "30 2"
    for options in ([], ["--json"], ["--what", "points"]):
        user.imports(user("export", "app.h5", *options))
        assert len(user.observations()) == 6


def test_later_rows_may_lack_a_column_or_change_a_condition(user):
    user.imports(SOLVERS)
    user.imports("solver,metric:time\ncg,0.5\n")
    assert user.best()["knobs"] == {"solver": "cg"}
    user.is_refused("solver,metric:time\ngmres,1\n", "the file's knobs are solver, but")
    user.imports("solver,restart,smoother,sweeps,metric:time\ncg,50,,,0.1\n")
    assert user.best()["knobs"] == {"solver": "cg", "restart": 50}


@pytest.mark.parametrize("rows", ["a,1,1\na,,2\nb,,3\nb,2,4", "a,1,1\na,2,2\nb,,3"])
def test_a_gap_that_is_unexplained_or_alone_is_refused(user, rows):
    user.is_refused(f"mode,n,metric:time\n{rows}\n", "column n has '' among its numbers")


_CELLS = st.sampled_from(["", "", 1, 2.5, True, "x", "it's", ("-g",)])


@given(st.lists(st.fixed_dictionaries(dict.fromkeys("abc", _CELLS)), min_size=1))
def test_a_condition_holds_exactly_where_its_knob_has_a_value(rows):
    conditional = conditions_of(rows, "abc", {})
    for row in rows:
        shown = {name: v for name, v in row.items() if v != "" or name not in conditional}
        assert applying(conditional, row, {}) == shown
