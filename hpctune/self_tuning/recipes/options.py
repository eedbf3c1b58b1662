"""Finds options among a program's arguments, by patterns such as "-ntomp *"."""

import re
from collections.abc import Iterator, Sequence

_OPTION = re.compile(r"-[^\d.]")


def occurrences(patterns: Sequence[str], arguments: Sequence[str]) -> Iterator[range]:
    """Where each stands. `*` is any word but an option, and `--name` counts as `-name`."""
    at = 0
    while at < len(arguments):
        size = next((len(p) for p in map(str.split, patterns) if _fits(p, arguments[at:])), 0)
        if size:
            yield range(at, at + size)
        at += size or 1


def split_off(patterns: Sequence[str], arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The arguments that match, and the others."""
    taken = {at for place in occurrences(patterns, arguments) for at in place}
    matching = [word for at, word in enumerate(arguments) if at in taken]
    return matching, [word for at, word in enumerate(arguments) if at not in taken]


def _fits(pattern: list[str], words: Sequence[str]) -> bool:
    return len(pattern) <= len(words) and all(
        not _OPTION.match(word) if wanted == "*" else word in (wanted, "-" + wanted)
        for wanted, word in zip(pattern, words, strict=False)
    )
