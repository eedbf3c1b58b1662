"""A program's input file: as the program reads it, and with edits."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from hpctune.errors import BadInput
from hpctune.self_tuning.recipes.options import occurrences
from hpctune.self_tuning.recipes.schema import Edit, InputTable
from hpctune.spec.files.numbers import printed_number
from hpctune.spec.search_space.expressions import Expression

MAX_BYTES = 2**24
_MAX_INCLUDES = 200


def compiled(regex: str) -> re.Pattern[str]:
    return re.compile(regex, re.MULTILINE)


def head(path: Path, size: int = MAX_BYTES) -> str:
    """Empty unless it is a file that can be read: reading a pipe would use it up."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(size).decode(errors="surrogateescape")
    return ""


def number_in(text: str) -> float | None:
    """As printed, as arithmetic, or as [[hours:]minutes:]seconds."""
    if re.fullmatch(r"\d+(:\d+){1,2}", text):
        return float(sum(int(n) * 60**power for power, n in enumerate(text.split(":")[::-1])))
    if (number := printed_number(re.sub(r"(?<=\d)[dD](?=[+-]?\d)", "e", text))) is not None:
        return number
    with suppress(BadInput):
        if not (expression := Expression(text)).names:
            return float(expression.numbers({})[0])
    return None


class InputText:
    def __init__(
        self, table: InputTable, path: Path | None, folder: Path, arguments: Sequence[str]
    ) -> None:
        self._table, self._folder = table, folder
        self.written = head(path) if path else ""
        self._given: dict[str, str] = {}  # variables from the command line, which win
        for place in occurrences(table.definition_options, arguments):
            name, _, value = "=".join(arguments[place.start + 1 : place.stop]).partition("=")
            self._given[name] = value
        self._defined: dict[str, str] = {}
        self._includes = 0

    @cached_property
    def expanded(self) -> str:
        """Without comments, and with its included files and the values of its variables."""
        return self._expand(self.written)

    def edited(self, edits: Sequence[Edit]) -> str:
        """No edit sees another's text. An included file that one concerns stands in its line."""
        text = self._with_includes(self.written, edits, depth=0)
        spans = [
            (found.span()[bool(edit.after)], found.span()[not edit.before], edit.text)
            for edit in edits
            for found in compiled(edit.regex).finditer(text)
        ]
        parts, done = [], 0
        for start, end, new in sorted(spans, key=lambda span: span[:2]):
            parts += [text[done:start], new]
            done = max(done, end)
        return "".join([*parts, text[done:]])

    def place_of(self, edit: Edit) -> str:
        """The first text that the edit finds, if any."""
        found = compiled(edit.regex).search(self._with_includes(self.written, [edit], 0))
        return " ".join(found[0].split()) or "its line" if found else ""

    def _expand(self, text: str) -> str:
        table, lines = self._table, []
        text = text.replace("\r\n", "\n")
        for ignored, filler in ((table.continuation, " "), (table.comment, "")):
            text = compiled(ignored).sub(filler, text) if ignored else text
        for line in text.split("\n"):
            if table.reference:
                line = re.sub(table.reference, self._value, line)
            if table.definition and (defined := re.search(table.definition, line)):
                number = number_in(value := defined[2].strip().strip("\"'"))
                is_formula = number is not None and printed_number(value) is None
                self._defined[defined[1]] = f"{number:.15g}" if is_formula else value
            elif table.include and (named := re.search(table.include, line)):
                self._includes += 1
                if self._includes < _MAX_INCLUDES:
                    line = self._expand(head(self._folder / named[1]))
            lines.append(line)
        return "\n".join(lines)

    def _value(self, reference: re.Match[str]) -> str:
        name = next(filter(None, reference.groups()), "")
        return self._given.get(name, self._defined.get(name, reference[0]))

    def _with_includes(self, text: str, edits: Sequence[Edit], depth: int) -> str:
        def inlined(line: re.Match[str]) -> str:
            # A name with a variable is no file, and stays: its value may change as the run goes.
            inner = self._with_includes(head(self._folder / line[1]), edits, depth + 1)
            is_edited = any(compiled(edit.regex).search(inner) for edit in edits)
            return inner + "\n" if is_edited else line[0]

        if not self._table.include or depth == 4:
            return text
        return compiled(self._table.include).sub(inlined, text)
