"""Reads what the thread library writes under HPCTUNE_TRACE."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from hpctune.errors import BadInput
from hpctune.knowledge.records import RegionIdentity


class Line(msgspec.Struct, frozen=True, kw_only=True):
    time: float
    host: str
    pid: int
    region: str
    threads: int
    waiting: str
    end: bool = False


class Decision(Line, frozen=True, kw_only=True):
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


_Line = TypeVar("_Line", bound=Line)


def read_trace(folder: Path) -> list[Decision]:
    return [line for line in read_lines(folder, Decision) if not line.end]


def read_lines(folder: Path, kind: type[_Line]) -> list[_Line]:
    return sorted(_lines(folder, kind), key=lambda line: line.time)


def _lines(folder: Path, kind: type[_Line]) -> Iterator[_Line]:
    for path in folder.glob("*.jsonl"):
        # The last piece is empty, or what a killed process was writing.
        lines = path.read_text("utf-8", errors="replace").split("\n")[:-1]
        for number, line in enumerate(lines, 1):
            try:
                yield msgspec.json.decode(line, type=kind)
            except msgspec.DecodeError as error:
                raise BadInput(f"{path}, line {number}, is no line of a trace: {error}") from None
