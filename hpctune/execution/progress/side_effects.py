"""Notices when getting a program's lines at once changes the program."""

import statistics

from hpctune.learning.progress.pace import Buffering

# Above this, writing each line by itself would slow the program, and its buffers fill in time.
_MANY_LINES_PER_SECOND, _COUNTED_SECONDS = 2000, 0.2
_ESCAPE = b"\x1b["


class RunAgain(Exception):
    """The trial has been ended after these seconds, and is to run with other buffering."""

    def __init__(self, buffering: Buffering, seconds: float) -> None:
        self.buffering, self.seconds = buffering, seconds


class SideEffects:
    def __init__(self, buffering: Buffering) -> None:
        self._buffering = buffering
        self._since, self._counts = 0.0, list[int]()

    def check(self, now: float, texts: list[bytes], has_started: bool) -> RunAgain | None:
        """`texts` have arrived since the last call."""
        if self._buffering == "terminal" and any(_ESCAPE in text for text in texts):
            return RunAgain("lines", now)  # the regexes were written for output without colours
        if self._buffering != "own" and has_started and self._is_too_fast(now, texts):
            return RunAgain("own", now)
        return None

    def _is_too_fast(self, now: float, texts: list[bytes]) -> bool:
        """Only an unbroken flow of lines counts, and no single dump."""
        self._counts.append(count := sum(text.count(b"\n") for text in texts))
        seconds = now - self._since
        if count and seconds < _COUNTED_SECONDS:
            return False
        counts, self._since, self._counts = self._counts, now, []
        flow = statistics.median_low(counts) * len(counts)
        return bool(count) and len(counts) > 2 and flow > _MANY_LINES_PER_SECOND * seconds
