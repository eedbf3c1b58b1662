"""How long a trial waits for progress: tells a regex that does not fit from a slow start-up."""

import re
from collections import Counter
from pathlib import Path

from hpctune.execution.progress.tails import Lines, Tail
from hpctune.execution.progress.work import BadProgress, WorkCounter
from hpctune.learning.progress.pace import Pace
from hpctune.spec.trial.progress import Progress

MAX_STARTUP, REPEATING_SECONDS, LEAST_SLOW_START = 600.0, 30.0, 30.0
_REPEATS, _FAR_LONGER = 5, 10
_NUMBER_OR_SPACE = re.compile(rb"[-+.\d\s]+")
_END_BYTES, _MOST_FORMS = 2048, 10_000
_REMEDY = "If the program needs that long, give max_startup under [progress]"


class Patience:
    """Silence proves nothing for a long time. But a program that prints one kind of line again and
    again, with other numbers, is at work."""

    def __init__(
        self, progress: Progress, tail: Tail, counter: WorkCounter, pace: Pace | None
    ) -> None:
        self._progress, self._source = progress, tail.source
        self._counter, self._pace = counter, pace
        self._first_seen: dict[bytes, float] = {}  # by the line without its numbers
        self._arrivals = Counter[bytes]()
        self._repeating, self._example = 0.0, b""  # the kind that has gone on the longest

    @property
    def saw_lines_repeat(self) -> bool:
        return self._repeating > 0

    def note(self, lines: Lines) -> None:
        """Lines with which the work has not grown."""
        if self._pace or self._counter.longest_gap:  # the regex is known to fit
            return
        has_matched = self._counter.work is not None
        ends = [line for line in lines.text[-_END_BYTES:].splitlines() if line.strip()]
        ends = [line for line in ends if not has_matched or any(self._progress.matches(line))]
        for form, line in {_NUMBER_OR_SPACE.sub(b" ", line): line for line in ends}.items():
            if form in self._first_seen or len(self._first_seen) < _MOST_FORMS:
                seconds = lines.seconds - self._first_seen.setdefault(form, lines.seconds)
                self._arrivals[form] += 1
                if self._arrivals[form] >= _REPEATS and seconds > self._repeating:
                    self._repeating, self._example = seconds, line

    def is_behind(self, now: float) -> bool:
        """Whether it starts far more slowly than the study's other trials. Raises BadProgress."""
        limit, pace, counter = self._progress.max_startup, self._pace, self._counter
        if pace and pace.rate and not limit and counter.work is None:
            usual = pace.startup + pace.stretch.end / pace.rate
            return now > max(_FAR_LONGER * usual, LEAST_SLOW_START)
        if not (limit or counter.longest_gap) and self._repeating >= REPEATING_SECONDS:
            example = self._example.decode(errors="replace").strip()[:120]
            raise BadProgress(
                f"{self.no_match()}, while the program printed lines like {example!r} for "
                f"{self._repeating:.3g} s. {_REMEDY}"
            )
        if counter.work is None:
            limit = limit or max(MAX_STARTUP, _FAR_LONGER * pace.startup if pace else 0)
        else:
            limit = max(limit or 0, MAX_STARTUP, _FAR_LONGER * counter.longest_gap)
        if (waited := now - counter.grew_at) > limit:
            raise BadProgress(f"{self.no_match()} for {waited:.3g} s. {_REMEDY}")
        return False

    def no_match(self) -> str:
        if self._counter.work is not None:
            return f"the work stayed at {self._counter.work:g} of {self._counter.highest_line!r}"
        where = self._progress.file or "the output"
        if isinstance(self._source, Path) and not self._source.exists():
            where = f"{self._source}, which does not exist,"
        return f"no line of {where} matched '{self._progress.regex}'"
