"""Which regions may be resized: what the checks add up to, and `/verdicts` in the HDF5 file."""

from collections.abc import Iterable
from pathlib import Path

import h5py

from hpctune.knowledge.arrays import open_published, read_json, write_json
from hpctune.knowledge.records import Check, Record, Verdict


def standing_verdicts(records: Iterable[Record]) -> list[Verdict]:
    """One for each region and node type, the latest last.

    One differing run proves a region unsafe, and no number of equal ones disproves that. So a
    refusal stands until a check is told to replace it.
    """
    standing: dict[tuple[str, str, int, str], Verdict] = {}
    for check in (record for record in records if isinstance(record, Check)):
        if check.replaces:
            programs = {verdict.program_id for verdict in check.verdicts}
            standing = {key: v for key, v in standing.items() if v.program_id not in programs}
        for verdict in check.verdicts:
            key = (*verdict.identity, verdict.node_type)
            earlier = standing.pop(key, verdict)
            standing[key] = max(verdict, earlier, key=lambda v: (not v.permitted, v.threads))
    return list(standing.values())


def write_verdicts(file: h5py.File, verdicts: list[Verdict]) -> None:
    if verdicts:
        write_json(file, "verdicts", verdicts)


def read_verdicts(path: Path) -> list[Verdict]:
    with open_published(path) as file:
        return read_json(file, "verdicts", list[Verdict]) if "verdicts" in file else []
