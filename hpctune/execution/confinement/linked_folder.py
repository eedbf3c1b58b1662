"""Makes a folder that looks like the user's, from links to its files."""

import fnmatch
import os
import re
import shutil
import stat
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable
from itertools import islice
from pathlib import Path

MOST_LINKS = 1000  # a link takes about a millisecond on shared storage
_LINKS_AHEAD = 200  # beyond these, a subfolder stays one link until it is written to
# Scripts and decks are copied, since a program may look for its results beside their real paths.
MOST_COPIES, _COPIED_BYTES = 50, 2**18
_LEVELS_ABOVE = 3
_WHOLE_BYTES, _END_BYTES = 64 * 2**20, 16 * 2**20


class LinkedFolder:
    def __init__(self, folder: Path, root: Path, original: Path) -> None:
        """`root` stands for / above the new folder, and `original` in its links' targets."""
        self._folder, self._root, self._original = folder, root, original
        self._copies_left = MOST_COPIES
        self.path = below(root, folder)
        self.path.mkdir(parents=True)

    def link(self, names: Collection[str]) -> None:
        """These entries of the folder, and then those of its smaller subfolders."""
        waiting, left = deque(self._link(self._folder, names)), _LINKS_AHEAD - len(names)
        while waiting and left > 0:
            subfolder = waiting.popleft()
            if not self._root.is_relative_to(subfolder) and (few := _few_names(subfolder, left)):
                waiting += self._replace(subfolder, few)
                left -= len(few)
            left -= 1

    def link_surroundings(self) -> None:
        """So that `../mesh` can be read."""
        inner, self._copies_left = self._folder, 0
        for parent in self._folder.parents[:_LEVELS_ABOVE]:
            self._link(parent, set(_few_names(parent, _LINKS_AHEAD)) - {inner.name})
            inner = parent

    def open_way_to(self, file: Path) -> None:
        """Makes the folders above `file`, which is relative, the trial's own."""
        for parent in reversed(file.parents[:-1]):
            if (self.path / parent).is_symlink() and (self._folder / parent).is_dir():
                names = os.listdir(self._folder / parent)  # noqa: PTH208
                self._replace(self._folder / parent, likeliest_read(names, ()))

    def _replace(self, subfolder: Path, names: Iterable[str]) -> list[Path]:
        below(self._root, subfolder).unlink()
        below(self._root, subfolder).mkdir()
        return self._link(subfolder, names)

    def _link(self, folder: Path, names: Iterable[str]) -> list[Path]:
        """Returns the subfolders among them."""
        subfolders, own, original = [], below(self._root, folder), below(self._original, folder)
        for name in sorted(names):
            entry, target = folder / name, original / name
            try:
                status = entry.lstat()
                aim = entry.readlink() if stat.S_ISLNK(status.st_mode) else original
            except FileNotFoundError:  # another job has just removed it
                continue
            if not aim.is_absolute() and ".." not in aim.parts:
                target = aim  # a link to a neighbour must lead to the trial's copy of it
            subfolders += [entry] * stat.S_ISDIR(status.st_mode)
            is_small = stat.S_ISREG(status.st_mode) and status.st_size <= _COPIED_BYTES
            if not (is_small and self._copy(entry, own / name)):
                (own / name).symlink_to(target)
        return subfolders

    def _copy(self, source: Path, target: Path) -> bool:
        self._copies_left -= 1
        try:
            return self._copies_left >= 0 and bool(shutil.copy2(source, target))
        except OSError:
            target.unlink(missing_ok=True)
            return False


def below(root: Path, path: Path) -> Path:
    return root.joinpath(*path.parts[1:])


def likeliest_read(names: list[str], words: Iterable[str]) -> list[str]:
    """As many as are linked: those that `words` name, and then those with the fewest like them."""
    if len(names) <= MOST_LINKS:
        return names
    named = {part for word in words for part in re.split(r"[\s/=,<'\"]", word)}
    kinds = [(len(name), name.rpartition(".")[2].strip("0123456789abcdef")) for name in names]
    counts = Counter(kinds)
    ranked = [(name in named, -counts[kind], name) for name, kind in zip(names, kinds, strict=True)]
    return [name for *_, name in sorted(ranked)[-MOST_LINKS:]]


def matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    """Of a name, by those patterns that name no subfolder."""
    plain = [fnmatch.translate(pattern) for pattern in patterns if "/" not in pattern]
    return re.compile("|".join(plain) or "(?!)").match


def copy_end(source: Path, target: Path) -> None:
    """Of the same size, but a large file has zeros before its end."""
    size = source.stat().st_size
    with source.open("rb") as reading, target.open("xb") as writing:
        if size > _WHOLE_BYTES:
            writing.seek(reading.seek(size - _END_BYTES))
        shutil.copyfileobj(reading, writing)
    shutil.copystat(source, target)


def _few_names(folder: Path, most: int) -> list[str]:
    """None, if there are more."""
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in islice(entries, most + 1)]
    except OSError:
        return []
    return names if len(names) <= most else []
