"""`hpctune run --record`: times the tuned command, and learns nothing from that."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from msgspec.structs import replace

from hpctune.knowledge.storage.journal import journal_sizes
from hpctune.knowledge.storage.paths import journal_folder
from hpctune.knowledge.storage.store import publish
from hpctune.launch import recording
from hpctune.launch.exec_command import exec_command
from hpctune.launch.request import Request
from hpctune.launch.tuning import Tuning
from hpctune.machine import inherited_environment
from hpctune.production.foreground import ForegroundProcess

_MOST_FILES = 64  # in the journal. Publishing makes one of them
_log = logging.getLogger(__name__)


def run_recorded(
    request: Request,
    words: Sequence[str],
    arguments: list[str],
    variables: Mapping[str, str],
    tuning: Tuning,
) -> NoReturn:
    """Ends this process as the command ended."""
    if not request.kbs:
        _log.warning("this run is not recorded: no knowledge base given (--kb or HPCTUNE_KB)")
        exec_command(arguments, variables)
    kb, run = recording.run_of(request, tuning, words)
    process = ForegroundProcess((), None)
    ended = process.run(arguments, Path.cwd(), inherited_environment() | dict(variables))
    try:
        has_succeeded = not (ended.code or process.was_signalled)
        recording.append(kb, replace(run, seconds=ended.seconds, has_succeeded=has_succeeded))
        if has_succeeded and len(journal_sizes(journal_folder(kb.resolve()))) > _MOST_FILES:
            publish(kb)
    except Exception as error:  # the work is done, and its status has to stand
        _log.warning("this run may not be recorded: %s", error)
    process.exit_like_command()
