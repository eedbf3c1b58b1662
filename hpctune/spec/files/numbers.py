"""Numbers as programs print them: Fortran's exponents, thousands separators and durations."""

import re
from typing import Literal, TypeAlias

DecimalMark: TypeAlias = Literal[".", ","]

SECONDS_IN = {
    **dict.fromkeys(("d", "day", "days"), 86400.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "msecs", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "µs", "μs", "usec", "usecs", "microsecond", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nsec", "nanosecond", "nanoseconds"), 1e-9),
}
TIME_UNIT = f"(?:{'|'.join(sorted(SECONDS_IN, key=len, reverse=True))})(?![a-zA-Z])"
GROUP_MARKS = "'\u2019\u00a0\u2009\u202f"  # which separate thousands, and nothing else
MINUS = "\u2212"

# Fortran writes 1.0D+03, and drops the letter from a three-digit exponent: 1.0-100.
_FORTRAN_EXPONENT = re.compile(r"(\.[0-9]*(?=[+-][0-9]{3}$)|[0-9.](?=[dD]))[dD]?")
# India has groups of two before the last.
_GROUPED = re.compile(
    rf"([+-]?[1-9]\d{{0,2}}([,. {GROUP_MARKS}])(?:(?:\d{{3}}\2)*|(?:\d\d,)+)\d{{3}})"
    r"(?:(?!\2)([.,])(\d+))?",
    re.ASCII,
)
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+(?:[eE][+-]?\d+)?", re.ASCII)
_PART = re.compile(rf"(\d+(?:\.\d+)?(?:[eE][+-]?\d+)?) ?({TIME_UNIT}),? *", re.ASCII)
_CLOCK = re.compile(r"(?:(\d+)-)?(\d+):([0-5]\d)(?::([0-5]\d))?(\.\d+)?", re.ASCII)
_LONGEST = 500  # characters; the largest double has 309 digits


class NotANumber(ValueError):
    """Its message quotes the text."""


class Ambiguous(NotANumber):
    """The comma may separate thousands or decimals."""


def printed_number(text: str) -> float | None:
    """As C, Python or Fortran prints one, be it NaN or infinite."""
    try:
        return float(_FORTRAN_EXPONENT.sub(r"\1e", text.strip()))
    except ValueError:
        return None


def read_number(text: str, decimal: DecimalMark | None = None) -> float:
    """A duration gives its seconds. `decimal` settles what 1,250 means. Raises NotANumber."""
    text = text.strip().replace(MINUS, "-")
    is_grouped = decimal == "," and _GROUPED.fullmatch(text)
    if not is_grouped and (number := printed_number(text)) is not None:
        return number
    if len(text) <= _LONGEST:
        if (number := _with_separators(text, decimal)) is not None:
            return number
        if (number := _duration(text, decimal)) is not None:
            return number
    raise NotANumber(f"{text[:40]!r} is not a number")


def is_grouped(text: str) -> bool:
    """Whether it has the form of a number with thousands separators."""
    return bool(_GROUPED.fullmatch(text))


def _with_separators(text: str, decimal: DecimalMark | None) -> float | None:
    grouped, has_decimal_comma = _GROUPED.fullmatch(text), _DECIMAL_COMMA.fullmatch(text)
    if has_decimal_comma and decimal == ",":
        return float(text.replace(",", "."))
    if has_decimal_comma and not decimal:
        other = "separate thousands" if grouped else "separate two numbers"
        raise Ambiguous(f"{text} is ambiguous, since its comma may mark decimals or {other}")
    if not grouped or grouped[2] == decimal or (decimal and grouped[3] not in (None, decimal)):
        return None
    return float(f"{grouped[1].replace(grouped[2], '')}.{grouped[4] or 0}")


def _duration(text: str, decimal: DecimalMark | None) -> float | None:
    if len(parts := _PART.findall(text)) == 1 and ":" not in text:
        amount = re.sub(rf" ?{TIME_UNIT}$", "", text)
        if parts[0][1] == "m" and printed_number(amount) is not None:
            raise NotANumber(f"{text[:40]!r} is ambiguous, since m may be minutes or thousandths")
        if amount != text and (number := _with_separators(amount, decimal)) is not None:
            return number * SECONDS_IN[parts[0][1]]
    text = re.sub(r"(?<=\d),(?=\d)", ".", text)  # `time` prints 0m1,200s in many locales
    seconds, last_unit, at = 0.0, float("inf"), 0
    while part := _PART.match(text, at):
        if (unit := SECONDS_IN[part[2]]) >= last_unit:
            return None
        seconds, last_unit, at = seconds + float(part[1]) * unit, unit, part.end()
    if at == len(text):
        return round(seconds, 12) if at else None
    if not (clock := _CLOCK.fullmatch(text, at)) or last_unit < 3600:
        return None
    days, *fields, fraction = clock.groups("")
    # As in Slurm, two fields are minutes and seconds, unless they follow days.
    has_hours = fields[2] or days or last_unit == 86400
    units = (3600, 60, 1) if has_hours else (60, 1)
    seconds += sum(int(field or 0) * unit for field, unit in zip(fields, units, strict=False))
    return round(seconds + 86400 * int(days or 0) + float(fraction or 0), 12)
