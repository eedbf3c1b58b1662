"""A value reaches its program in a form that it reads, and is never lost in silence."""

import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from spec.test_conditional_knobs import campaign

from hpctune.errors import BadInput
from hpctune.spec.trial.commands import parse_command
from hpctune.spec.trial.placeholders import Template
from hpctune.spec.value_doubts import value_doubts
from hpctune.spec.values import as_text

YAML_FLOAT = r"[-+]?[0-9][0-9_]*\.[0-9_]*([eE][-+][0-9]+)?"  # of YAML 1.1


def tried(found):
    space = found.spaces[0]
    return [as_text(space.configuration(row)["k"]) for row in space.everything().tolist()]


@pytest.mark.parametrize(
    ("knob", "values", "doubt"),
    [
        ([0, False, "auto"], ["0", "false", "auto"], "false equals 0 as a number, so it is tried"),
        ([True, 1], ["true", "1"], "1 equals true as a number, so it is tried"),
        ([[0], [False]], ["0", "false"], "[false] equals [0] as a number"),
        ([1, 1.0, 2], ["1", "2"], "1.0 equals 1, and is tried once"),
        (["a", "a"], ["a"], '"a" is listed twice'),
        ({"min": 0.0, "max": 1.0}, ["0.0", "1.0"], "only 0.0 and 1.0; add a step, or continuous"),
    ],
)
def test_values_that_could_be_lost(knob, values, doubt):
    found = campaign({"k": knob})
    assert tried(found) == values
    (said,) = value_doubts(found)
    assert doubt in said


@pytest.mark.parametrize("knob", [{"min": 0, "max": 1}, {"min": 0.0, "max": 1.0, "step": 1}])
def test_steps_of_one_that_are_meant(knob):
    assert not list(value_doubts(campaign({"k": knob})))


def test_a_baseline_and_a_list_tell_false_from_zero(tmp_path):
    assert as_text(campaign({"k": [0, False]}, baseline={"k": False}).baseline["k"]) == "false"
    (tmp_path / "list.csv").write_text("k\n0\nfalse\n")
    for knobs in ({}, {"k": [0, False, 2]}):
        assert tried(campaign(knobs, tmp_path, configurations="list.csv")) == ["0", "false"]


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_deck_gets_each_decimal_number_whole_and_with_its_point(number):
    text = Template("{x}").fill_bytes({"x": number}).decode()
    assert re.fullmatch(YAML_FLOAT, text)
    assert float(text) == number


def test_a_here_document_is_a_deck():
    command = parse_command("cat <<E\ntol: {tol}\n{nb:4d}|\nE\nprintf '[%s]' {tol} {nb:3d}", True)
    printed = subprocess.check_output(command.arguments({"tol": 0.00001, "nb": 64}), text=True)
    assert printed == "tol: 1.0e-05\n  64|\n[1e-05][ 64]"


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("{nb:4d}{nb:<4d}{nb:04d}{nb:+d}", "  6464  0064+64"),
        ("{w:6.2f}{w:10.3E}{nb:.1f}", "  0.25 2.500E-0164.0"),
        ("{mode:5s}|{mode:>5}|{nb:5}", "cg   |   cg|   64"),
        ("{{nb:4d}} ${nb:4} {t:.3f} {nb:x} {nb: 1}", "{nb:4d} ${nb:4} {t:.3f} {nb:x} {nb: 1}"),
    ],
)
def test_formats(text, filled):
    assert Template(text).fill_bytes({"nb": 64, "w": 0.25, "mode": "cg"}).decode() == filled


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([64, 10_000], r"\{nb:4d\} has 4 column\(s\), and '10000' needs 5"),
        ([1, 1.5], "needs a whole number, and nb is '1.5'"),
        ([1, "auto"], "needs a whole number, and nb is 'auto'"),
    ],
)
def test_a_value_that_does_not_suit_its_columns_is_refused_at_once(tmp_path, values, message):
    (tmp_path / "deck.in").write_text("{nb:4d}\n")
    with pytest.raises(BadInput, match=message):
        campaign({"nb": values}, tmp_path, trial={"templates": {"deck": "deck.in"}})


def test_a_format_that_rounds_or_misspells_a_knob_is_a_doubt():
    found = campaign({"omega": [1.5, 1.25]}, command="true {omega:.1f} {omga:.2f} {t:.3f}")
    assert list(value_doubts(found)) == [
        "{omega:.1f} gives the program 1.2 for 1.25; allow more digits, or give the knob rounder "
        "values",
        "{omga:.2f} names no knob or input field, and stays as written; did you mean omega?",
    ]
