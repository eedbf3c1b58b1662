from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpctune.errors import BadInput
from hpctune.learning.search.candidates import Candidates
from hpctune.spec.campaign import campaign_of
from hpctune.spec.decoding import decode_table
from hpctune.spec.schema import CampaignFile
from hpctune.spec.search_space.conditions import applying
from hpctune.spec.value_doubts import value_doubts

SOLVERS = {
    "solver": ["cg", "gmres", "amg"],
    "restart": {"values": [10, 30, 100], "when": "solver == 'gmres'"},
    "levels": {"min": 2, "max": 5, "when": "solver == 'amg'"},
}


def campaign(knobs, folder=Path(), **keys):
    file = decode_table({"command": "true", "knobs": knobs, **keys}, CampaignFile)
    return campaign_of(file, folder / "app.toml")


def shown(space, rows, fields=None):
    found = map(space.configuration, rows.tolist())
    return [tuple(applying(space.conditional, each, fields or {}).values()) for each in found]


def test_a_knob_that_does_not_apply_makes_no_further_configuration():
    space = campaign(SOLVERS).spaces[0]
    assert (space.size, space.is_exact) == (8, True)
    assert shown(space, space.everything()) == [
        ("cg",),
        *(("gmres", restart) for restart in (10, 30, 100)),
        *(("amg", levels) for levels in (2, 3, 4, 5)),
    ]


def test_its_placeholder_gets_the_baselines_value_or_else_the_first():
    found = campaign(SOLVERS, baseline={"solver": "gmres", "restart": 30})
    assert found.baseline == {"solver": "gmres", "restart": 30, "levels": 2}
    space = found.spaces[0]
    assert space.configuration(space.everything()[0]) == {
        "solver": "cg",
        "restart": 30,
        "levels": 2,
    }
    with pytest.raises(BadInput, match="the baseline needs a value for the knob 'levels'"):
        campaign(SOLVERS, baseline={"solver": "amg"})


def test_a_condition_may_name_an_input_field():
    knobs = {"a": [1, 2], "tile": {"values": [8, 16, 32], "when": "n > 100"}}
    found = campaign(knobs, inputs=[{"n": 10}, {"n": 1000}])
    assert [space.size for space in found.spaces] == [2, 6]


@pytest.mark.parametrize(
    ("whens", "message"),
    [
        ({"a": "b > 1", "b": "c > 1", "c": "a > 1"}, "form a cycle: a -> b -> c -> a"),
        ({"a": "a > 1"}, "form a cycle: a -> a"),
        ({"a": "bb > 1", "b": "1"}, r"knobs.a.when = \"bb > 1\": .*'bb'"),
        ({"a": "a = 1"}, "knobs.a.when = .*not a valid expression"),
        ({"a": ""}, "knobs.a.when = .*not a valid expression"),
    ],
)
def test_bad_conditions(whens, message):
    with pytest.raises(BadInput, match=message):
        campaign({name: {"values": [1, 2], "when": when} for name, when in whens.items()})


def test_a_condition_that_never_holds_is_a_doubt():
    mistyped = SOLVERS | {"restart": {"values": [10, 30], "when": "solver == 'GMRES'"}}
    assert list(value_doubts(campaign(mistyped))) == [
        "knobs.restart: its `when` holds in no configuration, so the knob is never tuned"
    ]
    assert not list(value_doubts(campaign(SOLVERS)))


def test_a_list_of_configurations_may_leave_out_what_does_not_apply(tmp_path):
    (table := tmp_path / "list.csv").write_text("solver,restart,levels\ncg,,\ncg,100,\ngmres,30,\n")
    space = campaign(SOLVERS, tmp_path, configurations="list.csv").spaces[0]
    assert shown(space, space.everything()) == [("cg",), ("gmres", 30)]
    table.write_text("solver,restart,levels\ncg,,\namg,,\n")
    with pytest.raises(BadInput, match="levels applies in configuration 2, but has no value"):
        campaign(SOLVERS, tmp_path, configurations="list.csv")
    table.write_text("restart\n30\n")
    with pytest.raises(BadInput, match="restart depends on solver, so the file needs a column"):
        campaign(SOLVERS, tmp_path, configurations="list.csv")


def test_each_branch_is_sampled_equally_often_whatever_its_size():
    wide = {"min": 1, "max": 10_000, "when": "solver == 'amg'"}
    tolerance = {"min": 1e-9, "max": 0.1, "log": True, "when": "solver != 'cg'"}
    for more in ({}, {"a": wide, "b": wide, "tolerance": tolerance}):
        space = campaign(SOLVERS | more).spaces[0]
        rows = space.at(np.random.default_rng(0).random((3000, len(space.domains))))
        assert space.are_valid(rows).all()
        assert list(Counter(rows[:, 0].tolist()).values()) == pytest.approx([1000] * 3, rel=0.1)
    assert space.size == pytest.approx(4e8 * space.domains["tolerance"].size, rel=0.1)


# An expression is (name, value), for name == value, or else (connective, *parts).
def expressions(names):
    return st.recursive(
        st.tuples(st.sampled_from(names), st.integers(0, 2)),
        lambda parts: (
            st.tuples(st.just("not"), parts)
            | st.tuples(st.sampled_from(["and", "or"]), parts, parts)
        ),
        max_leaves=3,
    )


def text_of(expression):
    head, *parts = expression
    if head == "not":
        return f"not ({text_of(parts[0])})"
    if head in ("and", "or"):
        return f" {head} ".join(f"({text_of(part)})" for part in parts)
    return f"{head} == {parts[0]}"


def truth_of(expression, values):
    """Kleene's logic, with a half for unknown."""
    head, *parts = expression
    if head == "not":
        return 1 - truth_of(parts[0], values)
    if head in ("and", "or"):
        return (min if head == "and" else max)(truth_of(part, values) for part in parts)
    return float(values[head] == parts[0]) if head in values else 0.5


@settings(max_examples=60)
@given(
    st.fixed_dictionaries(
        {n: st.none() | expressions("abcd"[:at]) for at, n in enumerate("bcd", 1)}
    ),
    expressions("abcd"),
    st.permutations("abcd"),
)
def test_agrees_with_brute_force(whens, restriction, order):
    valid = set()
    for row in product(range(3), repeat=4):
        values = {}
        for name, value in zip("abcd", row, strict=True):
            if not whens.get(name) or truth_of(whens[name], values) == 1:
                values[name] = value
        if truth_of(restriction, values):
            valid.add(frozenset(values.items()))
    knobs = {name: {"min": 0, "max": 2} for name in order}
    for name in filter(whens.get, whens):
        knobs[name]["when"] = text_of(whens[name])
    if not valid:
        with pytest.raises(BadInput, match="no configuration satisfies"):
            campaign(knobs, restrictions=[text_of(restriction)])
        return
    space = campaign(knobs, restrictions=[text_of(restriction)]).spaces[0]
    rows, generator = space.everything(), np.random.default_rng(0)
    found = (applying(space.conditional, space.configuration(r), {}) for r in rows.tolist())
    assert ({frozenset(each.items()) for each in found}, space.size) == (valid, len(valid))
    drawn = [space.at(generator.random((50, 4))), Candidates(space, generator).around(rows[:1], 6)]
    assert set(map(tuple, np.vstack(drawn).tolist())) <= set(map(tuple, rows.tolist()))
    assert space.are_valid(np.array(list(product(range(3), repeat=4)))).sum() == len(valid)
