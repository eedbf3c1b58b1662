"""Whether two runs wrote the same."""

import filecmp
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from hpctune.spec.files.numbers import printed_number

# Fortran writes 1.0D+03.
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?)")
_SHOWN_CHARACTERS = 100


@dataclass(frozen=True)
class Rules:
    ignored: tuple[re.Pattern[str], ...] = ()
    relative: float = 0.0
    absolute: float = 0.0

    def difference(self, name: str, expected: Path, actual: Path) -> str | None:
        """The first difference that counts, in words."""
        filecmp.clear_cache()
        if filecmp.cmp(expected, actual, shallow=False):
            return None
        if _is_binary(expected):
            return f"{name} differs (it is binary, so every byte counts)"
        pairs = zip_longest(self._lines(expected), self._lines(actual), fillvalue=(0, ""))
        for (number, wanted), (_, got) in pairs:
            if not wanted or not got:
                fault = "lacks the" if wanted else "has a further"
                return f"{name} {fault} line {_shown(wanted or got)}"
            if wanted != got and not self._is_close(wanted, got):
                start = _common_length(wanted, got)
                return f"{name} line {number}: {_shown(wanted, start)} became {_shown(got, start)}"
        return None

    def leaves_something(self, output: Path) -> bool:
        return _is_binary(output) or any(line.strip() for _, line in self._lines(output))

    def _lines(self, path: Path) -> Iterator[tuple[int, str]]:
        with path.open(encoding="utf-8", errors="backslashreplace") as file:
            for number, line in enumerate(file, 1):
                if not any(pattern.search(line) for pattern in self.ignored):
                    yield number, line

    def _is_close(self, wanted: str, got: str) -> bool:
        first, second = _NUMBER.split(wanted), _NUMBER.split(got)
        if not (self.relative or self.absolute) or len(first) != len(second):
            return False
        # In aligned columns, a sign or an extra digit replaces a blank.
        texts = zip(first[::2], second[::2], strict=True)
        numbers = zip(first[1::2], second[1::2], strict=True)
        return all(a.split() == b.split() for a, b in texts) and all(
            a == b or self._are_near(printed_number(a), printed_number(b)) for a, b in numbers
        )

    def _are_near(self, a: float | None, b: float | None) -> bool:
        if a is None or b is None:
            return False
        return math.isfinite(a) and math.isclose(a, b, rel_tol=self.relative, abs_tol=self.absolute)


def _is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return b"\0" in file.read(8192)


def _common_length(first: str, second: str) -> int:
    return next((i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), 0)


def _shown(line: str, position: int = 0) -> str:
    start = max(0, position - _SHOWN_CHARACTERS * 3 // 4)
    return repr(" ".join(line[start : start + _SHOWN_CHARACTERS].split()))
