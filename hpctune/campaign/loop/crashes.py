"""Finds the configuration that takes its whole job down, as by crashing a node.

Such a trial leaves no record. So each start is noted in a file, from which an orderly stop
removes it again. A trial that is noted there, and has no observation, was running at a crash. It is
a suspect: it runs again beside fewer trials each time, and is to blame if it was running alone at
its second crash, or a later one. One crash is enough if it had come close to the memory limit.
"""

import os
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from hpctune.execution.out_of_memory import OUT_OF_MEMORY, out_of_memory, take_notes
from hpctune.execution.trial import Outcome, Worker
from hpctune.exploration.orders import Order
from hpctune.folder_access import create_file, write_file
from hpctune.knowledge.records import Phase
from hpctune.knowledge.storage.store import Store
from hpctune.spec.values import Configuration, Input, Key, key_of

CRASHED = "its whole job crashed twice while it ran"
_NARROWING = 4  # a suspect runs beside this many times fewer trials than at its last crash


class Start(msgspec.Struct, frozen=True):
    run: str
    revision: str
    id: str
    knobs: Configuration
    input: Input
    phase: Phase
    series: int
    host: str
    node_type: str


@dataclass(frozen=True)
class _Suspect:
    latest: Start
    crashes: int
    trials_at_once: int  # at its latest crash, itself included


class CrashLog:
    def __init__(self, store: Store) -> None:
        self._path = store.crash_log
        self._run, self._revision = uuid.uuid4().hex, store.history.plan.summary.revision
        self._descriptor: int | None = None
        starts = [start for start in self._read() if start.revision == self._revision]
        self._store, self.last_run = store, starts[-1].run if starts else ""
        self._has_crashed = self._path.exists()
        self._memory_limits = take_notes(store.trials) if self._has_crashed else {}
        self._suspects = _suspects(starts, {record.id for record in store.history.records})
        # Since the last orderly stop. Trying these again would start the crashes all over.
        earlier = {
            o.id
            for o in store.history.all_observations()
            if o.reason.startswith((CRASHED, OUT_OF_MEMORY))
        }
        self.blamed = {s.id for s in starts if s.id in earlier} | {s.id for s in self.culprits()}

    def culprits(self) -> list[Start]:
        alone = (suspect for suspect in self._suspects.values() if suspect.trials_at_once == 1)
        return [s.latest for s in alone if s.crashes > 1 or s.latest.id in self._memory_limits]

    def outcome_of(self, culprit: Start) -> Outcome:
        outcome = Outcome(status="failed", reason=CRASHED)
        limit = self._memory_limits.get(culprit.id)
        return out_of_memory(outcome, limit) if limit else outcome

    def suspects(self, node_type: str, fields: Input) -> list[Configuration]:
        starts = (suspect.latest for suspect in self._suspects.values())
        return [s.knobs for s in starts if (s.node_type, s.input) == (node_type, fields)]

    def may_start(self, order: Order, running: Iterable[Order]) -> bool:
        together = [order, *running] if self._suspects else []
        suspects = filter(None, (self._suspects.get(_key(each)) for each in together))
        return all(len(together) <= max(s.trials_at_once // _NARROWING, 1) for s in suspects)

    def note_start(self, order: Order, worker: Worker) -> None:
        if order.phase not in ("explore", "confirm"):
            return
        about = (order.id, order.knobs, order.input, order.phase, order.series)
        # With a line end before it too, in case the last writer was cut off.
        line = b"\n%s\n" % msgspec.json.encode(
            Start(self._run, self._revision, *about, worker.host, worker.node_type)
        )
        with suppress(OSError):  # the journal tells of a full disk
            if self._descriptor is None:
                self._descriptor = create_file(self._path, os.O_WRONLY | os.O_APPEND)
            os.write(self._descriptor, line)
            if self._has_crashed:  # the next crash may come before the regular `sync`
                self.sync()

    def note_end(self, order: Order) -> None:
        if self._suspects:
            self._suspects.pop(_key(order), None)

    def sync(self) -> None:
        if self._descriptor is not None:
            with suppress(OSError):
                os.fsync(self._descriptor)

    def close(self, has_crashed: bool, run: str = "") -> None:
        """After an orderly stop of this run, or of `run`, only earlier suspects are kept."""
        if self._descriptor is not None:
            os.close(self._descriptor)
        if has_crashed:
            return
        recorded, run = {record.id for record in self._store.history.records}, run or self._run
        earlier = self._read() if self._has_crashed else ()
        kept = [start for start in earlier if start.run != run or start.id in recorded]
        with suppress(OSError):
            if _suspects([start for start in kept if start.revision == self._revision], recorded):
                write_file(self._path, msgspec.json.Encoder().encode_lines(kept))
            else:
                self._path.unlink()

    def _read(self) -> Iterator[Start]:
        with suppress(OSError):
            for line in self._path.read_bytes().splitlines():
                with suppress(msgspec.DecodeError, UnicodeDecodeError):
                    yield msgspec.json.decode(line, type=Start)


def _suspects(starts: list[Start], recorded: set[str]) -> dict[tuple[Key, Key], _Suspect]:
    at_once = Counter(start.run for start in starts if start.id not in recorded)
    suspects: dict[tuple[Key, Key], _Suspect] = {}
    for start in starts:
        earlier = suspects.pop(_key(start), None)
        if start.id not in recorded:
            crashes = earlier.crashes + (earlier.latest.run != start.run) if earlier else 1
            suspects[_key(start)] = _Suspect(start, crashes, at_once[start.run])
    return suspects


def _key(order: Order | Start) -> tuple[Key, Key]:
    return key_of(order.knobs), key_of(order.input)
