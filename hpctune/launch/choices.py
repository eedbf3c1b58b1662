"""Remembers what a Slurm job chose, so that all of its commands use one configuration."""

import os
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from hpctune.machine import node_type
from hpctune.slurm.allocation import current_job

KEPT_DAYS = 30


class JobChoice:
    """A link in the user's cache folder, which clusters share between nodes.

    Outside a job, or if that folder cannot be written, each command chooses for itself.
    """

    def __init__(self, kb: Path, fields: Mapping[str, str]) -> None:
        self._link = None
        if job := current_job():
            published = kb.stat()
            identity = (kb.resolve(), published.st_mtime_ns, sorted(fields.items()), node_type())
            cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
            name = f"{job.id}-{zlib.crc32(ascii(identity).encode()):08x}"
            if Path(cache).is_absolute():
                self._link = Path(cache, "hpctune", "choices", name)

    def recall(self) -> int | None:
        """The chosen point's row."""
        with suppress(OSError, ValueError):
            return int(self._link.readlink().name) if self._link else None
        return None

    def settle(self, row: int) -> int:
        """Offer a row, and get the job's: another command may have been first."""
        if self._link:
            with suppress(OSError):
                self._link.parent.mkdir(parents=True, exist_ok=True)
                self._link.symlink_to(str(row))
                _forget_old(self._link.parent)
        recalled = self.recall()
        return row if recalled is None else recalled


def _forget_old(folder: Path) -> None:
    """Once a day, since a job array may leave thousands."""
    marker = folder / ".swept"
    if not marker.exists() or time.time() - marker.stat().st_mtime > 86400:
        marker.touch()
        for link in folder.iterdir():
            if time.time() - link.lstat().st_mtime > KEPT_DAYS * 86400:
                link.unlink()
