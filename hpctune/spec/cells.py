"""Values as CSV cells that keep their type and that a spreadsheet never computes."""

import json

from hpctune.spec.values import Value, as_text, from_text

_FORMULA_OR_MARK = ("=", "+", "-", "@", "'")


def to_cell(value: Value) -> str:
    """A leading apostrophe marks text that could be taken for anything else."""
    if isinstance(value, tuple):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and (value.startswith(_FORMULA_OR_MARK) or from_cell(value) != value):
        return "'" + value
    return as_text(value)


def from_cell(cell: str) -> Value:
    return cell[1:] if cell.startswith("'") else from_text(cell.strip())
