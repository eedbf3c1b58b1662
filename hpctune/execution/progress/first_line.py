"""Tells a regex that never matches from a slow start-up."""

import re
from collections import Counter

from hpctune.execution.progress.tails import Lines

MAX_STARTUP = 600.0
REPEATING_SECONDS, _REPEATS = 30.0, 5
_NUMBER_OR_SPACE = re.compile(rb"[-+.\d\s]+")
_END_BYTES, _MOST_FORMS = 2048, 10_000


class RepeatingLines:
    """A program that has started prints one kind of line again and again, with other numbers."""

    def __init__(self) -> None:
        self._first_seen: dict[bytes, float] = {}
        self._arrivals = Counter[bytes]()
        self.seconds = 0.0  # the longest for which one kind has been repeating
        self.example = ""

    def note(self, lines: Lines) -> None:
        ends = filter(bytes.strip, lines.text[-_END_BYTES:].splitlines())
        for form, line in {_NUMBER_OR_SPACE.sub(b" ", line): line for line in ends}.items():
            if form in self._first_seen or len(self._first_seen) < _MOST_FORMS:
                seconds = lines.seconds - self._first_seen.setdefault(form, lines.seconds)
                self._arrivals[form] += 1
                if self._arrivals[form] >= _REPEATS and seconds > self.seconds:
                    self.seconds, self.example = seconds, line.decode(errors="replace")[:120]
