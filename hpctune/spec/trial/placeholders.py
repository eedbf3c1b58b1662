"""Text with placeholders: `{name}`, or with a format, `{name:4d}`."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Protocol

from hpctune.errors import BadInput, unknown
from hpctune.spec.values import NAME, Value, as_text, as_words, from_text, is_number

# The part of Python's formats that C's printf shares, since the guard fills placeholders too.
_FORMAT = r"(?=[^}])(?:[<>](?!\+?0))?\+?[0-9]{0,3}(?:(?:\.[0-9]{1,2})?[feEgG]|[ds])?"
_BRACED_NAME = re.compile(
    rf"(?<!\{{)(?P<opening>\{{+)(?P<name>{NAME})(?::(?P<form>{_FORMAT}))?(?P<closing>\}}+)"
)
_WIDE_NAME = re.compile(r"\{\x00(\w\x00)+\}")


class Placeholders(Protocol):
    names: frozenset[str]
    needed: frozenset[str]


class Template:
    """`literals[0]`, the value of `slots[0]`, `literals[1]` and so on.

    Programs write `{t:.3f}` for their own purposes too. So a slot with a format stays as it is
    written if its name has no value, and that name is not among those `needed`.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.literals = [""]
        self.slots: list[str] = []
        self.formats: list[str] = []  # of each slot, or empty
        end = 0
        for match in _BRACED_NAME.finditer(text):
            opening, name, closing = len(match["opening"]), match["name"], len(match["closing"])
            if opening == 1 and text.endswith("$", 0, match.start()):
                continue
            # Braces pair up from the name outwards; a doubled pair is one literal pair.
            pairs = min(opening, closing)
            dropped = pairs - pairs // 2
            self.literals[-1] += text[end : match.start()] + "{" * (opening - dropped)
            if pairs % 2:
                self.slots.append(name)
                self.formats.append(match["form"] or "")
                self.literals.append("")
            else:
                self.literals[-1] += match[0].strip("{}")
            self.literals[-1] += "}" * (closing - dropped)
            end = match.end()
        self.literals[-1] += text[end:]
        self.names = frozenset(self.slots)
        self.needed = frozenset(name for name, form in self._pairs if not form)

    @property
    def formatted_slots(self) -> list[tuple[str, str]]:
        return [(name, form) for name, form in self._pairs if form]

    @property
    def _pairs(self) -> Iterator[tuple[str, str]]:
        return zip(self.slots, self.formats, strict=True)

    @classmethod
    def from_bytes(cls, content: bytes) -> "Template":
        """An input deck, in whatever encoding and with whatever line ends it has."""
        text = content.decode(errors="surrogateescape")
        if _WIDE_NAME.search(text) and content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            raise BadInput("placeholders cannot be filled in UTF-16; save the template as UTF-8")
        return cls(text)

    def fillings(self, values: Mapping[str, Value]) -> list[Value | None]:
        """For each slot its value, which a format makes text. None if it stays as written."""

        def filling(name: str, form: str) -> Value | None:
            if not form:
                return values[name]
            return formatted(name, values[name], form) if name in values else None

        return [filling(*pair) for pair in self._pairs]

    def fill(self, values: Mapping[str, Value], text: Callable[[Value], str] = as_text) -> str:
        return self.join([None if each is None else text(each) for each in self.fillings(values)])

    def fill_bytes(self, values: Mapping[str, Value]) -> bytes:
        """As an input deck."""
        for name, form in self.formatted_slots:
            if name in values:
                check_width(name, values[name], form)
        return self.fill(values, deck_text).encode(errors="surrogateescape")

    def fill_words(self, values: Mapping[str, Value]) -> list[str]:
        """One word, or a word for each item of a list value that is the whole template."""
        if self.literals == ["", ""] and self.needed:
            return as_words(values[self.slots[0]])
        return [self.fill(values)]

    def join(self, fillings: Sequence[str | None]) -> str:
        texts = [
            f"{{{name}:{form}}}" if filling is None else filling
            for (name, form), filling in zip(self._pairs, fillings, strict=True)
        ]
        return "".join(map(str.__add__, self.literals, [*texts, ""]))


def deck_text(value: Value) -> str:
    """A number keeps its point, as in 1.0e-05. Without one, YAML takes it for text, and Fortran's
    fixed formats move the point."""
    if isinstance(value, tuple):
        return " ".join(map(deck_text, value))
    text = as_text(value)
    return text.replace("e", ".0e") if isinstance(value, float) and "." not in text else text


def formatted(name: str, value: Value, form: str) -> str:
    """Text that spells a number counts as one, since that is how options give it."""
    number = from_text(value) if isinstance(value, str) else value
    if form[-1] not in "dfeEgG" and re.match(r"[<>]?[+0]", form):
        form = form.removesuffix("s") + "d"  # as in {step:04}
    if form[-1] not in "dfeEgG":
        width = int(re.sub(r"\D", "", form) or 0)
        is_right = form[0] == ">" or (form[0] != "<" and is_number(number))
        return deck_text(value).rjust(width) if is_right else deck_text(value).ljust(width)
    if isinstance(number, int | float) and (form[-1] != "d" or number % 1 == 0):
        return format(int(number) if form[-1] == "d" else float(number), form)
    kind = "whole number" if form[-1] == "d" else "number"
    raise BadInput(f"{{{name}:{form}}} needs a {kind}, and {name} is {as_text(value)!r}")


def check_width(name: str, value: Value, form: str) -> None:
    """In a deck, a value that is too wide would shift the columns after it."""
    width, text = int(re.sub(r"\D", "", form.partition(".")[0]) or 0), formatted(name, value, form)
    if width and len(text) > width:
        raise BadInput(f"{{{name}:{form}}} has {width} column(s), and {text!r} needs {len(text)}")


def escaped(text: str) -> str:
    """The template that gives this text."""

    def doubled(match: re.Match[str]) -> str:
        pairs = min(len(match["opening"]), len(match["closing"]))
        return "{" * pairs + match[0] + "}" * pairs

    return _BRACED_NAME.sub(doubled, text)


def check_placeholders(names: Collection[str], known: Collection[str]) -> None:
    for name in sorted(set(names) - set(known)):
        if name == "launch":
            raise BadInput("{launch} can stand only in command and prepare")
        if name == "confine":
            raise BadInput("{confine} needs [trial.confine], and stands in command or prepare")
        error = unknown("placeholder", name, known)
        raise BadInput(f"{error} (for literal braces write {{{{{name}}}}})")
