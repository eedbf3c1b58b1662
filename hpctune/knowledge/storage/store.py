"""A knowledge base that is open for writing."""

import glob
import io
import logging
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Self, TypedDict

import h5py
import numpy as np

from hpctune.errors import HpctuneError
from hpctune.folder_access import create_replacement
from hpctune.knowledge.history import History
from hpctune.knowledge.records import FORMAT_VERSION, Observation, Record, Steps
from hpctune.knowledge.storage.arrays import FORMAT_NAME, Damaged, Unreadable
from hpctune.knowledge.storage.experts import read_experts, write_experts
from hpctune.knowledge.storage.gathering import Gathering, is_due, read_archive, taken_name
from hpctune.knowledge.storage.journal import (
    JournalWriter,
    journal_sizes,
    read_journal,
    sync_folder,
)
from hpctune.knowledge.storage.paths import journal_folder, lease_folder, trials_folder
from hpctune.knowledge.storage.points_file import read_points_if_any, write_points
from hpctune.knowledge.storage.records_file import read_records, write_records
from hpctune.knowledge.storage.verdicts import read_verdicts, write_verdicts
from hpctune.knowledge.storage.versions import check_format
from hpctune.lease import EXPIRY_SECONDS, Lease
from hpctune.shared_storage import exists, fresh
from hpctune.slurm.client import ended_jobs, has_ended

_log = logging.getLogger(__name__)


class Busy(HpctuneError):
    """Another process holds the lease."""


class Stamp(TypedDict):
    id: str
    time: float


class Store:
    """Holds the campaign's lease from entering to leaving the `with` block.

    Once another process has taken the lease over, all writing raises Busy.
    """

    def __init__(self, kb: Path, waits: bool = True) -> None:
        """With `waits`, wait a few seconds to see whether a holder on another node is alive."""
        self.kb, self._waits = fresh(kb).resolve(), waits
        self.history = History()
        self._journal = journal_folder(self.kb)
        self._writer = JournalWriter(self._journal, may_be_taken=False)
        self._lease = Lease(lease_folder(self.kb), has_ended if waits else ended_jobs.ask_sparingly)
        self.trials = trials_folder(self.kb)
        self.crash_log = self._journal / "started.log"
        self._merged: dict[str, int] = {}
        self.is_published = False
        self.has_gathered = False  # then, until it is published, each opening gathers again

    def __enter__(self) -> Self:
        check_format(self.kb)
        with self._writing():
            if self._waits:
                self._lease.await_renewal()
            if owner := self._lease.acquire():
                raise Busy(
                    f"a campaign is already running on {self.kb}, or a check: {owner}. If that "
                    f"is dead, its claim ends within {EXPIRY_SECONDS} s"
                )
            try:
                self._load()
            except BaseException:
                self.__exit__()
                raise
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()
        self._lease.release()

    def stamp(self) -> Stamp:
        """The id and time for the next record. Clocks differ between nodes; order must not."""
        last = self.history.records[-1].time if self.history.records else 0.0
        return {"id": uuid.uuid4().hex, "time": max(time.time(), last + 1e-6)}

    def append(self, record: Record) -> None:
        self._require_lease()
        with self._writing():
            self._writer.append([record])
        self.history.records.append(record)
        self.is_published = False

    def sync(self) -> None:
        self._require_lease()
        with self._writing():
            self._writer.sync()

    def publish(self) -> None:
        """Replace the HDF5 file in one step. Readers see the old file or the new, never a part."""
        if self.is_published or not self.history.records:
            return
        self.sync()
        own = {self._writer.path.name: self._writer.size} if self._writer.size else {}
        # Made in memory, so that a full disk is an ordinary error rather than one inside HDF5.
        image = io.BytesIO()
        with h5py.File(image, "w", libver=("v110", "v110")) as file:
            file.attrs["format"] = np.bytes_(FORMAT_NAME)
            file.attrs["format_version"] = FORMAT_VERSION
            if self.history.latest_plan and self.history.plan.trials_compete:
                write_points(file, self.history.points())
            write_verdicts(file, self.history.records)
            write_experts(file, self.history.records)
            write_records(file, self.history.records, self._merged | own)
        draft = self.kb.with_name(f".{self.kb.name}.{uuid.uuid4().hex[:12]}.draft")
        with self._writing():
            try:
                with os.fdopen(create_replacement(draft, self.kb), "wb") as output:
                    output.write(image.getbuffer())
                    output.flush()
                    os.fsync(output.fileno())
                self._require_lease()  # whoever takes over after this removes the draft
                draft.replace(self.kb)
                sync_folder(self.kb.parent)
            finally:
                draft.unlink(missing_ok=True)
        self.is_published = True

    def _load(self) -> None:
        for draft in self.kb.parent.glob(f".{glob.escape(self.kb.name)}.*.draft"):
            with suppress(PermissionError):  # another member's, in a sticky folder
                draft.unlink()
        sizes = journal_sizes(self._journal)
        published, merged = self._read_published(has_journal=bool(sizes))
        lost = {name for name, size in merged.items() if sizes.get(name, 0) < size}
        if any(name in sizes or taken_name(name) not in sizes for name in lost):
            _log.info("rebuilding the journal from %s", self.kb.name)
        if lost or is_due(sizes, merged, published):
            records = self._gather(published, merged)
        else:
            unmerged, self._merged = read_journal(self._journal, merged)
            records = published + unmerged
            self.is_published = bool(published) and not unmerged
        self.history = History(records, partial(read_archive, self._journal))
        if not published and any(not isinstance(r, Observation | Steps) for r in records):
            _log.info("resuming from %s; delete that folder too to start afresh", self._journal)

    def _gather(self, published: list[Record], merged: dict[str, int]) -> list[Record]:
        gathering = Gathering(self._journal)
        records, self._merged = gathering.collect(published, merged), gathering.offsets
        self._writer.append(sorted(records, key=attrgetter("time")))
        self._writer.sync()
        self._require_lease()  # so whoever takes over finds the new file whole
        gathering.remove_taken()
        self.has_gathered = True
        return records

    def _read_published(self, has_journal: bool) -> tuple[list[Record], dict[str, int]]:
        if exists(self.kb):
            try:
                read_points_if_any(self.kb)
                read_verdicts(self.kb)
                read_experts(self.kb)
                return read_records(self.kb)
            except Damaged as error:
                if not has_journal:
                    raise
                aside = self.kb.with_name(f"{self.kb.name}.damaged-{uuid.uuid4().hex[:6]}")
                self.kb.rename(aside)
                _log.warning("%s. Moved it to %s; rebuilding from the journal", error, aside.name)
        return [], {}

    def _require_lease(self) -> None:
        if self._lease.is_replaced:
            raise Busy(
                f"another process took over {self.kb} while this one was stopped or cut off, so "
                "this one records nothing more"
            )

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except Unreadable:
            raise
        except OSError as error:
            kept = ". What was stored is safe; run again to resume" if self.history.records else ""
            raise HpctuneError(
                f"cannot write the knowledge base {self.kb}: {error.strerror}{kept}"
            ) from None


def publish(kb: Path) -> None:
    """Unless another job is at it. The journal has the records either way."""
    with quietly(), suppress(Busy), Store(kb, waits=False) as store:
        store.publish()


@contextmanager
def quietly() -> Iterator[None]:
    """The engine's messages are for those who wrote a campaign file."""
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
