"""What a first look at a program has found, kept for like jobs: its progress line, where no recipe
names one, and the length of a run that is too short for trials."""

from contextlib import suppress
from pathlib import Path

import msgspec

from hpctune.folder_access import make_folder, write_file
from hpctune.self_tuning.command import UserCommand
from hpctune.self_tuning.options import NoTrials
from hpctune.shared_storage import fresh
from hpctune.spec.trial.placeholders import Template


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    regex: str = ""  # empty if there is none
    file: str | None = None
    line: str = ""  # one that the regex matches, or else why there is none
    total: float | None = None
    run_seconds: float | None = None  # for that total
    means: float = 0.0  # the seconds that its job had for trials


def recall(path: Path) -> Finding | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(fresh(path).read_bytes(), type=Finding)
    return None


def remember(path: Path, finding: Finding) -> None:
    make_folder(path.parent)
    write_file(path, msgspec.json.encode(finding))


def search(command: UserCommand, seconds: float, scratch: Path) -> Finding:
    """Runs the program confined, for these seconds at most."""
    from hpctune.self_tuning.trials import trial_environment
    from hpctune.self_tuning.unknown_programs.probe import Found, find_progress

    job = command.job
    before = [Template(w).fill({"confine": "{confine}"}) for w in command.before_program(None)]
    words = [*before, job.program, *job.arguments]
    found = find_progress(words, job.folder, trial_environment(), seconds, scratch, job.stdin)
    if isinstance(found, Found):
        return Finding(**found._asdict())
    if found.has_failed:  # which says nothing of a later job
        raise NoTrials(found.reason)
    return Finding(line=found.reason)
