import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpctune.threads.comparison import Rules
from hpctune.threads.narrowing import find_unsafe

PATTERNS = ["one", "changing"]


@given(st.integers(1, 70), st.sets(st.integers(0, 69), max_size=4), st.sampled_from(PATTERNS))
def test_finds_exactly_the_unsafe_regions(count, unsafe, harmful):
    def attempt(pattern, resized):
        return "wrong" if pattern == harmful and resized & unsafe else None

    assert find_unsafe(range(count), PATTERNS, attempt).keys() == unsafe & set(range(count))


@given(st.lists(st.integers(0, 29), min_size=2, max_size=2, unique=True))
def test_finds_two_regions_that_hide_each_other(pair):
    def attempt(_, resized):
        return "wrong" if len(resized & set(pair)) == 1 else None

    assert find_unsafe(range(30), PATTERNS, attempt).keys() == set(pair)


@given(st.sets(st.integers(0, 29), min_size=2, max_size=3))
def test_finds_regions_that_fail_only_together(group):
    found = find_unsafe(range(30), PATTERNS, lambda _, resized: "wrong" * (group <= resized))
    assert found == dict.fromkeys(group, f"with {len(group) - 1} other(s) resized, wrong")


def test_a_thousand_regions_take_few_runs():
    runs = []

    def attempt(_, resized):
        runs.append(resized)
        return "wrong" if 700 in resized else None

    assert list(find_unsafe(range(1000), PATTERNS, attempt)) == [700]
    assert len(runs) < 45


@pytest.mark.parametrize(
    ("rules", "expected", "actual", "difference"),
    [
        (Rules(), b"x 1.0\n", b"x 1.00\n", "line 1: 'x 1.0' became 'x 1.00'"),
        (Rules(), b"a\nb\n", b"a\n", "lacks the line 'b'"),
        (Rules(), b"a\n", b"a\n\n", "has a further line ''"),
        (Rules(), b"\xff\n", b"\xfe\n", "line 1"),
        (Rules((re.compile("^t$"),)), b"t\na\n", b"a\nt\nt\n", None),
        (Rules(relative=1e-3), b"E= 1.0000D+03\n", b"E= 9.9999D+02\n", None),
        (Rules(relative=1e-3), b"E= 1.0D+03\n", b"E= 1.0D+04\n", "line 1"),
        (Rules(relative=1e-3), b"e 1.0\n", b"e nan\n", "line 1"),
        (Rules(relative=1e-3), b"a 1 b\n", b"a 1 c\n", "line 1"),
        (Rules(relative=1e-3), b"r  1e-17\n", b"r -2e-17\n", "line 1"),
        (Rules(absolute=1e-12), b"r  1e-17\n", b"r -2e-17\n", None),
        (Rules(relative=0.5), b"1e999\n", b"2e999\n", "line 1"),
        (Rules(relative=0.5), b"\0 10", b"\0 11", "binary"),
    ],
)
def test_comparing(tmp_path, rules, expected, actual, difference):
    (tmp_path / "expected").write_bytes(expected)
    (tmp_path / "actual").write_bytes(actual)
    found = rules.difference("out", tmp_path / "expected", tmp_path / "actual")
    assert difference in found if difference else found is None
