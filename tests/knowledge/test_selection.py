import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpctune.errors import BadInput
from hpctune.knowledge.inputs import rows_for_input
from hpctune.knowledge.winner import find_winner
from hpctune.spec.goal import Goal

from knowledge.builders import observation, points_of


def table(*rows, **summary):
    """A point for each row of (time, error, size), with x as its number."""
    metrics = [dict(zip(("time", "error", "size"), row, strict=True)) for row in rows]
    return points_of([[observation({"x": x}, m)] for x, m in enumerate(metrics)], **summary)


def choose(points, *subject_to, **goal):
    choice = find_winner(points, Goal(subject_to=subject_to, **goal)).choice
    return choice.row, list(choice.relaxed)


POINTS = table((1, 9, 5), (2, 5, 9), (3, 1, 7), (4, 1, 6), baseline={"x": 1})


@pytest.mark.parametrize(
    ("constraints", "goal", "expected"),
    [
        ([], {}, (0, [])),
        ([], {"maximize": "size / time + x"}, (1, [])),
        (["error <= 5"], {}, (1, [])),
        (["error < 5"], {}, (2, [])),
        (["error < baseline.error", "x != 2"], {}, (3, [])),
        (["x > baseline.x"], {}, (2, [])),
        (["2 <= error <= 6"], {}, (1, [])),
        (["error <= 1", "size <= 5"], {}, (3, ["size <= 5"])),
        (["size <= 5", "error <= 1"], {}, (0, ["error <= 1"])),
        (["error <= 0"], {}, (2, ["error <= 0"])),
        (["error <= 0", "size <= 6"], {}, (3, ["error <= 0"])),
        (["error == 4"], {}, (1, ["error == 4"])),
        (["error < 0 or size > 9.5"], {}, (1, ["error < 0 or size > 9.5"])),
        ([], {"minimize": "sqrt(x - 2)"}, (2, [])),
        ([], {"minimize": "0 * time"}, (1, [])),
    ],
)
def test_worked_cases(constraints, goal, expected):
    assert choose(POINTS, *constraints, **goal) == expected


SMALL = st.integers(0, 6)


@given(st.lists(st.tuples(SMALL, SMALL, SMALL), min_size=1), SMALL, SMALL)
def test_agrees_with_brute_force(rows, most_error, least_size):
    row, _ = choose(table(*rows), f"error <= {most_error}", f"size >= {least_size}")
    penalties = [(max(e - most_error, 0), max(least_size - s, 0), t) for t, e, s in rows]
    assert penalties[row] == min(penalties)


def runs(x, *errors, **fields):
    return [observation({"x": x}, {"time": x, "error": error}, **fields) for error in errors]


def test_confidence_asks_for_a_margin_of_standard_deviations():
    points = points_of([runs(1, 3, 4, 5), runs(2, 4.5, 4.5)])
    assert [choose(points, "error <= 5", confidence=k)[0] for k in (0, 1, 1.1)] == [0, 0, 1]
    assert [choose(points, "2 * error >= 6", confidence=k)[0] for k in (1, 1.1)] == [0, 1]


def test_equal_measurements_have_exactly_their_value():
    points = points_of([runs(1, 0.1, 0.1, 0.1), runs(2, 0.1)], baseline={"x": 2})
    assert choose(points, "error <= baseline.error", confidence=3) == (0, [])


def test_the_run_that_made_a_leader_does_not_count_once_it_is_confirmed():
    points = points_of([runs(1, 0) + runs(1, 10, 10, 10, phase="confirm"), runs(2, 9)])
    assert (points.mean["error"].tolist(), points.runs.tolist()) == ([10, 9], [3, 1])


def test_one_run_must_lead_by_more_than_luck_to_beat_a_confirmed_point():
    confirmed = runs(1, 95, 100, 105, phase="confirm")
    assert choose(points_of([confirmed, runs(2, 96)]), minimize="error") == (0, [])
    assert choose(points_of([confirmed, runs(2, 90)]), minimize="error") == (1, [])
    assert choose(points_of([confirmed, runs(2, 104)]), maximize="error") == (0, [])


def test_a_configuration_that_fails_now_and_then_does_not_win():
    flaky = runs(1, 0) + runs(1, 0, status="invalid")
    mended = runs(2, 0, status="timeout") + runs(2, 0)
    assert choose(points_of([flaky, mended, runs(3, 0)])) == (1, [])
    assert choose(points_of([flaky, runs(3, 9)]), "error < 1") == (0, [])
    crash = runs(1, 0) + runs(1, 0, status="failed")
    assert choose(points_of([crash, runs(3, 0)])) == (0, [])
    assert choose(points_of([crash + runs(1, 0, status="failed"), runs(3, 0)])) == (1, [])


INPUTS = [{"n": n, "mesh": mesh} for mesh in ("cube", "ball") for n in (128, 512)]
BY_INPUT = points_of(
    [runs(x, 0, input=fields) for fields in INPUTS for x in (2, 3)],
    input_keys=("mesh",),
    restrictions=("n % x == 0 or n in (128, 512)",),
)


def rows_for(**given):
    return np.flatnonzero(rows_for_input(BY_INPUT, np.ones(8, dtype=bool), given)).tolist()


def test_the_nearest_input_with_the_same_keys_is_used():
    assert rows_for(n="128", mesh="ball") == [4, 5]
    assert rows_for(n="240", mesh="cube") == [0, 1]
    assert rows_for(n="300", mesh="cube") == [2, 3]


def test_restrictions_are_checked_for_the_jobs_own_input():
    assert rows_for(n="513", mesh="cube") == [3]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"n": "128", "mesh": "torus"}, "nothing was measured for mesh=torus"),
        ({"n": "128"}, "give --input mesh="),
        ({"mesh": "cube"}, "give --input n="),
        ({"n": "big", "mesh": "cube"}, "n must be a number"),
    ],
)
def test_an_input_that_cannot_be_matched(given, message):
    with pytest.raises(BadInput, match=message):
        rows_for(**given)
