"""Placeholders that stand for listed words, chosen by the values of knobs."""

from collections.abc import Collection, Mapping

import msgspec

from hpctune.errors import BadInput
from hpctune.spec.trial.placeholders import Template
from hpctune.spec.values import Value


class WordTable(msgspec.Struct, frozen=True, kw_only=True):
    key: str
    values: dict[str, tuple[str, ...]]


class WordTables:
    """Those of `[words]` that one command uses."""

    def __init__(self, tables: Mapping[str, WordTable], used: Collection[str]) -> None:
        self._tables = {name: table for name, table in tables.items() if name in used}
        templates = [
            Template(text)
            for table in self._tables.values()
            for words in ((table.key,), *table.values.values())
            for text in words
        ]
        behind = frozenset(name for template in templates for name in template.names)
        self.needed = frozenset(name for template in templates for name in template.needed)
        self.names = frozenset(used).difference(self._tables) | behind  # that take a value

    def example(self, word: str) -> tuple[str, ...]:
        """The first entry of the table that this word names, or else the word."""
        table = self._tables.get(word[1:-1]) if word[:1] + word[-1:] == "{}" else None
        return next(iter(table.values.values()), ()) if table else (word,)

    def added_to(self, values: Mapping[str, Value]) -> Mapping[str, Value]:
        found: dict[str, Value] = {}
        for name, table in self._tables.items():
            if (key := Template(table.key).fill(values)) not in table.values:
                raise BadInput(f"words.{name}.values has no entry '{key}'")
            words = map(Template, table.values[key])
            found[name] = tuple(each for word in words for each in word.fill_words(values))
        return {**values, **found}
