"""Text with `{name}` placeholders."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Collection, Mapping, Sequence

from hpctune.errors import BadInput, unknown
from hpctune.spec.values import NAME, Value, as_text, as_words

_BRACED_NAME = re.compile(rf"(?<!\{{)(\{{+)({NAME})(\}}+)")
_WIDE_NAME = re.compile(r"\{\x00(\w\x00)+\}")


class Template:
    """`literals[0]`, the value of `slots[0]`, `literals[1]` and so on."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.literals = [""]
        self.slots: list[str] = []
        end = 0
        for match in _BRACED_NAME.finditer(text):
            opening, name, closing = len(match[1]), match[2], len(match[3])
            if opening == 1 and text.endswith("$", 0, match.start()):
                continue
            # Braces pair up from the name outwards; a doubled pair is one literal pair.
            pairs = min(opening, closing)
            dropped = pairs - pairs // 2
            self.literals[-1] += text[end : match.start()] + "{" * (opening - dropped)
            if pairs % 2:
                self.slots.append(name)
                self.literals.append("")
            else:
                self.literals[-1] += name
            self.literals[-1] += "}" * (closing - dropped)
            end = match.end()
        self.literals[-1] += text[end:]
        self.names = frozenset(self.slots)

    @classmethod
    def from_bytes(cls, content: bytes) -> "Template":
        """An input deck, in whatever encoding and with whatever line ends it has."""
        text = content.decode(errors="surrogateescape")
        if _WIDE_NAME.search(text) and content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            raise BadInput("placeholders cannot be filled in UTF-16; save the template as UTF-8")
        return cls(text)

    def fill(self, values: Mapping[str, Value]) -> str:
        return self.join([as_text(values[name]) for name in self.slots])

    def fill_bytes(self, values: Mapping[str, Value]) -> bytes:
        return self.fill(values).encode(errors="surrogateescape")

    def fill_words(self, values: Mapping[str, Value]) -> list[str]:
        """One word, or a word for each item of a list value that is the whole template."""
        if self.literals == ["", ""]:
            return as_words(values[self.slots[0]])
        return [self.fill(values)]

    def join(self, fillings: Sequence[str]) -> str:
        pairs = zip(self.literals, [*fillings, ""], strict=True)
        return "".join(literal + filling for literal, filling in pairs)


def escaped(text: str) -> str:
    """The template that gives this text."""

    def doubled(match: re.Match[str]) -> str:
        pairs = min(len(match[1]), len(match[3]))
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
