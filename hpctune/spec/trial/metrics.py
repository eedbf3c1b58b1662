"""How metrics and the expected output are found in what a trial wrote."""

import math
import re
import statistics
import sys
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice
from mmap import mmap
from typing import Annotated, Literal

import msgspec

from hpctune.errors import BadInput
from hpctune.spec.files.limits import MAX_MATCHES

BUILT_IN_METRICS = ("time", "cpu_time", "max_rss")
NODE_HOURS = "node_hours"  # measured too, in a campaign with sizes
NODE_MEMORY, MEMORY_GROWTH = "node_memory", "memory_growth"  # of confined trials, if asked for
MONITORS = ("throughput", "memory", "process_cpu", "system_cpu")  # and these, in an application

_REDUCERS: dict[str, Callable[[Sequence[float]], float]] = {
    "mean": statistics.mean,
    "median": statistics.median,
    "min": min,
    "max": max,
    "sum": sum,
}
# Fortran writes 1.0D+03, and drops the letter from a three-digit exponent: 1.0-100.
_FORTRAN_EXPONENT = re.compile(r"(\.[0-9]*(?=[+-][0-9]{3}$)|[0-9.](?=[dD]))[dD]?")
_EXPONENT = re.compile(rb"[dDeE][+-][0-9]+")
_ESCAPE_CLASS_OR_END = re.compile(r"\\.|\[\^?+\]?+(?:\\.|[^\]\\])*+\]|\$", re.DOTALL)


class Unreadable(Exception):
    """The output does not give a usable number."""


class Pattern(msgspec.Struct, frozen=True, kw_only=True):
    regex: str
    file: str | None = None

    def compile(self) -> re.Pattern[bytes]:
        """A pattern over bytes, so that output of any size and encoding can be searched."""
        try:
            with warnings.catch_warnings(action="ignore"):
                re.compile(self.regex.encode())  # as written, for the position in its error
                regex = _ESCAPE_CLASS_OR_END.sub(_before_any_line_end, self.regex)
                return re.compile(regex.encode(), re.MULTILINE)
        except (re.error, ValueError, OverflowError, RecursionError) as error:
            raise BadInput(f"bad regex: {error}") from None


class Metric(Pattern, frozen=True, kw_only=True):
    skip: Annotated[int, msgspec.Meta(ge=0)] = 0
    reduce: Literal["last", "first", "mean", "median", "min", "max", "sum"] = "last"

    def read(self, output: bytes | mmap, most_matches: int | None = None) -> float | None:
        """The metric's value, or None if the regex matches too seldom."""
        skip = min(self.skip, sys.maxsize)
        matches = islice(self.compile().finditer(output), skip, most_matches)
        if self.reduce in _REDUCERS:
            numbers = [matched_number(match) for match in islice(matches, MAX_MATCHES + 1)]
            if len(numbers) > MAX_MATCHES:
                raise Unreadable(f"its matches are over the limit of {MAX_MATCHES:,}")
            return _finite(_REDUCERS[self.reduce](numbers)) if numbers else None
        chosen = list(islice(matches, 1)) if self.reduce == "first" else deque(matches, maxlen=1)
        return matched_number(chosen[0]) if chosen else None


def printed_number(text: str) -> float | None:
    """As C, Python or Fortran prints one, be it NaN or infinite."""
    try:
        return float(_FORTRAN_EXPONENT.sub(r"\1e", text.strip()))
    except ValueError:
        return None


def _before_any_line_end(token: re.Match[str]) -> str:
    """Output that passed through a terminal, as with `ssh -t`, has CR LF."""
    return r"(?=\r?$)" if token[0] == "$" else token[0]


def matched_number(match: re.Match[bytes]) -> float:
    matched, end = match[match.re.groups] or b"", match.end(match.re.groups)
    # Or ([0-9.]+) would take 1.0D+03 for 1.
    if end == match.end() and (exponent := _EXPONENT.match(match.string, end)):
        matched += exponent[0]
    text = matched.decode(errors="replace").strip()
    if (number := printed_number(text)) is None:
        raise Unreadable(f"{text[:40]!r} is not a number")
    return _finite(number)


def _finite(number: float) -> float:
    if not math.isfinite(number):
        raise Unreadable(f"{number} is not a finite number")
    return number
