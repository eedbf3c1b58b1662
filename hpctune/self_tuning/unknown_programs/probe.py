"""Runs a program once, confined, until its progress line is known."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from hpctune.execution.confinement.mechanisms import mechanisms_for
from hpctune.execution.confinement.view import View
from hpctune.execution.processes.commands import Ended, Processes
from hpctune.execution.program_error import headline
from hpctune.execution.progress.tails import Lines
from hpctune.execution.progress.timed_lines import run_with_timed_lines
from hpctune.self_tuning.unknown_programs.finder import Finder, Found
from hpctune.self_tuning.unknown_programs.growing_files import GrowingFiles
from hpctune.spec.schema import ConfineTable

__all__ = ["Found", "NotFound", "find_progress"]

# Files with these in their names are written line by line. Results keep their buffers.
_LOGS = ("*log", "*LOG", "*out", "*OUT", "*.txt", "*.csv", "*prog", "*stat", "*hist")
_JUDGING_SECONDS = 0.2


class NotFound(NamedTuple):
    reason: str
    has_failed: bool = False


def find_progress(
    command: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    seconds: float,
    scratch: Path,
    stdin: Path | None = None,
) -> Found | NotFound:
    """`command` has the word {confine} after any launcher. `scratch` is on shared storage."""
    deadline, table = time.monotonic() + seconds, ConfineTable(folder=str(folder))
    with (
        closing(View(table, mechanisms_for(table), scratch, command)) as view,
        closing(Processes()) as processes,
    ):
        words = [
            w for word in command for w in (view.task_words if word == "{confine}" else [word])
        ]
        words = ["/bin/sh", "-c", 'exec "$@" <"$0"', str(stdin), *words] if stdin else words
        probe = _Probe(GrowingFiles(view.folder, folder), max(deadline - time.monotonic(), 0))
        ended = run_with_timed_lines(
            processes, view.around(words), view.folder, env, None, probe.see, [*map(Path, _LOGS)]
        )
        if ended.exit_status and not ended.timed_out:
            said = headline(processes.error())
            return NotFound(f"in a trial, the program {ended}" + f" ({said})" * bool(said), True)
        return probe.result(ended)


class _Probe:
    def __init__(self, files: GrowingFiles, allowance: float) -> None:
        self._files, self._allowance = files, allowance
        self._finder, self._now, self._next_judging = Finder(), 0.0, 0.0
        self._found: Found | None = None

    def see(self, now: float, printed: list[Lines]) -> bool:
        self._now = now
        for lines in printed:
            self._finder.see(None, lines.seconds, lines.text)
        for file, seconds, text in self._files.read(now):
            self._finder.see(file, seconds, text)
        if now >= self._next_judging:
            began = time.monotonic()
            self._found = self._finder.sure(now, self._allowance)
            # Lines that arrive meanwhile seem to come at once.
            self._next_judging = now + max(_JUDGING_SECONDS, 5 * (time.monotonic() - began))
        return bool(self._found) or now >= self._allowance

    def result(self, ended: Ended) -> Found | NotFound:
        if found := self._found or self._finder.best(self._now):
            return found if ended.timed_out else found._replace(run_seconds=ended.seconds)
        what = "no line that repeats" if self._finder.has_lines else "nothing"
        if ended.timed_out:
            return NotFound(f"the program printed {what} in its first {self._now:.2g} s")
        return NotFound(f"the program ended after {self._now:.2g} s, and had printed {what}")
