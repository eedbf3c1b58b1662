"""Reads metrics and the expected text from what a trial wrote."""

import re
import time
import zlib
from collections.abc import Callable, Mapping
from mmap import mmap
from pathlib import Path
from typing import IO, TypeAlias

from hpctune.execution.processes.commands import Processes, mapped, size_of
from hpctune.shared_storage import fresh, fresh_status
from hpctune.spec.files.limits import MAX_METRIC_FILE_BYTES, MAX_OUTPUT_BYTES, over
from hpctune.spec.trial.metrics import Metric, Pattern, Unreadable
from hpctune.spec.trial.recipe import Recipe
from hpctune.spec.values import Value, as_text

_CLOCK_TICK = 0.011  # Linux stamps files with a clock that advances at least 100 times a second
_END_BYTES = 8192  # of each stream's start and end, whose words are compared
_WORD = re.compile(r"(?<![\w/-])[^\W\d_]{3,}(?![\w/-])")  # no part of a path or an id

Source: TypeAlias = Path | IO[bytes]  # a file, or the command's stdout or stderr


class Missing(Unreadable):
    """The text is not there, or not yet."""


class TrialOutput:
    """Made just before the command starts, so that it can tell an old file from a new one."""

    def __init__(
        self,
        recipe: Recipe,
        locate: Callable[[str], Path],
        values: Mapping[str, Value],
        processes: Processes,
    ) -> None:
        self._recipe, self._values, self._processes = recipe, values, processes
        self.streams = (processes.stdout, processes.stderr)
        self._paths = {file: locate(t.fill(values)) for file, t in recipe.output_files.items()}
        self._before = {file: _stamp(path) for file, path in self._paths.items()}
        for stamp in filter(None, self._before.values()):
            # A rewrite within one tick of the file's clock (a second, on Lustre) would not show.
            tick = _CLOCK_TICK if stamp[0] % 10**9 else 1.0
            time.sleep(min(max(stamp[0] / 1e9 + tick - time.time(), 0), tick))

    def check_expected(self) -> None:
        expect = self._recipe.expect
        if expect and not any(any(expect.matches(text)) for text in self.contents(expect).values()):
            raise Missing(f"expect: {no_match(expect)}")

    def read(self) -> dict[str, float]:
        """The metrics. Raises Unreadable if one is missing, or the expected text is."""
        self.check_expected()
        metrics = {}
        for name, metric in self._recipe.metrics.items():
            try:
                numbers = map(metric.read, self.contents(metric).values())
                number = next((number for number in numbers if number is not None), None)
            except Unreadable as error:
                raise Unreadable(f"metric {name}: {error}") from None
            if number is None:
                raise Missing(f"metric {name}: {no_match(metric)}")
            metrics[name] = number
        return metrics

    def words(self) -> str:
        """A digest that is equal for runs which print the same words, whatever their numbers."""
        if self._recipe.expect:
            return ""
        own = set(_WORD.findall(" ".join(map(as_text, self._values.values()))))
        found = []
        for stream in map(mapped, self.streams):
            start, end = stream[:_END_BYTES], stream[-_END_BYTES:]
            if len(stream) > _END_BYTES:  # whole lines only
                start, end = start.rpartition(b"\n")[0], end.partition(b"\n")[2]
            text = b"\n".join([start, end]).decode(errors="replace")
            found.append((sorted(set(_WORD.findall(text)) - own), bool(re.search(r"\d", text))))
        return f"{zlib.crc32(repr(found).encode()):08x}"

    def sources(self, pattern: Pattern) -> list[Source]:
        return [self._paths[pattern.file]] if pattern.file else [*self.streams]

    def contents(self, pattern: Pattern) -> dict[Source, bytes | mmap]:
        if not pattern.file:
            if self._processes.has_too_much_output():  # a production run is never ended for it
                raise Unreadable(f"the output is {over(MAX_OUTPUT_BYTES)}")
            return {stream: mapped(stream) for stream in self.streams}
        path = self._paths[pattern.file]
        if _stamp(path) in (None, self._before[pattern.file]):
            raise Missing(f"the trial did not write {pattern.file}")
        with path.open("rb") as file:
            if size_of(file) > MAX_METRIC_FILE_BYTES:
                raise Unreadable(f"{pattern.file} is {over(MAX_METRIC_FILE_BYTES)}")
            return {path: mapped(file)}


def _stamp(path: Path) -> tuple[int, ...] | None:
    if not fresh(path).is_file():  # a task on another node may write it
        return None
    status = fresh_status(path)
    return status.st_mtime_ns, status.st_size


def no_match(pattern: Pattern) -> str:
    skip = pattern.skip if isinstance(pattern, Metric) else 0
    skipped = f" after skipping {skip}" if skip else ""
    return f"no match for '{pattern.regex}' in {pattern.file or 'the output'}{skipped}"
