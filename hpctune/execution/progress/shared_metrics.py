"""Reads the metrics of a trial that is ended early, at the same work in every trial."""

from bisect import bisect_left
from contextlib import suppress
from mmap import mmap
from pathlib import Path

from hpctune.execution.output import Missing, Source, TrialOutput, no_match
from hpctune.execution.processes.commands import size_of
from hpctune.execution.progress.work import WorkCounter
from hpctune.shared_storage import fresh_status
from hpctune.spec.trial.metrics import Metric, Unreadable
from hpctune.spec.trial.recipe import Recipe


class SharedMetrics:
    """Beside the progress lines, a metric is read up to the line of that work. Nothing shows that
    place in another file, so there it is read from as many matches as in the study's first trial.
    """

    def __init__(self, recipe: Recipe, output: TrialOutput, counter: WorkCounter) -> None:
        self._recipe, self._output, self._counter = recipe, output, counter
        self._sources = {s for metric in recipe.metrics.values() for s in output.sources(metric)}
        self._sizes: list[tuple[float, dict[Source, int]]] = []

    def note_sizes(self, work: float) -> None:
        """In the first trial, whenever the work has grown."""
        sizes = dict.fromkeys(self._sources, 0)
        for source in self._sources:
            with suppress(OSError):
                sizes[source] = (
                    fresh_status(source).st_size if isinstance(source, Path) else size_of(source)
                )
        self._sizes.append((work, sizes))

    def read(
        self, work: float, matches: dict[str, int] | None
    ) -> tuple[dict[str, float], dict[str, int]]:
        """The metrics, and how many `matches` each had in another file. Raises Unreadable."""
        metrics, counts = dict[str, float](), dict[str, int]()
        for name, metric in self._recipe.metrics.items():
            try:
                wanted = None if matches is None else matches.get(name, 0)
                metrics[name], count = self._read(metric, work, wanted)
            except Unreadable as error:
                raise type(error)(f"metric {name}: {error}") from None
            counts |= {name: count} if count else {}
        return metrics, counts

    def _read(self, metric: Metric, work: float, wanted: int | None) -> tuple[float, int]:
        place = self._counter.place_of(work)
        for source, content in self._output.contents(metric).items():
            count = 0
            if place and place.tail.source == source:
                text = content[place.tail.start : place.end]
            else:
                size = self._size_before(work, source) if wanted is None else len(content)
                text = _whole_lines(content, size)
                count = sum(1 for _ in metric.matches(text))
                if count < (wanted or 0):
                    continue
                count = wanted or count
            if (number := metric.read(text, count or None)) is not None:
                return number, count
        raise Missing(no_match(metric))

    def _size_before(self, work: float, source: Source) -> int:
        """A little early, so that a trial which has done this work has surely written as much."""
        at = bisect_left(self._sizes, work, key=lambda each: each[0])
        return self._sizes[max(at - 1, 0)][1][source]


def _whole_lines(content: bytes | mmap, size: int) -> bytes:
    return content[: max(content.rfind(b"\n", 0, size), content.rfind(b"\r", 0, size)) + 1]
