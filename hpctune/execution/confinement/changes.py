"""Tells whether a real run has changed any file. In doubt, it has."""

import os
import re
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from hpctune.folder_access import write_file
from hpctune.shared_storage import fresh_status, names_in

_NOTES = "written-elsewhere"  # beside the trials' folder: where else than in their own they wrote
_MOST_NOTED = 200
_ANYWHERE = "/"  # noted if that is not known
_SECONDS_BEFORE, _SECONDS_AFTER = 0.3, 10.0
_CLOCK_TICK = 0.011
_MOST_DECK_BYTES = 2**18
_IN_ARGUMENT = re.compile(r"(?<![^=])(?:/|\.\./).*")
_IN_DECK = re.compile(r"""(?<=["'])(?:/|\.\./)\w[^"'\n]*|(?<![^\s=])(?:/|\.\./)\w[^\s,;]*""")

_Stamps: TypeAlias = dict[Path, tuple[int, ...]]


class FileState:
    """Of the job's folder, of what the command and its inputs name, and of what trials wrote."""

    def __init__(
        self, folder: Path, arguments: Iterable[str], trials: Path, ignore: Iterable[Path] = ()
    ) -> None:
        named = list(_named_paths(folder, arguments))
        noted = _read_notes(trials)
        self._trees = [folder.resolve(), *((folder / path).resolve() for path in named)]
        # The folder above shows a new file of another name.
        self._single = [each for path in noted for each in (Path(path), Path(path).parent)]
        self._ignored = {path.resolve() for path in (*ignore, trials, trials.with_name(_NOTES))}
        self._before = None if _ANYWHERE in noted else self._stamps(_SECONDS_BEFORE)
        # A change within one tick of the file's clock (a second, on Lustre) would not show.
        latest = max((stamp[0] for stamp in (self._before or {}).values() if stamp), default=0)
        tick = _CLOCK_TICK if latest % 10**9 else 1.0
        time.sleep(min(max(latest / 1e9 + tick - time.time(), 0), tick))

    def has_changed(self) -> bool:
        return self._before is None or self._stamps(_SECONDS_AFTER) != self._before

    def _stamps(self, seconds: float) -> _Stamps | None:
        """None if they cannot be had in that time."""
        stamps: _Stamps = {}
        streams, deadline = _own_streams(), time.monotonic() + seconds
        try:
            waiting = list(self._trees)
            while waiting:
                if time.monotonic() > deadline:
                    return None
                if (path := waiting.pop()) in self._ignored or path.parent == Path("/dev"):
                    continue
                waiting += _visit(path, stamps, streams)
            stamps |= {path: _stamp(_status(path)) for path in self._single}
        except OSError:
            return None
        return stamps


def note_writes_elsewhere(scratch: Path, trials: Path, is_known: bool) -> None:
    """Keeps what a trial's wrappers have noted, for later jobs too."""
    paths = set() if is_known else {_ANYWHERE}
    for name in (name for name in names_in(scratch) if name.startswith("elsewhere-")):
        paths.update(os.fsdecode((scratch / name).read_bytes()).split("\0")[:-1])
    if not paths <= (noted := _read_notes(trials)):
        paths = {_ANYWHERE} if len(paths | noted) > _MOST_NOTED else paths | noted
        write_file(draft := scratch / _NOTES, os.fsencode("\0".join(sorted(paths))))
        draft.replace(trials.with_name(_NOTES))


def _named_paths(folder: Path, arguments: Iterable[str]) -> Iterator[str]:
    """A recipe may have sent its trials' results to another place than the input says."""
    for word in arguments:
        yield from _IN_ARGUMENT.findall(word)
        yield from _paths_in(folder / word.rpartition("=")[2])
    yield from _paths_in(Path("/proc/self/fd/0"))
    yield from (path for name, path in os.environ.items() if name.endswith("_TMPDIR") and path)


def _paths_in(deck: Path) -> list[str]:
    with suppress(OSError):
        if deck.is_file() and deck.stat().st_size <= _MOST_DECK_BYTES:
            text = os.fsdecode(deck.read_bytes())
            return [] if "\0" in text else [path[:1000] for path in _IN_DECK.findall(text)]
    return []


def _read_notes(trials: Path) -> set[str]:
    try:
        return set(os.fsdecode(trials.with_name(_NOTES).read_bytes()).split("\0"))
    except FileNotFoundError:
        return set()
    except OSError:
        return {_ANYWHERE}


def _visit(path: Path, stamps: _Stamps, streams: set[tuple[int, int]]) -> Iterator[Path]:
    """Stamps it, and yields what it holds or leads to."""
    if path in stamps:
        return
    if not (status := _status(path)):
        stamps[path] = ()
    elif stat.S_ISDIR(status.st_mode):
        stamps[path] = (0, status.st_mode)  # not its time, which ignored entries change
        yield from path.iterdir()
    elif (status.st_dev, status.st_ino) not in streams:
        stamps[path] = _stamp(status)
        if stat.S_ISLNK(status.st_mode):
            yield Path(os.path.realpath(path))


def _status(path: Path) -> os.stat_result | None:
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    with suppress(PermissionError):  # another node may have written it
        return fresh_status(path) if stat.S_ISREG(status.st_mode) else status
    return status


def _stamp(status: os.stat_result | None) -> tuple[int, ...]:
    return (status.st_ctime_ns, status.st_ino, status.st_size) if status else ()


def _own_streams() -> set[tuple[int, int]]:
    """The job's log, to which a failing program writes its last words."""
    streams = set()
    for descriptor in (1, 2):
        with suppress(OSError):
            streams.add(((status := os.fstat(descriptor)).st_dev, status.st_ino))
    return streams
