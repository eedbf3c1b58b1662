"""What a page is made of. All text is plain: only the template makes markup of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import TypeAlias


@dataclass(frozen=True)
class Text:
    text: str
    style: str = ""  # "lead", "note" or "caution"


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Code:
    text: str
    id: str = ""


@dataclass(frozen=True)
class Card:
    label: str
    value: str
    remark: str


@dataclass(frozen=True)
class Cards:
    cards: Sequence[Card]


@dataclass(frozen=True)
class Rows:
    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    marked: frozenset[int] = frozenset()  # rows that stand out
    total: int = 0  # rows, if only some are shown


@dataclass(frozen=True)
class Chart:
    svg: str
    caption: str


Block: TypeAlias = Text | Heading | Code | Cards | Rows | Chart


@dataclass(frozen=True)
class Section:
    id: str
    title: str
    blocks: Sequence[Block]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def distinctly_shortened(texts: Sequence[str], length: int) -> list[str]:
    """Texts that begin alike are shown from where they differ, and else get their position."""
    labels = [shortened(text, length) for text in texts]
    for at, label in enumerate(labels.copy()):
        alike = [text for text in texts if shortened(text, length) == label]
        if len(alike) > 1 and len(texts[at]) > length:
            shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*alike, strict=False))
            start = max(len(list(shared)) - length // 3, 0)
            labels[at] = shortened("…" * bool(start) + texts[at][start:], length)
    return [
        f"{each} ({at + 1})" if labels.count(each) > 1 else each for at, each in enumerate(labels)
    ]


def sentence(text: str) -> str:
    is_name = "_" in text.partition(" ")[0]
    return f"{text if is_name else text[:1].upper() + text[1:]}."
