import pytest

from hpctune.spec.metrics import Metric, Unreadable

LOG = b"\xff\xfe junk\r\nLOOP: 9\r\nLOOP: 1\nLOOP: 2\nLOOP: 6\n"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 6),
        ({"reduce": "first"}, 9),
        ({"reduce": "first", "skip": 1}, 1),
        ({"reduce": "median", "skip": 1}, 2),
        ({"reduce": "mean", "skip": 1}, 3),
        ({"reduce": "min"}, 1),
        ({"reduce": "max"}, 9),
        ({"reduce": "sum"}, 18),
        ({"skip": 4}, None),
    ],
)
def test_matches_are_reduced(options, expected):
    assert Metric(regex=r"^LOOP: (\S+)", **options).read(LOG) == expected


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("1.0D+03", 1000),
        ("-.5d-1", -0.05),
        ("2D2", 200),
        ("0.25-100", 0.25e-100),
        ("1e-100", 1e-100),
    ],
)
def test_fortran_numbers(text, number):
    assert Metric(regex=r"\S+").read(text.encode()) == number


@pytest.mark.parametrize("text", ["nan", "-Infinity", "1e999", "*****", "1,5"])
def test_what_is_no_finite_number_is_refused(text):
    with pytest.raises(Unreadable):
        Metric(regex=r"\S+").read(text.encode())
