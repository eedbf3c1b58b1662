"""How metrics and the expected output are found in what a trial wrote."""

import math
import re
import statistics
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from mmap import mmap
from typing import Annotated, Literal

import msgspec

from hpctune.errors import BadInput
from hpctune.spec.files.decoration import searchable
from hpctune.spec.files.limits import MAX_MATCHES
from hpctune.spec.files.matched_numbers import whole_number
from hpctune.spec.files.numbers import DecimalMark, NotANumber

BUILT_IN_METRICS = ("time", "cpu_time", "max_rss")
NODE_HOURS = "node_hours"  # measured too, in a campaign with sizes
NODE_MEMORY, MEMORY_GROWTH = "node_memory", "memory_growth"  # the second, if the goal names it
JOULES = "joules"  # measured if a goal names it
MONITORS = ("throughput", "memory", "process_cpu", "system_cpu")  # and these, in an application

_REDUCERS: dict[str, Callable[[Sequence[float]], float]] = {
    "mean": statistics.mean,
    "median": statistics.median,
    "min": min,
    "max": max,
    "sum": sum,
}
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

    def matches(self, output: bytes | mmap) -> Iterator[re.Match[bytes]]:
        regex = self.compile()
        return regex.finditer(searchable(output, regex))


class Metric(Pattern, frozen=True, kw_only=True):
    skip: Annotated[int, msgspec.Meta(ge=0)] = 0
    reduce: Literal["last", "first", "mean", "median", "min", "max", "sum"] = "last"
    decimal: DecimalMark | None = None

    def read(self, output: bytes | mmap, most_matches: int | None = None) -> float | None:
        """The metric's value, or None if the regex matches too seldom."""
        skip = min(self.skip, sys.maxsize)
        matches = islice(self.matches(output), skip, most_matches)
        if self.reduce in _REDUCERS:
            numbers = [matched_number(m, self.decimal) for m in islice(matches, MAX_MATCHES + 1)]
            if len(numbers) > MAX_MATCHES:
                raise Unreadable(f"its matches are over the limit of {MAX_MATCHES:,}")
            return _finite(_REDUCERS[self.reduce](numbers)) if numbers else None
        chosen = list(islice(matches, 1)) if self.reduce == "first" else deque(matches, maxlen=1)
        return matched_number(chosen[0], self.decimal) if chosen else None


def _before_any_line_end(token: re.Match[str]) -> str:
    """Output that passed through a terminal, as with `ssh -t`, has CR LF."""
    return r"(?=\r?$)" if token[0] == "$" else token[0]


def matched_number(
    match: re.Match[bytes], decimal: DecimalMark | None = None, is_count: bool = False
) -> float:
    try:
        return _finite(whole_number(match, decimal, is_count))
    except NotANumber as error:
        raise Unreadable(str(error)) from None


def _finite(number: float) -> float:
    if not math.isfinite(number):
        raise Unreadable(f"{number} is not a finite number")
    return number
