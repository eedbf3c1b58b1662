"""Reads what the thread library writes under HPCTUNE_TRACE."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from hpctune.knowledge.records import RegionIdentity


class Decision(msgspec.Struct, frozen=True, kw_only=True):
    time: float
    region: str
    threads: int
    ceiling: int
    fixed_by: str | None
    path: str
    offset: int
    build_id: str
    program_id: str

    @property
    def identity(self) -> RegionIdentity:
        return self.program_id, self.build_id, self.offset

    @property
    def is_resizable(self) -> bool:
        return self.ceiling > 1 and not self.fixed_by and all(self.identity[:2])


def read_trace(folder: Path) -> list[Decision]:
    return sorted(_decisions(folder), key=lambda decision: decision.time)


def _decisions(folder: Path) -> Iterator[Decision]:
    for path in folder.glob("*.jsonl"):
        # The last piece is empty, or what a killed process was writing.
        for line in path.read_text("utf-8", errors="replace").split("\n")[:-1]:
            yield msgspec.json.decode(line, type=Decision)
