"""Counts a program's work from its progress lines."""

import re
from bisect import bisect_left, bisect_right
from typing import NamedTuple

from hpctune.execution.progress.tails import Lines, Tail
from hpctune.spec.files.decoration import searchable
from hpctune.spec.trial.metrics import Unreadable, matched_number
from hpctune.spec.trial.progress import Progress

_END_BYTES, _CARRIED_BYTES = 512, 4096
_OUT_OF_ORDER_SECONDS = 0.1  # by which the lines of threads may pass each other
_STALL_SECONDS, _STALL_GAPS = 2.0, 5


class BadProgress(Exception):
    """The lines do not tell how much work is done."""


class _Advance(NamedTuple):
    work: float
    seconds: float
    tail: Tail
    begin: int  # of the text that held it
    end: int


class Place(NamedTuple):
    """The end of a progress line."""

    tail: Tail
    end: int
    work: float


class WorkCounter:
    """The work is the highest number yet, since each rank may print every line."""

    def __init__(self, progress: Progress, total: float | None, has_ranks: bool) -> None:
        self._regex, self._decimal = progress.compile(), progress.decimal
        self._total, self._has_ranks = total, has_ranks
        self._carried: dict[Tail, Lines] = {}  # since its last match: one may span several lines
        self._advances: list[_Advance] = []
        self.highest_line = ""
        self.longest_gap = self.first_work = 0.0
        self._matches = 0
        self._rewrites = 0  # of the file, until the first match

    @property
    def work(self) -> float | None:
        return self._advances[-1].work if self._advances else None

    @property
    def grew_at(self) -> float:
        return self._advances[-1].seconds if self._advances else 0.0

    def count(self, tail: Tail, lines: Lines) -> bool:
        """Whether the work has grown. Raises BadProgress."""
        if not lines.offset and self._advances and tail.rewrites > self._rewrites:
            # It may hold the earlier lines again, and be caught half-written.
            self._matches, self._has_ranks = 0, True
        carried = self._carried.get(tail)
        if carried and carried.offset + len(carried.text) == lines.offset:
            lines = Lines(lines.seconds, carried.offset, carried.text + lines.text)
        text = bytes(searchable(lines.text, self._regex))
        matches = self._last_matches(text)
        start = _line_end(lines.text, matches[-1]) if matches else 0
        if len(lines.text) - start > _CARRIED_BYTES:
            start = lines.text.index(b"\n", len(lines.text) - _CARRIED_BYTES) + 1
        self._carried[tail] = Lines(lines.seconds, lines.offset + start, lines.text[start:])
        if not matches:
            return False
        if self._regex.groups:
            numbers = [self._work_in(match) for match in matches]
            work, last = max(numbers), numbers[-1]
            self._has_ranks |= len(set(numbers)) < len(numbers) or last == self.work
        else:
            self._matches += len(self._regex.findall(text))
            work = last = self._matches
        if has_grown := self.work is None or work > self.work:
            if self._advances:
                gap = lines.seconds - self._advances[-1].seconds
                self.longest_gap = max(self.longest_gap, gap)
            else:
                self._rewrites = tail.rewrites
                first = next(self._regex.finditer(text))
                self.first_work = min(self._work_in(first), work) if self._regex.groups else 1
            end = lines.offset + len(lines.text)
            self._advances.append(_Advance(work, lines.seconds, tail, lines.offset, end))
            self.highest_line = _line(matches[numbers.index(work) if self._regex.groups else -1])
        elif last < (self.work or 0):
            self._check_lower(last, lines.seconds, _line(matches[-1]))
        return has_grown

    def _last_matches(self, text: bytes) -> list[re.Match[bytes]]:
        """Lines that arrive together tell no more than their last few, and may be thousands."""
        size = _END_BYTES
        while True:
            start = text.rfind(b"\n", 0, max(len(text) - size, 0)) + 1
            if (matches := list(self._regex.finditer(text, start))) or not start:
                return matches
            size *= 8

    def _check_lower(self, work: float, seconds: float, line: str) -> None:
        """A rank may lag behind another, but the one in front then keeps advancing."""
        passed = self._advances[bisect_right(self._advances, work, key=lambda each: each.work)]
        latest = self._advances[-1]
        if self._has_ranks or seconds - passed.seconds <= _OUT_OF_ORDER_SECONDS:
            patience = max(_STALL_SECONDS, _STALL_GAPS * self.longest_gap)
            is_done = self._total and latest.work - self.first_work >= self._total * 0.99
            if is_done or seconds - latest.seconds < patience:
                return
        raise BadProgress(
            f"the work went backwards, from {latest.work:g} in {self.highest_line!r} to {work:g} "
            f"in {line!r}. The regex's group must be a number that only grows. Make the regex "
            "match fewer lines, or leave out the group to count each match as one unit"
        )

    def place_of(self, work: float) -> Place | None:
        """Where the last progress line ends that is not beyond this work, if it is still there."""
        at = bisect_left(self._advances, work, key=lambda each: each.work)
        at = min(at, len(self._advances) - 1)
        if self._advances[at].tail.rewrites != self._rewrites:
            return None
        place = None
        for index in range(max(at - 1, 0), at + 1):
            _, _, tail, begin, end = self._advances[index]
            done = self._advances[index - 1].work if index else 0
            text = tail.text(begin, end)
            for number, match in enumerate(self._regex.finditer(searchable(text, self._regex)), 1):
                reached = self._work_in(match) if self._regex.groups else done + number
                if reached <= work:
                    place = Place(tail, begin + _line_end(text, match), reached)
                if reached >= work:
                    return place
        return place

    def _work_in(self, match: re.Match[bytes]) -> float:
        try:
            return matched_number(match, self._decimal, is_count=True)
        except Unreadable as error:
            raise BadProgress(
                f"{error}, in {_line(match)!r}. The regex's group must be the work done so far"
            ) from None


def _line_end(text: bytes, match: re.Match[bytes]) -> int:
    """In `text`, of which the match's own string may be the undecorated copy."""
    plain = match.string
    end = plain.find(b"\n", max(match.end() - 1, match.start())) + 1 or len(plain)
    if len(plain) == len(text):
        return end
    return sum(len(line) for line in text.splitlines(True)[: plain.count(b"\n", 0, end)])


def _line(match: re.Match[bytes]) -> str:
    text = match.string
    line = text[text.rfind(b"\n", 0, match.start()) + 1 : _line_end(text, match)]
    return " ".join(line.decode(errors="replace").split())[:120]
