"""The number that a regex has found. If its group holds only a part of it, the whole counts.

A regex that spells out the character beside its group means to cut the number there.
"""

import logging
import re
from functools import cache

from hpctune.spec.files.numbers import (
    GROUP_MARKS,
    MINUS,
    SECONDS_IN,
    TIME_UNIT,
    Ambiguous,
    DecimalMark,
    NotANumber,
    is_grouped,
    read_number,
)

_log = logging.getLogger(__name__)
_CONTEXT_BYTES = 64
# Quick tests of the bytes on each side, which most matches pass.
_MAY_PRECEDE = re.compile(rb"(?:[\d.+\x80-\xff-]|[\d.][,:'eEdD]|\d ?[a-z]{1,12},? *)\Z")
_MAY_FOLLOW = re.compile(rb"[\d.\xc2\xe2]|[,:'eEdD+-][+-]?\d| ?[dhms][a-z]*,? *\d")
_RARE_REST = re.compile(rb"(?<=\d)(?:(?:_\d{3})+\b| [eED][+-]\d+)|(?<=\b0)x[\da-fA-F]+\b")
_COUNTS_COLUMNS = re.compile(rb"\.\{\d+\}")

_SIGN = rf"(?:(?<![^\s=:(\[,;|])[+{MINUS}-])?"
_EXPONENT = r"(?:[eE][+-]?\d+|[dD][+-]\d+|(?<=\.\d{3})\d*[+-]\d{3}(?![\d.]))?"
_NUMBERS = re.compile(
    rf"{_SIGN}(?:\d+|(?<![\w.])\.\d+)(?:[.,{GROUP_MARKS}]\d+)*(?:\.(?=[eEdD][+-]\d))?{_EXPONENT}",
    re.ASCII,
)
# Only the last part may have a fraction or a spaced `s`: `3.2 s  15 ms` is two columns.
_PART = rf"\d+(?: (?=[a-z]{{2}}|h\b))?{TIME_UNIT}"
_LAST_PART = rf"\d+(?:[.,]\d+)?(?: (?=[a-z]{{2}}|[hs]\b))?{TIME_UNIT}"
_CLOCK = r"\d+(?::[0-5]\d){1,2}(?:[.,]\d+)?(?![\d]|:\d)"
_DURATIONS = re.compile(
    rf"(?<![\d.])(?:(?:{_PART},? *)+(?:{_LAST_PART}|{_CLOCK})|(?<!\d:)(?:\d+-)?{_CLOCK})", re.ASCII
)
_UNIT = re.compile(rf" ?({TIME_UNIT})")
_TWO_FIELDS = re.compile(r"\d+:[\d.,]+")


def whole_number(
    match: re.Match[bytes], decimal: DecimalMark | None = None, is_count: bool = False
) -> float:
    """Of the last group, or else of the match. In a count, 1,250 is whole. Raises NotANumber."""
    (start, end), output = match.span(match.re.groups), match.string
    text = output[start:end].decode(errors="replace") if start >= 0 else ""
    if (rest := _RARE_REST.match(output, end)) and text and not _is_spelled_out(match, end):
        raise NotANumber(
            f"the regex takes only {text} of {text}{rest[0].decode()}; if that is meant, write "
            f"the {rest[0][:1].decode()!r} beside the group"
        )
    before = after = ""
    if text.strip() and not text[0].isspace():
        before = _decoded(output[max(start - _CONTEXT_BYTES, 0) : start])
    is_whole = not (before and _MAY_PRECEDE.search(output, max(start - 20, 0), start))
    if text.strip() and not text[-1].isspace() and (_MAY_FOLLOW.match(output, end) or not is_whole):
        after = _decoded(output[end : end + _CONTEXT_BYTES])
    if (is_whole and not after) or _COUNTS_COLUMNS.search(match.re.pattern):
        return _read(text, decimal, is_count)

    text = text.strip()
    unit = _UNIT.match(after)
    spaces = len(before) - len(before.rstrip(" ")), len(after) - len(after.lstrip(" "))
    if before.strip(" ") and _is_spelled_out(match, start - 1 - spaces[0]):
        _check_for_lost_minutes(match, before, text, after)
        before = ""
    if has_unit := bool(after.strip(" ")) and _is_spelled_out(match, end + spaces[1]):
        after = unit[0] if unit else ""
    if not (text[-1].isdigit() or after[:1].isalnum()):  # the end of a sentence
        text, after = text.rstrip(".,") or text, ""
    line, span = before + text + after, (len(before), len(before) + len(text))
    if (duration := _around(_DURATIONS, line, span)) and not _is_in_a_list(duration, text):
        seconds = read_number(duration, decimal)
        if _TWO_FIELDS.fullmatch(duration) and seconds != read_number(text, decimal):
            raise _partial(text, duration, "minutes and seconds", r"([\d:.]+)", "colon")
        return seconds / SECONDS_IN[unit[1]] if has_unit and unit else seconds
    return _in_digits(line, span, decimal, is_count)


def _in_digits(
    line: str, span: tuple[int, int], decimal: DecimalMark | None, is_count: bool
) -> float:
    text = line[span[0] : span[1]]
    whole = _around(_NUMBERS, line, span) or text
    if "," in whole and "," not in text:
        # A program may also print several numbers with only commas between them.
        plain = whole.replace(MINUS, "-")
        is_sure = (
            decimal or (whole.count(",") > 1 and "." in whole) or (is_count and "." not in whole)
        )
        if is_grouped(plain) and is_sure:
            return _read(whole, decimal, is_count)
        if is_grouped(plain) or (decimal != "." and whole.count(",") == 1 and "." not in whole):
            if decimal:
                return _read(whole, decimal, is_count)
            raise _partial(text, whole, "one number", r"([\d,.]+)", "comma")
        whole = _around(_NUMBERS, line.replace(",", ";"), span) or text
    if whole.count(".") > 1 and not is_grouped(whole):  # a version or a date
        whole = text
    return _read(whole, decimal, is_count)


def _read(text: str, decimal: DecimalMark | None, is_count: bool) -> float:
    text = text.strip().rstrip(",;") or text
    if text.endswith(".") and not text[:-1].lstrip("+-").isdigit():
        text = text[:-1] or text
    try:
        return read_number(text, decimal)
    except Ambiguous as error:
        if is_count and is_grouped(text):
            return read_number(text, ".")
        key = 'say which mark is the decimal one, with decimal = "." or decimal = ","'
        raise NotANumber(f"{error}; {key}") from None


def _around(tokens: re.Pattern[str], line: str, span: tuple[int, int]) -> str | None:
    """The token that holds the whole span."""
    found = (t for t in tokens.finditer(line) if t.start() <= span[0] and span[1] <= t.end())
    return next((token[0] for token in found), None)


def _is_in_a_list(duration: str, text: str) -> bool:
    """As in `5s 3s`, whose units do not fall."""
    try:
        read_number(duration)
    except NotANumber:
        return duration != text
    return False


def _is_spelled_out(match: re.Match[bytes], at: int) -> bool:
    """Whether the regex needs this very byte: with another in its place, the group would move."""
    low = max(min(match.start(), at) - _CONTEXT_BYTES, 0)
    changed = bytearray(match.string[low : max(match.end(), at) + _CONTEXT_BYTES])
    changed[at - low] = ord("#")
    again = match.re.match(changed, match.start() - low)
    start, end = match.span(match.re.groups)
    if not again:
        return True
    # A group such as (\S+) may take the new byte too.
    return not again.start(match.re.groups) <= start - low < end - low <= again.end(match.re.groups)


def _check_for_lost_minutes(match: re.Match[bytes], before: str, text: str, after: str) -> None:
    """`\\d+m([\\d.]+)s` keeps its meaning, since another metric may read the minutes."""
    duration = _around(_DURATIONS, before + text + after, (len(before), len(before) + len(text)))
    if duration and not _is_in_a_list(duration, text) and read_number(duration) >= 60:
        _warn_once(match.re.pattern.decode(errors="replace"))


@cache
def _warn_once(regex: str) -> None:
    _log.warning(
        "the regex '%s' reads only a part of a duration; put its group around all of it, which "
        "then gives the seconds",
        regex,
    )


def _partial(text: str, whole: str, reading: str, group: str, mark: str) -> NotANumber:
    return NotANumber(
        f"the regex takes only {text} of {whole}, which is ambiguous. If that is {reading}, write "
        f"the group as {group}; if not, write the {mark} beside the group"
    )


def _decoded(context: bytes) -> str:
    return context.decode(errors="replace")
