"""The values of knobs and input fields, and their text."""

import math
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, TypeAlias, TypeGuard

import msgspec

Scalar: TypeAlias = bool | int | float | str
Value: TypeAlias = Scalar | tuple[Scalar, ...]
Configuration: TypeAlias = dict[str, Value]
Input: TypeAlias = dict[str, Value]
Key: TypeAlias = tuple[tuple[str, Value], ...]

NAME = r"[A-Za-z_][A-Za-z0-9_]*"
Name: TypeAlias = Annotated[str, msgspec.Meta(pattern=rf"\A{NAME}\Z")]

# A leading zero marks a label such as 007, whose text must survive.
_INTEGER = re.compile(r"[+-]?(0|[1-9][0-9]{0,99})")
_DECIMAL = re.compile(r"[+-]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")


def is_number(value: object) -> TypeGuard[int | float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_textual(values: Iterable[Value]) -> bool:
    """Whether none of these can be used as a number."""
    return all(isinstance(value, str | tuple) for value in values)


def as_words(value: Value) -> list[str]:
    return [as_text(item) for item in value] if isinstance(value, tuple) else [as_text(value)]


def as_text(value: Value) -> str:
    if isinstance(value, tuple):
        return " ".join(as_words(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def from_text(text: str) -> Value:
    """The number, truth value or JSON list that the text spells, else the text itself."""
    if _INTEGER.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text) and math.isfinite(float(text)):
        return float(text)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if text.startswith("["):
        try:
            return msgspec.json.decode(text, type=tuple[Scalar, ...])
        except (msgspec.DecodeError, UnicodeEncodeError):
            pass
    return text


def kept_apart(values: Sequence[Value]) -> list[Value]:
    """Python takes false for 0, and true for 1. Where both occur, the later one becomes text."""
    first: dict[Value, Value] = {}
    kept = list(values)
    for at, value in enumerate(values):
        equal = first.setdefault(value, value)
        if equal is not value and _truths(equal) != _truths(value):
            kept[at] = tuple(as_words(value)) if isinstance(value, tuple) else as_text(value)
    return kept


def distinct(values: Sequence[Value]) -> tuple[Value, ...]:
    return tuple(dict.fromkeys(kept_apart(values)))


def _truths(value: Value) -> list[bool]:
    return [isinstance(item, bool) for item in (value if isinstance(value, tuple) else [value])]


def key_of(values: Mapping[str, Value]) -> Key:
    """What identifies a configuration or an input, whatever the order of its names."""
    return tuple(sorted(values.items()))


def describe(values: Mapping[str, Value]) -> str:
    """`name=value` pairs on one line, for people."""
    texts = {name: as_text(value) for name, value in values.items()}
    return " ".join(
        f"{name}={shlex.quote(text) if text.isprintable() else repr(text)}"
        for name, text in texts.items()
    )


def knob_variables(configuration: Mapping[str, Value]) -> dict[str, str]:
    return {f"HPCTUNE_KNOB_{name}": as_text(value) for name, value in configuration.items()}
