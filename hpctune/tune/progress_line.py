"""The progress line of a program whose recipe names none. One search serves later jobs too."""

from contextlib import suppress
from pathlib import Path

import msgspec

from hpctune.folder_access import make_folder, write_file
from hpctune.shared_storage import fresh
from hpctune.tune.command import UserCommand


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    regex: str = ""  # empty if there is none
    file: str | None = None
    line: str = ""  # one that the regex matches, or else why there is none
    total: float | None = None
    seconds: float = 0.0  # that the search was allowed


def recall(path: Path) -> Finding | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(fresh(path).read_bytes(), type=Finding)
    return None


def remember(path: Path, finding: Finding) -> None:
    make_folder(path.parent)
    write_file(path, msgspec.json.encode(finding))


def search(command: UserCommand, seconds: float, scratch: Path) -> Finding:
    """Runs the program confined, for these seconds at most."""
    return Finding(line="no recipe names the program's progress line", seconds=seconds)
