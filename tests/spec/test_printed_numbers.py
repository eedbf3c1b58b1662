"""A metric is the whole number that the program printed, or else an error says what is unclear."""

import random

import pytest

from hpctune.spec.files import decoration
from hpctune.spec.trial.metrics import Metric, Unreadable


def read(regex, text, **keys):
    return Metric(regex=regex, **keys).read(f"{text}\n".encode())


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("1m23.45s", 83.45),
        ("0m1.200s", 1.2),
        ("0m1,200s", 1.2),
        ("00:01:23", 83),
        ("1:02.50", 62.5),
        ("2-01:00:00", 176_400),
        ("1h 5m", 3900),
        ("1 hours, 2 minutes, 3 seconds", 3723),
        ("250ms", 0.25),
        ("1,234,567.8", 1234567.8),
        ("1.234.567,8", 1234567.8),
        ("1'234'567", 1234567),
        ("12,34,567", 1234567),
        ("1\u202f234", 1234),
        ("\u22122.5", -2.5),
        ("\033[32m7.5\033[0m", 7.5),
    ],
)
def test_a_group_around_all_of_it(text, number):
    assert read("took (.+)", f"took {text}") == number


@pytest.mark.parametrize(
    ("regex", "text", "number"),
    [
        (r"([\d.]+)s WALL", "total 1m23.45s WALL", 83.45),
        (r"([\d.]+)s WALL", "PWSCF : 1m 2.10s CPU 1m 3.45s WALL", 63.45),
        (r"([\d.]+) s$", "step 4.2e-05 s", 4.2e-05),
        (r"rate ([\d.]+)", "rate 1.5E7", 1.5e7),
        (r"rate ([\d.]+)", "rate 1,234,567.8", 1234567.8),
        (r"rate (\d+)", "rate 12.75", 12.75),
        (r"took ([\d.]+)", "took 2 min 3 s", 123),
        (r"([\d.]+) s$", "took 1 h 2 min 3.5 s", 3723.5),
        (r"wall ([\d.]+)", "wall 0:01:23", 83),
        (r"([\d.]+) eV", "energy -3.5 eV", -3.5),
        (r"rate\D+([\d.]+)", "rate = \033[32m7.5\033[0m", 7.5),
        (r"^rate (\S+)$", "rate 1\rrate 2\r\033[Krate 3", 3),
    ],
)
def test_a_group_around_a_part_gives_the_whole(regex, text, number):
    assert read(regex, text) == number


@pytest.mark.parametrize(
    ("regex", "text", "number"),
    [
        (r"^(\d+),", "100,250,7", 100),
        (r",([\d.]+)$", "3,0.5,2.25", 2.25),
        (r"(\d+)\.\d+ s", "12.75 s", 12),
        (r"(\d+)_", "7_001", 7),
        (r"run-(\d+)", "run-7", 7),
        (r"solve +([\d.]+)", "solve  3.2s  15ms", 3.2),
        (r"([\d.]+)ms$", "solve  3.2s  15ms", 15),
        (r"([\d.]+) ms$", "solve  3 s  15 ms", 15),
        (r"took ([\d.]+)", "It took 2.5.", 2.5),
        (r"took (\d+) ms", "took 250 ms", 250),
        (r"took (\d+)", "took 250ms", 250),
        (r"\x1b\[32m([\d.]+)", "\033[32m7.5\033[0m", 7.5),
        (r"^.{4}(.{4})", "1.252.50", 2.5),
    ],
)
def test_a_regex_that_cuts_on_purpose_keeps_its_meaning(regex, text, number):
    assert read(regex, text) == number


@pytest.mark.parametrize(
    ("regex", "text", "message"),
    [
        (r"t (\S+)", "t 1,250", 'may mark decimals or separate thousands.*decimal = ","'),
        (r"t (\d+)", "t 1,250", "takes only 1 of 1,250"),
        (r"t (\d+)", "t 1:23", "takes only 1 of 1:23"),
        (r"t (\d+)", "t 1_000", "takes only 1 of 1_000"),
        (r"t (\d+)", "t 0x1F", "takes only 0 of 0x1F"),
        (r"t ([\d.]+)", "t 1.5 E+03", "takes only 1.5 of 1.5 E"),
        (r"t (\S+)", "t 5m", "minutes or thousandths"),
    ],
)
def test_what_is_ambiguous_is_named(regex, text, message):
    with pytest.raises(Unreadable, match=message):
        read(regex, text)


@pytest.mark.parametrize("regex", [r"t (\S+)", r"t (\d+)"])
def test_the_decimal_mark_settles_it(regex):
    assert [read(regex, "t 1,250", decimal=mark) for mark in ".,"] == [1250, 1.25]


def test_a_colour_s_code_is_no_number():
    assert read(r"rate\D+([\d.]+)", "rate = \033[31mfailed\033[0m") is None


def test_a_long_output_loses_its_decoration_in_parts(monkeypatch):
    monkeypatch.setattr(decoration, "_CHUNK_BYTES", 64)
    assert read(r"^t (\d+)$", "\033[1mt\033[0m 2\n" * 100, reduce="sum") == 200


def test_no_group_gives_a_part_of_a_number():
    generator = random.Random(18)
    for _ in range(300):
        number = generator.choice([1, -1]) * 10 ** generator.uniform(-8, 9)
        text = format(number, generator.choice([".3f", ".4e", "g", ".2E", ",.2f", ".0f"]))
        for regex in (r"x = -?(\d+)", r"x = (\S+)", r"([\d.]+) units", r"(\d+) units"):
            try:
                assert read(regex, f"x = {text} units") in (
                    float(text.replace(",", "")),
                    float(text.replace(",", "").lstrip("-")) if "-?" in regex else None,
                ), (regex, text)
            except Unreadable as error:
                assert "," in text and "ambiguous" in str(error)
