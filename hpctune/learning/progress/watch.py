"""Follows one trial's progress, and says when to end the trial."""

from hpctune.learning.progress.pace import Pace, Reading, Stretch, Verdict

_SECONDS, _LINES = 2.0, 4


class RateWatch:
    """All seconds count from the command's start. The first trial of a study has no `pace`."""

    def __init__(self, total: float | None, pace: Pace | None, may_prune: bool) -> None:
        self._total, self._pace, self._may_prune = total, pace, may_prune
        self._lines: list[tuple[float, float]] = []

    def see(self, seconds: float, work: float) -> None:
        """A progress line, at its arrival. Work must not go backwards."""
        self._lines.append((seconds, work))

    def verdict(self, now: float) -> Verdict:
        if len(self._lines) < _LINES or not (reading := self.result()):
            return "go on"
        seconds = self._lines[-1][0] - self._lines[0][0]
        if not self._pace:
            return "settled" if seconds >= _SECONDS else "go on"
        if reading.stretch.end >= self._pace.end:
            return "settled"
        is_behind = seconds >= _SECONDS / 2 and reading.rate < self._pace.rate / 1.2
        return "behind" if is_behind and self._may_prune else "go on"

    def result(self, has_ended: bool = False) -> Reading | None:
        """None if the lines give no rate. `has_ended` if the program ended by itself."""
        if len(self._lines) < 2:
            return None
        (began, first), (ended, last) = self._lines[0], self._lines[-1]
        if ended <= began or last <= first:
            return None
        rate = (last - first) / (ended - began)
        is_whole = has_ended and self._total and last >= self._total
        time = began + self._total / rate if self._total and not is_whole else None
        interval = (0.9 * time, 1.1 * time) if time else None
        stretch = Stretch(start=0, end=last - first, time_interval=interval)
        return Reading(rate=rate, startup=began, time=time, stretch=stretch, compared_until=last)
