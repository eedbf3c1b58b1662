"""How metrics and the expected output are found in what a trial wrote."""

import math
import re
import statistics
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice
from mmap import mmap
from typing import Annotated, Literal

import msgspec

from hpctune.errors import BadInput

BUILT_IN_METRICS = ("time", "cpu_time", "max_rss")
NODE_HOURS = "node_hours"  # measured too, in a campaign with sizes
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


class Unreadable(Exception):
    """The output does not give a usable number."""


class Pattern(msgspec.Struct, frozen=True, kw_only=True):
    regex: str
    file: str | None = None

    def compile(self) -> re.Pattern[bytes]:
        """A pattern over bytes, so that output of any size and encoding can be searched."""
        try:
            return re.compile(self.regex.encode(), re.MULTILINE)
        except (re.error, OverflowError, RecursionError) as error:
            raise BadInput(f"bad regex: {error}") from None


class Metric(Pattern, frozen=True, kw_only=True):
    skip: Annotated[int, msgspec.Meta(ge=0)] = 0
    reduce: Literal["last", "first", "mean", "median", "min", "max", "sum"] = "last"

    def read(self, output: bytes | mmap) -> float | None:
        """The metric's value, or None if the regex matches too seldom."""
        pattern = self.compile()
        matches = islice(pattern.finditer(output), self.skip, None)
        texts = (match[pattern.groups] or b"" for match in matches)
        if self.reduce in _REDUCERS:
            numbers = [_number(text) for text in texts]
            return _finite(_REDUCERS[self.reduce](numbers)) if numbers else None
        chosen = list(islice(texts, 1)) if self.reduce == "first" else deque(texts, maxlen=1)
        return _number(chosen[0]) if chosen else None


def _number(matched: bytes) -> float:
    text = matched.decode(errors="replace").strip()
    try:
        return _finite(float(_FORTRAN_EXPONENT.sub(r"\1e", text)))
    except ValueError:
        raise Unreadable(f"{text[:40]!r} is not a number") from None


def _finite(number: float) -> float:
    if not math.isfinite(number):
        raise Unreadable(f"{number} is not a finite number")
    return number
