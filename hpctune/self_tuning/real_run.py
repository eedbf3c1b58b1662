"""Starts the job's real run, which has the user's own input, output, signals and exit status."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from hpctune.guard.channel import state
from hpctune.launch.exec_command import CannotRun, exec_command
from hpctune.machine import inherited_environment
from hpctune.self_tuning.command import executable_words

if TYPE_CHECKING:
    from hpctune.execution.processes.commands import Ended

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    words: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict)  # that differ from the job's
    input_copy: Path | None = None  # which it reads, and which is removed after it

    @property
    def arguments(self) -> list[str]:
        return executable_words(self.words)

    def become(self) -> NoReturn:
        exec_command(self.arguments, self.variables)


def run_supervised(
    run: Run,
    fall_back: Callable[[], NoReturn],
    may_repeat: "Callable[[Ended], bool]",
    record: "Callable[[Ended, bool], None]",
) -> NoReturn:
    """Ends as the run does, unless that fails and `may_repeat`.

    `record` is also told whether a signal came.
    """
    from hpctune.production.foreground import ForegroundProcess

    process = ForegroundProcess((), None)
    if run.input_copy and state.guard:
        state.guard.remove_later(run.input_copy)
    try:
        ended = process.run(
            run.arguments, Path.cwd(), inherited_environment() | dict(run.variables)
        )
    except CannotRun as error:
        _log.warning("%s; running untuned", error)
        fall_back()
    is_repeated = False
    try:
        if run.input_copy:
            run.input_copy.unlink(missing_ok=True)
        is_repeated = bool(ended.code) and not process.was_signalled and may_repeat(ended)
        record(ended, process.was_signalled)
    except Exception as error:  # the work is done, and its status has to stand
        _log.warning("this run is not recorded: %s", error)
    if is_repeated:
        _log.warning("the run %s before it had changed a file; running untuned", ended)
        fall_back()
    process.exit_like_command()
