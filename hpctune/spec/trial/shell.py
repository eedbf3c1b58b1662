"""Fills placeholders in a shell script so that the shell never parses a value.

Each value is assigned to a variable ahead of the script, and its placeholder becomes a
reference to that variable, quoted to suit the place where it stands.
"""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hpctune.errors import BadInput
from hpctune.spec.trial.placeholders import Template, deck_text
from hpctune.spec.values import Value, as_text, as_words

HOLE = "\0"  # stands for a placeholder while scanning; no command can contain it
_OPTION = r"(?:[-+][-\w]+(?:(?<=[oO])\s+\w+)?\s+)"
# Matches text that ends just before the script of a command such as `bash -o xtrace -c`.
RUNS_A_SCRIPT = re.compile(
    rf"(?<![\w.-])(?:ba|da|k|z)?sh\s+{_OPTION}*-[a-zA-Z]*c[a-zA-Z]*(?:(?<=[oO])\s+\w+)?\s+{_OPTION}*\Z"
)
_CASE = re.compile(r"case\s+\S+\s+in\b")
_SEPARATORS = " \t\n;&|()<>`"
_HERE_DOCUMENT = re.compile(r"""<<(-?)[ \t]*(\\?)(['"]?)([\w.-]+)\3""")
_REFERENCES = {
    "code": '"${%s}"',
    "double": "${%s}",
    "document": "${%s}",
    "arithmetic": "${%s}",
    "single": "'\"${%s}\"'",
    "escapes": "'\"${%s}\"$'",
    "comment": "${%s}",
}
# What opens a nested place: the opener, the kind of place, and its closer.
_EXPANSIONS = (("$((", "arithmetic", "))"), ("$(", "code", ")"), ("`", "code", "`"))
_OPENERS = {
    "double": _EXPANSIONS,
    "document": _EXPANSIONS,
    "arithmetic": (*_EXPANSIONS, ("(", "arithmetic", ")")),
    "code": (
        *_EXPANSIONS,
        ("((", "arithmetic", "))"),
        ("(", "code", ")"),
        ("$'", "escapes", "'"),
        ("'", "single", "'"),
        ('"', "double", '"'),
    ),
}


@dataclass(frozen=True)
class _Place:
    kind: str
    closer: str = ""
    is_word: bool = False
    after_backslash: bool = False
    is_inner_script: bool = False

    def closes_at(self, script: str, at: int) -> bool:
        if not self.closer or not script.startswith(self.closer, at):
            return False
        if self.kind not in ("document", "verbatim"):
            return True
        line = script[script.rfind("\n", 0, at) + 1 :].partition("\n")[0]
        return line.lstrip("\t") == self.closer


class Script:
    def __init__(self, template: Template) -> None:
        self._template = template
        self._places = list(_places(HOLE.join(template.literals)))

    def fill(self, values: Mapping[str, Value]) -> str:
        assignments: list[str] = []
        references: list[str | None] = []
        slots = zip(self._template.slots, self._template.fillings(values), strict=True)
        for (name, value), place in zip(slots, self._places, strict=True):
            if value is None:
                references.append(None)
                continue
            text = deck_text(value) if place.kind in ("document", "verbatim") else as_text(value)
            if place.kind == "verbatim":
                if "\n" in text or place.closer in text:
                    raise BadInput(f"{name} = {text!r} could end the here-document it is in")
                references.append(text)
                continue
            if place.is_inner_script and any(shlex.quote(w) != w for w in as_words(value) if w):
                raise BadInput(
                    f"{name} = {text!r} would be parsed by the shell that this script starts; "
                    "pass it as an argument or a variable"
                )
            # Arithmetic would evaluate text, including any $(...) in it.
            if place.kind == "arithmetic" and not re.fullmatch(r"-?[0-9]+", text):
                raise BadInput(f"{name} = {text!r} is no integer, but is used in shell arithmetic")
            quoted = []
            for word in as_words(value) if place.is_word else [text]:
                variable = f"_hpctune_{len(assignments)}"
                assignments.append(f"{variable}={shlex.quote(word)}; ")
                quoted.append(_REFERENCES[place.kind] % variable)
            # Use up a backslash that would otherwise escape the reference.
            escaped = ("\n" if place.kind == "code" else "\\") if place.after_backslash else ""
            references.append(escaped + " ".join(quoted))
        return "".join(assignments) + self._template.join(references)


def _places(script: str) -> Iterator[_Place]:
    """Where each hole in the script stands."""
    stack = [_Place("code")]
    documents: list[_Place] = []  # announced, and beginning on the next line
    at = 0
    while at < len(script):
        top, here, step = stack[-1], script[at], 1
        before, after = script[at - 1 : at] or " ", script[at + 1 : at + 2] or " "
        if here == HOLE:
            alone = top.kind == "code" and before in _SEPARATORS and after in _SEPARATORS
            yield _Place(top.kind, top.closer, alone, is_inner_script=top.is_inner_script)
        elif here == "\\" and top.kind not in ("single", "comment", "verbatim"):
            if after == HOLE:
                yield _Place(top.kind, after_backslash=True, is_inner_script=top.is_inner_script)
            step = 2
        elif top.closes_at(script, at):
            stack.pop()
            step = 0 if top.kind == "comment" else len(top.closer)
        elif top.kind == "code" and here == "#" and before in _SEPARATORS:
            stack.append(_Place("comment", "\n"))
        elif top.kind == "code" and before in _SEPARATORS and _CASE.match(script, at):
            stack.append(_Place("code", "esac"))  # whose patterns end in an unpaired )
        elif top.kind == "code" and here == "\n":
            stack += reversed(documents)
            documents.clear()
        elif top.kind == "code" and before != "<" and (found := _HERE_DOCUMENT.match(script, at)):
            documents.append(_Place("verbatim" if found[2] or found[3] else "document", found[4]))
            step = len(found[0])
        else:
            for opener, kind, closer in _OPENERS.get(top.kind, ()):
                if script.startswith(opener, at):
                    is_inner = top.is_inner_script or bool(RUNS_A_SCRIPT.search(script, 0, at))
                    stack.append(_Place(kind, closer, is_inner_script=is_inner))
                    step = len(opener)
                    break
        at += step
