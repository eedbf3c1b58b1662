"""Commands with placeholders, and the argument lists that they become."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence

from hpctune.errors import BadInput
from hpctune.spec.trial.placeholders import Template
from hpctune.spec.trial.shell import HOLE, RUNS_A_SCRIPT, Script
from hpctune.spec.trial.word_tables import WordTable, WordTables
from hpctune.spec.values import NAME, Value, as_words

BASH = ("bash", "-o", "pipefail", "-c")
_OPERATOR = re.compile(r"\|\|?|&&?|;|<|[12&]?>.*")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_UNQUOTED_PLACEHOLDER = re.compile(rf"(?<!\S)(?=\{{{NAME}\}}(?!\S))")


class Words:
    """A command that is run as it is, with no shell."""

    def __init__(self, words: Sequence[str], quoted: Collection[int] = (), text: str = "") -> None:
        self._words = [Template(word) for word in words]
        self._quoted = quoted
        self._scripts = {at: Script(self._words[at]) for at in _script_positions(words)}
        self.text = text or " ".join(words)
        self.names = frozenset(name for word in self._words for name in word.names)
        self.needed = frozenset(name for word in self._words for name in word.needed)
        self.templates = self._words
        self._tables = WordTables({}, ())

    def look_up_in(self, tables: Mapping[str, WordTable]) -> None:
        self._tables = WordTables(tables, self.names)
        self.names = self._tables.names
        self.needed = self.needed.difference(tables) | self._tables.needed

    @classmethod
    def split(cls, text: str) -> "Words":
        # A list in quotes stays one word, as in a shell, so mark the placeholders outside them.
        marked = _UNQUOTED_PLACEHOLDER.sub(HOLE, text.replace("\\\n", ""))
        try:
            words = shlex.split(marked)
        except ValueError as error:
            raise BadInput(str(error).lower()) from None
        quoted = {at for at, word in enumerate(words) if HOLE not in word}
        return cls([word.replace(HOLE, "") for word in words], quoted, text)

    def arguments(self, values: Mapping[str, Value]) -> list[str]:
        arguments, values = [], self._tables.added_to(values)
        for at, word in enumerate(self._words):
            if at in self._scripts:
                arguments.append(self._scripts[at].fill(values))
            else:
                arguments += [word.fill(values)] if at in self._quoted else word.fill_words(values)
        return arguments

    def show(self, values: Mapping[str, Value]) -> str:
        return shlex.join(self.arguments(values))

    def count(self, name: str) -> int:
        return sum(word.slots.count(name) for word in self._words)

    def plain_words(self) -> list[Template]:
        return self._words

    def example_words(self) -> list[str]:
        """With an entry of `[words]` in the place of each of its placeholders."""
        return [each for word in self._words for each in self._tables.example(word.text)]


class ShellCommand:
    """A command that is run by bash."""

    def __init__(self, text: str) -> None:
        self._template = Template(text)
        self._script = Script(self._template)
        self.text = text
        self.names, self.needed = self._template.names, self._template.needed
        self.templates = [self._template]
        self._tables = WordTables({}, ())

    def look_up_in(self, tables: Mapping[str, WordTable]) -> None:
        self._tables = WordTables(tables, self.names)
        self.names = self._tables.names
        self.needed = self.needed.difference(tables) | self._tables.needed

    def script(self, values: Mapping[str, Value]) -> str:
        return self._script.fill(self._tables.added_to(values))

    def arguments(self, values: Mapping[str, Value]) -> list[str]:
        return [*BASH, self.script(values)]

    def show(self, values: Mapping[str, Value]) -> str:
        return self._template.fill(self._tables.added_to(values), lambda v: shlex.join(as_words(v)))

    def count(self, name: str) -> int:
        return self._template.slots.count(name)

    def plain_words(self) -> list[Template]:
        """The script's words, roughly: enough to see which files it names."""
        return [Template(word.strip("'\"")) for word in re.findall(r"[^\s;&|()<>]+", self.text)]


Command = Words | ShellCommand


def parse_command(written: str | Sequence[str], shell: bool) -> Command:
    if not (written.strip() if isinstance(written, str) else written):
        raise BadInput("the command is empty")
    if not isinstance(written, str):
        if shell:
            _refuse_operators(written, "write the command as one string")
        return Words(written)
    if shell:
        return ShellCommand(written)
    _refuse_operators(_QUOTED.sub("_", written).split(), "set shell = true, or quote it")
    return Words.split(written)


def parse_words(written: str | Sequence[str]) -> Words:
    command = parse_command(written, shell=False)
    assert isinstance(command, Words)
    return command


def shell_syntax(text: str) -> str | None:
    """The first thing outside quotes that only a shell would act on."""
    found = re.search(r"[|&;<>`*]|\$[\w{(]|\n(?=\s*[^\s-])", _QUOTED.sub("_", text.strip()))
    return found[0] if found else None


def _refuse_operators(words: Sequence[str], remedy: str) -> None:
    for word in words:
        if _OPERATOR.fullmatch(word):
            raise BadInput(f"'{word}' would reach the program as an argument; {remedy}")


def _script_positions(words: Sequence[str]) -> Iterator[int]:
    """The positions of `sh -c` scripts, whose placeholders must be quoted for a shell."""
    for at in range(len(words)):
        before = " ".join(re.sub(r"\s", "_", word) for word in words[:at][-20:])
        if not words[at].startswith("-") and RUNS_A_SCRIPT.search(before + " "):
            yield at
