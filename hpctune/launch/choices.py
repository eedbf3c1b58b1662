"""Remembers what a Slurm job chose, so that all of its commands use one configuration."""

import json
import os
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from hpctune.knowledge.points import Points
from hpctune.machine import node_type
from hpctune.slurm.allocation import current_job
from hpctune.spec.values import Configuration, Input

KEPT_DAYS = 30


class JobChoice:
    """A link in the user's cache folder, which clusters share between nodes.

    Outside a job, or if that folder cannot be written, each command chooses for itself.
    """

    def __init__(self, kb: Path, points: Points, fields: Mapping[str, str]) -> None:
        self._points, self._link = points, None
        if job := current_job():
            # Not the file's content: a running campaign publishes again and again.
            known = sorted(
                item for item in fields.items() if item[0] in points.summary.input_fields
            )
            cluster = os.environ.get("SLURM_CLUSTER_NAME")
            identity = (cluster, kb.resolve(), points.summary.revision, known, node_type())
            cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
            name = f"{job.id}-{zlib.crc32(ascii(identity).encode()):08x}"
            if Path(cache).is_absolute():
                self._link = Path(cache, "hpctune", "choices", name)

    def recall(self) -> int | None:
        """The chosen point's row, if it still has one."""
        if not self._link:
            return None
        try:
            text = os.readlink(self._link)  # noqa: PTH115 (a Path would tidy slashes in values)
            knobs, fields = msgspec.json.decode(text, type=tuple[Configuration, Input])
        except (OSError, msgspec.DecodeError):
            return None
        rows = self._points.input.equals(fields) & self._points.node_type.equals(node_type())
        for name, column in self._points.knobs.items():
            rows &= column.equals(knobs[name])
        return int(rows.argmax()) if rows.any() else None

    def settle(self, row: int) -> int:
        """Offer a row, and get the job's: another command may have been first."""
        if self._link:
            choice = (self._points.configuration(row), self._points.input[row])
            with suppress(OSError):
                self._link.parent.mkdir(parents=True, exist_ok=True)
                self._link.symlink_to(json.dumps(choice))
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
