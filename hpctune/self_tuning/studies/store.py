"""A knowledge base to which the trials of several jobs are written at once."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from hpctune.knowledge.history import History, load_records
from hpctune.knowledge.records import Observation, Record, Stop
from hpctune.knowledge.storage.arrays import Damaged
from hpctune.knowledge.storage.journal import JournalWriter, journal_sizes, read_journal
from hpctune.knowledge.storage.paths import journal_folder
from hpctune.knowledge.storage.store import Store
from hpctune.lease import Lease
from hpctune.shared_storage import exists
from hpctune.spec.trial.resources import Size


class StudyStore(Store):
    """Its holder has the lease of one study, and takes the knowledge base's only to publish."""

    def __init__(
        self,
        kb: Path,
        lease: Lease,
        records: Iterable[Record],
        scratch: Path,
        means: Callable[[], float],
        size: Size,
    ) -> None:
        """`scratch` is this job's own folder, which does not outlast it. Later jobs compare their
        `means`, the seconds that they have for trials, with this one's."""
        super().__init__(kb, waits=False)
        self.trials, self.crash_log = scratch, scratch / self.crash_log.name
        self._lease, self._writer = lease, JournalWriter(self._journal)
        self.history, self._means, self._size = History(records), means, size

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()

    def append(self, record: Record) -> None:
        if isinstance(record, Observation):
            record = replace(record, trial_dir="", size=self._size)
        elif isinstance(record, Stop) and record.allowance is not None:
            record = replace(record, allowance=self._means())
        super().append(record)

    def publish(self) -> None:
        self.sync()


def stored_records(kb: Path) -> list[Record]:
    journal = journal_folder(kb)
    has_journal = bool(journal_sizes(journal))
    try:
        return load_records(kb, with_steps=False)[0] if has_journal or exists(kb) else []
    except Damaged:
        if not has_journal:
            raise
        return read_journal(journal, {}, False)[0]  # publishing mends the file
