"""A table as people, spreadsheets and tools save it: CSV, or with | between its cells."""

import csv
import io
import logging
import re
from collections.abc import Callable, Collection
from functools import cached_property
from itertools import islice, pairwise
from typing import TypeVar

from hpctune.errors import BadInput
from hpctune.spec.files.cells import from_cell
from hpctune.spec.files.limits import MAX_COLUMNS
from hpctune.spec.search_space.knobs import Domain
from hpctune.spec.values import Value, is_number

# The columns that hpctune's own exports end with.
OBSERVATION_COLUMNS = ("status", "host", "node_type", "phase", "exit_status", "reason", "revision")
POINT_COLUMNS = ("measured", "confirmed", "runs", "failures", "reliable", "node_type")

_log = logging.getLogger(__name__)
_HEADER_WITHIN = 30  # lines
_PREFIX = r"[ \"]*(?:metric|feature) *:"
_PREFIXED_HEADER = re.compile(rf"([,;\t]){_PREFIX}|^{_PREFIX}[^,;\t]*([,;\t])", re.IGNORECASE)
# A header has no delimiter inside a name, while a row may have decimal commas.
_PLAIN_HEADER = re.compile(r'^[ ",;\t]*[A-Za-z_][\w:/\[\]]*[ "]*([,;\t])[ "]*[A-Za-z_]')
_PIPED_HEADER = re.compile(r"[ |]*[A-Za-z_][^|,;\t]*\|.*")
_RULE = re.compile(r"(?=.*(?:--|==))[\s|+:=-]*")
_NO_VALUE = re.compile(r"|#.*|n/?a|nan|null|[-?]+|[\[(].*[\])]", re.IGNORECASE)  # or a unit
_DECIMAL = re.compile(r"[+-]?[0-9]+([,.])[0-9]+([eE][+-]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}([,. '\u00a0\u202f][0-9]{3})+([.,][0-9]+)?")

_T = TypeVar("_T")
_Line = tuple[int, list[str]]


class Table:
    def __init__(self, text: str) -> None:
        self.delimiter, lines = _split(text)
        (self.header_line, self.header), *below = lines
        self.is_ruled = self.delimiter == "|" and any(map(_RULE.fullmatch, _top(text)))
        if sum(map(bool, self.header)) > MAX_COLUMNS:
            raise BadInput(f"the columns are over the limit of {MAX_COLUMNS:,}")
        self.export_columns = _export_columns(self.header)
        # In hpctune's own export, 2,2 and n/a are always text.
        self._is_literal = bool(self.export_columns) and self.delimiter == ","
        rows = [(number, cells) for number, cells in below if cells != self.header]
        self.lines = [number for number, _ in rows]
        self._rows = [cells for _, cells in rows]

    def is_blank(self, position: int) -> bool:
        """Whether a column has neither a name nor a cell."""
        rows = (self.header, *self._rows)
        return not any("".join(cells[position : position + 1]).strip() for cells in rows)

    def check_widths(self) -> None:
        width = len(self.header)
        for number, cells in zip(self.lines, self._rows, strict=True):
            if len(cells) != width and (len(cells) < width or "".join(cells[width:]).strip()):
                raise BadInput(f"line {number} has {len(cells)} cells for {width} columns")

    def column(self, position: int, name: str, read: Callable[[str], _T]) -> list[_T]:
        """Each distinct cell is read once."""
        cells = [row[position] for row in self._rows]
        meanings = {}
        for cell in dict.fromkeys(cells):
            try:
                meanings[cell] = read(cell)
            except BadInput as error:
                line = self.lines[cells.index(cell)]
                raise BadInput(f"line {line}, column {name}: {error}") from None
        return [meanings[cell] for cell in cells]

    def value(self, cell: str, domain: Domain | None = None) -> Value:
        text, value = cell.strip(), from_cell(cell)
        is_exact = self._is_literal and domain and domain.index(value) is not None
        if domain and not is_exact and (spelled := domain.spelled(text)) is not None:
            return spelled
        if self._is_literal or (self.delimiter != ";" and not isinstance(value, str)):
            return value
        mark = decimal[1] if (decimal := _DECIMAL.fullmatch(text)) else None
        if _MAYBE_THOUSANDS.fullmatch(text) and {mark} != self._decimal_marks:
            raise BadInput(
                f"{text} is ambiguous; write numbers without thousands separators, give a decimal "
                "another number of places, or put ' before text"
            )
        if mark == "," and self.delimiter != ";":
            raise BadInput(f"{text} is ambiguous; use a decimal point, or put ' before text")
        return from_cell(text.replace(",", ".")) if mark == "," else value

    def check_texts(
        self,
        position: int,
        name: str,
        column: list[Value],
        remedy: str,
        allowed: Collection[str] = (),
    ) -> None:
        """Among numbers, N/A is a missing value, and other text may be a mistyped number."""
        if self._is_literal or not any(map(is_number, column)):
            return
        texts: dict[str, int] = {}
        for value, cells, line in zip(column, self._rows, self.lines, strict=True):
            if isinstance(value, str) and not (value in allowed or cells[position].startswith("'")):
                texts.setdefault(value, line)
        for gap in filter(_NO_VALUE.fullmatch, texts):
            raise BadInput(
                f"line {texts[gap]}: column {name} has {gap!r} among its numbers; "
                f"if that is a value, {remedy}"
            )
        if texts:
            text = next(iter(texts))
            problem = f"line {texts[text]}: {name} has the text {text!r} among its numbers"
            _log.warning("%s; if that is meant, %s", problem, remedy)

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """With semicolons as delimiters, a 0,25 elsewhere in the file shows how to read 1,250."""
        texts = {cell.strip() for cells in self._rows for cell in cells if self.delimiter == ";"}
        decimals = filter(None, map(_DECIMAL.fullmatch, texts))
        return {decimal[1] for decimal in decimals if not _MAYBE_THOUSANDS.fullmatch(decimal[0])}


def _export_columns(header: list[str]) -> range:
    """The positions of the columns that an export ends with."""
    names = [cell.strip().removeprefix("trial:") for cell in header]
    for own in (OBSERVATION_COLUMNS, POINT_COLUMNS):
        for at in reversed(range(len(names))):
            if tuple(names[at : at + len(own)]) == own:
                return range(at, at + len(own))
    return range(0)


def _split(text: str) -> tuple[str, list[_Line]]:
    """The delimiter, and the lines that hold cells, from the header on."""
    top = _top(text)
    prefixed = next(filter(None, map(_PREFIXED_HEADER.search, top)), None)
    if not prefixed and (above := _piped_header(top)) is not None:
        return "|", _split_piped(text, above)
    header = prefixed or next(filter(None, map(_PLAIN_HEADER.search, top[:9])), None)
    delimiter = header[header.lastindex or 1] if header else ","
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        lines = [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
    except csv.Error as error:
        raise BadInput(f"line {reader.line_num}: {error}") from None
    if not lines:
        raise BadInput("the file is empty")
    if prefixed:
        above = top.index(prefixed.string)
        return delimiter, [line for line in lines if line[0] > above]
    # Lines of one cell above a header of several are a title.
    widths = [sum(bool(cell.strip()) for cell in cells) for _, cells in lines[:9]]
    title = next((at for at, width in enumerate(widths) if width > 1), 0) if header else 0
    return delimiter, lines[title:]


def _top(text: str) -> list[str]:
    return re.split(r"\r\n?|\n", text, maxsplit=_HEADER_WITHIN)[:_HEADER_WITHIN]


def _piped_header(top: list[str]) -> int | None:
    """How many lines are above it. Below a title, a line of dashes or a prefix must mark it."""
    written = [at for at, line in enumerate(top) if line.strip()]
    for at in (at for at in written if _PIPED_HEADER.fullmatch(top[at])):
        is_marked = _RULE.fullmatch("".join(top[at + 1 : at + 2])) or re.search(
            rf"(^|\|){_PREFIX}", top[at], re.IGNORECASE
        )
        if is_marked or (at == written[0] and not re.search(r"[,;\t]", top[at])):
            return at
    return None


def _split_piped(text: str, above: int) -> list[_Line]:
    """As Slurm, JUBE and Markdown write it. They quote nothing."""
    written = islice(enumerate(re.split(r"\r\n?|\n", text), 1), above, None)
    lines = [
        (number, [cell.strip() for cell in line.split("|")])
        for number, line in written
        if line.strip(" |\t") and not _RULE.fullmatch(line)
    ]
    header, kept = lines[0][1], []
    for (number, cells), (_, following) in pairwise([*lines, (0, [])]):
        if len(cells) > 1 or not cells[0].endswith(":"):
            kept.append((number, cells))
        elif following != header:
            raise BadInput(f"line {number} starts another table; save each in a file of its own")
    return kept
