"""Finds the columns that say which runs failed. Taken for a knob, one would let a failure win."""

import logging
import re
from collections.abc import Callable
from typing import NamedTuple, get_args

from hpctune.errors import BadInput, unknown
from hpctune.interop.measurements.outcomes import Outcome, outcome_of
from hpctune.knowledge.records import Status
from hpctune.spec.files.table import Table

_log = logging.getLogger(__name__)
_STATUS = re.compile(r"((job|run|trial|exit)_?)?(status|state|outcome)")
_EXIT_CODE = re.compile(r"(derived_?)?(exit|return|ret|error)_?(code|status|value)|exit|rc|retval")
_SUCCESS = re.compile(r"(is_)?(ok|success|successful|succeeded|passed|completed|verified)")
_SOUNDNESS = re.compile(r"(is_)?(valid|correct|converged)")  # before the metrics, these are knobs
_FAILURE = re.compile(r"(is_|has_)?(failed|failure|crashed|timed_?out|killed|oom)")
_CODE = re.compile(r"[+-]?\d+(\.0|:\d+)?")
_TRUTHS = {
    **dict.fromkeys(("true", "yes", "y", "t", "1", "1.0"), True),
    **dict.fromkeys(("false", "no", "n", "f", "0", "0.0"), False),
}


class StatusColumn(NamedTuple):
    position: int
    name: str
    read: Callable[[str], Outcome | None]  # None where a cell does not say


def names_status(name: str) -> bool:
    return any(kind.fullmatch(_key(name)) for kind in (_STATUS, _EXIT_CODE, _SUCCESS, _FAILURE))


def _key(name: str) -> str:
    return re.sub(r"\W+", "_", name.lower())


def status_column(table: Table, at: int, name: str, is_trailing: bool) -> StatusColumn | None:
    """`is_trailing` says that the column stands where it cannot be a knob."""
    key = _key(name)
    if table.export_columns:
        is_own = at in table.export_columns and key == "status"
        return StatusColumn(at, name, read_word) if is_own else None
    column = table.column(at, name, str.strip)
    cells = set(column) - {""}
    if _EXIT_CODE.fullmatch(key) and all(map(_CODE.fullmatch, cells)):
        return StatusColumn(at, name, _read_exit_code)
    if cells and all(cell.lower() in _TRUTHS for cell in cells):
        if _SUCCESS.fullmatch(key) or (is_trailing and _SOUNDNESS.fullmatch(key)):
            return StatusColumn(at, name, lambda cell: _read_truth(cell, True))
        if _FAILURE.fullmatch(key):
            return StatusColumn(at, name, lambda cell: _read_truth(cell, False))
    if _STATUS.fullmatch(key):
        if is_trailing or any(map(outcome_of, cells)):
            return StatusColumn(at, name, read_word)
        if len(cells) > 1:
            _log.warning(
                "the column %r is read as a knob; if it tells which runs failed, name it "
                "exit_code or success",
                name,
            )
        return None
    if key in ("reason", "host"):
        return None
    # A single letter is more likely a knob's value than one of Slurm's codes.
    outcomes = {
        outcome_of(cell) if len(cell) > 2 or cell.lower() == "ok" else None for cell in cells
    }
    is_all_statuses = None not in outcomes and ("ok" in outcomes or "" in column)
    if outcomes & {"failed", "invalid", "timeout"} and (is_trailing or is_all_statuses):
        _log.info("the column %r tells which runs failed", name)
        return StatusColumn(at, name, lambda cell: outcome_of(cell) if len(cell) > 2 else None)
    return None


def read_word(cell: str) -> Outcome | None:
    if not cell.strip() or (outcome := outcome_of(cell)):
        return outcome if cell.strip() else None
    if _CODE.fullmatch(cell.strip()) or cell.strip().lower() in _TRUTHS:
        raise BadInput(
            f"the status {cell.strip()} is ambiguous; name the column exit_code if 0 is a "
            "success, or success if 1 or true is"
        )
    raise unknown("status", cell.strip(), get_args(Status))


def _read_exit_code(cell: str) -> Outcome | None:
    """Slurm writes the status and the signal, as in 0:9."""
    return ("failed" if re.search("[1-9]", cell) else "ok") if cell.strip() else None


def _read_truth(cell: str, success: bool) -> Outcome | None:
    truth = _TRUTHS.get(cell.strip().lower())
    return None if truth is None else "ok" if truth == success else "failed"
