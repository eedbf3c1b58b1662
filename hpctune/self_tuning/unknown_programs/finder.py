"""Chooses a progress line among all that a program has printed so far."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from hpctune.self_tuning.unknown_programs.candidates import Candidate, Match, counted_lines, counter
from hpctune.self_tuning.unknown_programs.patterns import counter_patterns, line_pattern
from hpctune.spec.trial.metrics import Pattern

_WHOLE_BYTES, _END_BYTES = 2**17, 2**10  # of a source; and of each later read
_LAST_LINES, _MOST_SHAPES, _MOST_PATTERNS = 40, 2000, 300
_NUMBER = re.compile(rb"[-+ \t]*\d[-+.\deE]*[ \t]*|[^\x00-\x7f]+")
# The seconds for which a line must have recurred, unless the time is up.
_SURE_SECONDS, _DOUBTFUL_SECONDS, _SURE_ADVANCES = 1.0, 3.0, 5


class Found(NamedTuple):
    regex: str
    file: str | None
    total: float | None
    line: str  # as an example
    run_seconds: float | None = None  # if the program ran to its end


class _Source:
    def __init__(self) -> None:
        self.reads: list[tuple[float, bytes]] = []
        self.size = 0
        self.examples: dict[bytes, str] = {}  # the latest line of each shape
        self.arrivals: dict[bytes, int] = defaultdict(int)

    def add(self, seconds: float, text: bytes) -> None:
        if self.size + len(text) > _WHOLE_BYTES and len(text) > _END_BYTES:
            text = text[-_END_BYTES:].partition(b"\n")[2]
        self.reads.append((seconds, text))
        self.size += len(text)
        lines = text.rsplit(b"\n", _LAST_LINES)
        lines = lines[:-1] if len(lines) <= _LAST_LINES else text.splitlines()[:_MOST_SHAPES]
        for shape, line in {_NUMBER.sub(b"0", line): line for line in lines}.items():
            self.examples.pop(shape, None)
            self.examples[shape] = line.decode(errors="replace")
            self.arrivals[shape] += 1
        for shape in list(self.examples)[:-_MOST_SHAPES]:
            del self.examples[shape], self.arrivals[shape]

    def candidates(self) -> Iterator[tuple[str, Candidate]]:
        """Lines whose words vary have many shapes, and so the latest count too."""
        shapes = list(reversed(self.examples))
        recurring = [shape for shape in shapes if self.arrivals[shape] > 2]
        lines = [self.examples[shape] for shape in [*recurring[:_LAST_LINES], *shapes[:5]]]
        counters = dict.fromkeys(regex for line in lines for regex in counter_patterns(line))
        plain = dict.fromkeys(filter(None, map(line_pattern, lines)))
        for judge, regexes in ((counter, counters), (counted_lines, plain)):
            for regex in sorted(regexes, key=len)[:_MOST_PATTERNS]:
                if candidate := judge(list(self._matches(regex))):
                    yield (
                        regex.replace(r"(\d+)", r"\d+") if candidate.may_restart else regex,
                        candidate,
                    )

    def _matches(self, regex: str) -> Iterator[Match]:
        compiled = Pattern(regex=regex).compile()
        for seconds, text in self.reads:
            for found in compiled.finditer(text):
                start, end = text.rfind(b"\n", 0, found.start()) + 1, text.find(b"\n", found.end())
                first, last = found.span(1) if compiled.groups else (end, end)
                parts = (text[start:first], text[first:last], text[last:end])
                yield Match(seconds, *(part.decode(errors="replace") for part in parts))


class Finder:
    def __init__(self) -> None:
        self._sources: dict[str | None, _Source] = defaultdict(_Source)

    def see(self, file: str | None, seconds: float, text: bytes) -> None:
        """Whole lines that arrived together. `file` is None for stdout and stderr."""
        if b"\0" not in text:
            self._sources[file].add(seconds, text)

    def sure(self, now: float, allowance: float) -> Found | None:
        """The best line, if waiting longer is unlikely to show a better one."""
        if not (best := self._best(now)):
            return None
        found, candidate = best
        span = candidate.times[-1] - candidate.times[0]
        is_plain = candidate.counts and (candidate.names_work or candidate.total)
        # A loop that is about to end may be a part of the start-up, or of an outer loop.
        may_end = candidate.seconds_left is not None and candidate.seconds_left < min(
            allowance - now, _DOUBTFUL_SECONDS
        )
        if candidate.may_be_start_up or may_end or len(candidate.times) < _SURE_ADVANCES:
            return None
        return found if span >= (_SURE_SECONDS if is_plain else _DOUBTFUL_SECONDS) else None

    def best(self, now: float) -> Found | None:
        """When there is no more time."""
        best = self._best(now)
        return best[0] if best else None

    @property
    def has_lines(self) -> bool:
        return any(source.size for source in self._sources.values())

    def _best(self, now: float) -> tuple[Found, Candidate] | None:
        current = [
            (Found(regex, file, candidate.total, _tidy(candidate.line)), candidate)
            for file, source in self._sources.items()
            for regex, candidate in source.candidates()
            if candidate.is_current(now)
        ]
        most = max((len(candidate.times) for _, candidate in current), default=0)

        def merit(each: tuple[Found, Candidate]) -> tuple[float, ...]:
            found, candidate = each
            is_frequent = len(candidate.times) >= min(most / 2, 2 * _SURE_ADVANCES)
            return (
                not candidate.may_be_start_up,
                candidate.counts,
                is_frequent,
                candidate.total is not None,
                candidate.names_work,
                found.file is None,
                round(4 * len(candidate.times) / most),
                candidate.is_whole_number,
                candidate.is_regular,
                candidate.total or 0,  # steps are finer than per cent
                found.regex.startswith(r"\b"),
                -len(found.regex),
            )

        return max(current, key=merit, default=None)


def _tidy(line: str) -> str:
    return " ".join(re.sub(r"\x1b\[[\d;?]*[A-Za-z]|[\x00-\x1f]", " ", line).split())[:100]
