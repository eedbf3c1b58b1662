"""One trial's scratch view of a folder, and the words that run a command in it."""

import glob
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hpctune.errors import BadInput, HpctuneError
from hpctune.execution.confinement.changes import note_writes_elsewhere
from hpctune.execution.confinement.linked_folder import (
    MOST_LINKS,
    LinkedFolder,
    below,
    copy_end,
    likeliest_read,
    matcher,
)
from hpctune.folder_access import make_folder
from hpctune.machine import host_name
from hpctune.spec.schema import ConfineTable

WRAPPER = Path(__file__).with_name("native") / "hpctune_confine"
_STALE_SECONDS = 300  # the wrapper touches a scratch folder every five seconds


class Mechanisms(NamedTuple):
    has_namespace: bool = False
    has_filter: bool = False


class View:
    """`folder` is where this process finds the trial's files."""

    def __init__(
        self, table: ConfineTable, mechanisms: Mechanisms, trials: Path, words: Sequence[str] = ()
    ) -> None:
        """`trials` is hpctune's own, on shared storage. `words` are those of the command."""
        self._real, self._mechanisms = Path(table.folder).resolve(), mechanisms
        self._trials, self._id = trials.resolve(), os.urandom(6).hex()
        if not self._real.is_dir() or self._real == self._real.parent:
            raise BadInput(f"trials cannot be confined to {self._real}: give the job's folder")
        self._scratch = self._trials / f"confined-{self._id}-{os.getpid()}@{host_name()}"
        # The wrapper has these names too.
        self._original = Path(f"/tmp/hpctune-trial-{self._id}/mounts/original")
        self._holder: subprocess.Popen[bytes] | None = None
        make_folder(self._trials)
        remove_abandoned(self._trials)
        self._scratch.mkdir(0o700)
        try:
            self._fill(table, words)
        except BaseException:
            self.close()
            raise

    @property
    def task_words(self) -> tuple[str, ...]:
        """What `{confine}` stands for."""
        return self._words("task")

    def around(self, arguments: Sequence[str]) -> list[str]:
        has_tasks = any(str(WRAPPER) in word for word in arguments)
        return [*self._words("launcher" if has_tasks else "command"), *arguments]

    def located(self, file: str) -> Path:
        """Where this process finds what the trial knows by that name."""
        path = Path(file)
        if not path.is_absolute():
            return self.folder / path
        path = path.parent.resolve() / path.name
        return path if path.is_relative_to(self._trials) else below(self._root, path)

    def vacate(self, file: Path) -> Path:
        """A free place for the trial's own version of a file, whose name is relative."""
        if self._linked:
            self._linked.open_way_to(file)
        for parent in reversed(file.parents[:-1]):
            if (self.folder / parent).is_symlink():  # from here, it leads to the user's own
                raise BadInput(f"the trial cannot have its own {file}, since {parent} is a link")
            (self.folder / parent).mkdir(exist_ok=True)
        target = self.folder / file
        if target.is_dir() and not target.is_symlink():
            shutil.rmtree(target)
        target.unlink(missing_ok=True)
        return target

    def provide(self, files: Iterable[Path], copy: Callable[[Path, Path], object]) -> None:
        for file in files:
            if (self._real / file).is_file():
                copy(self._real / file, self.vacate(file))

    def will_read(self, file: str) -> None:
        """Whatever node writes it, this one must see that."""
        path = Path(os.path.normpath(self._real / file))
        if self._linked and path.is_relative_to(self._real):
            self._linked.open_way_to(inside := path.relative_to(self._real))
            if (self.folder / inside).is_symlink():
                self.provide([inside], copy_end)

    def close(self) -> None:
        with suppress(OSError):
            note_writes_elsewhere(self._scratch, self._trials, self._mechanisms.has_filter)
        self._release()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _fill(self, table: ConfineTable, words: Sequence[str]) -> None:
        everything, is_hidden = os.listdir(self._real), matcher(table.hide)  # noqa: PTH208
        names = [name for name in everything if not is_hidden(name)]
        self._linked: LinkedFolder | None = None
        if len(names) > MOST_LINKS and self._mechanisms.has_namespace:
            self._hold()
            if not os.statvfs(self.folder).f_flag & os.ST_RDONLY:  # so it has an overlay
                for name in filter(is_hidden, everything):
                    self.vacate(Path(name))
                return self._apply(table, names)
            self._release()
            self._scratch.mkdir(0o700)
        self._linked = LinkedFolder(self._real, self._scratch / "root", self._original)
        self._linked.link(likeliest_read(names, words))
        if not self._mechanisms.has_namespace:
            self._linked.link_surroundings()
        self._hold()
        return self._apply(table, names)

    def _apply(self, table: ConfineTable, names: list[str]) -> None:
        def matching(patterns: Sequence[str], among: list[str]) -> list[Path]:
            found = list(filter(matcher(patterns), among if patterns else []))
            for pattern in (pattern for pattern in patterns if "/" in pattern):
                found += glob.glob(pattern, root_dir=self._real)  # noqa: PTH207
            return list(map(Path, found))

        self.provide(matching(table.append, names), copy_end)
        self.provide(matching(table.copy, names), shutil.copy2)
        for file in matching(table.hide, []):
            self.vacate(file)

    def _hold(self) -> None:
        """Starts the process that keeps the view, and that clears it away if this one is killed."""
        self._holder = holder = subprocess.Popen(
            self._words("hold"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        assert holder.stdout
        said = os.fsdecode(holder.stdout.readline().strip())
        if not said.startswith("/"):
            raise HpctuneError(said or "the wrapper that confines trials was killed")
        self._root = Path(said) if self._mechanisms.has_namespace else self._scratch / "root"
        self.folder = below(self._root, self._real)

    def _release(self) -> None:
        if self._holder:
            self._holder.communicate()
            self._holder = None

    def _words(self, role: str) -> tuple[str, ...]:
        chosen = (*self._mechanisms, self._linked)
        letters = "".join(letter for letter, on in zip("nfl", chosen, strict=True) if on)
        places = map(str, (self._scratch, self._real, self._trials))
        return (str(WRAPPER), role, letters, self._id, *places)


def remove_abandoned(trials: Path) -> None:
    for scratch in trials.glob("confined-*-*@*"):
        process, _, host = scratch.name.split("-", 2)[2].partition("@")
        with suppress(OSError):
            has_ended = host == host_name() and not Path("/proc", process).exists()
            if has_ended or time.time() - scratch.stat().st_mtime > _STALE_SECONDS:
                shutil.rmtree(scratch)
