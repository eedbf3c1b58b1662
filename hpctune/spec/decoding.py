"""From TOML to the schema, with errors that name the key and the value as they were written."""

import math
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeAlias, TypeVar, get_args, get_origin

import msgspec

from hpctune.errors import BadInput, unknown
from hpctune.spec.schema import Method
from hpctune.spec.values import NAME

_Table = TypeVar("_Table", bound=msgspec.Struct)
_Root: TypeAlias = type[msgspec.Struct]  # the schema of the whole file
_ONLY_AT_THE_TOP = (
    *("baseline", "configurations", "restrictions"),
    *("input_keys", "input_comparisons", "input_distance"),
)
_FROM_A_WORD_PROCESSOR = "[\r\xa0\u2000-\u202f\u2212\ufeff]"  # odd spaces, dashes and quotes
_TOML_TERMS = {
    "object": "table",
    "array": "list",
    "str": "text",
    "int": "integer",
    "float": "number",
    "bool": "true/false",
}


def decode(text: str, root: type[_Table], **defaults: object) -> _Table:
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        lines = text.rstrip().split("\n")
        found = re.search(r"at line (\d+)", str(error))
        number = min(int(found[1]), len(lines)) if found else len(lines)
        hint = "; put a regex in 'single quotes'" if "'\\'" in str(error) else ""
        line = lines[number - 1].removesuffix("\r")[:200]
        if stray := re.search(_FROM_A_WORD_PROCESSOR, line):
            hint += f"; the line has the character {stray[0]!a}, so retype it in a text editor"
        line = line.partition("\r")[0]
        raise BadInput(f"line {number} is not valid TOML: {error}{hint}\n    {line}") from None
    return decode_table(defaults | table, root)


def decode_table(table: dict[str, Any], root: type[_Table]) -> _Table:
    """From the dicts, lists and scalars that a TOML file would give."""
    return _table(table, root, "", root)


@contextmanager
def at_key(key: str, value: object) -> Iterator[None]:
    """Name this key and its value in any BadInput that the block raises."""
    try:
        yield
    except BadInput as error:
        from hpctune.spec.files.toml_writing import toml_value

        written = toml_value(value[:100] if isinstance(value, list | tuple) else value)
        written = written if len(written) <= 200 else written[:200] + "..."
        raise BadInput(f"{key} = {written}: {error}") from None


def _table(table: dict[str, Any], schema: type[_Table], prefix: str, root: _Root) -> _Table:
    fields = {field.name: field for field in msgspec.structs.fields(schema)}
    for key, value in table.items():
        if key not in fields:
            with at_key(prefix + key, value):
                raise _misplaced(key, root) or unknown("key", key, fields)
    for key, field in fields.items():
        if field.required and key not in table:
            raise BadInput(f"the key {prefix}{key} is missing{_strayed(key, table)}")
    return schema(
        **{key: _value(table[key], fields[key].type, prefix + key, root) for key in table}
    )


def _value(value: Any, wanted: Any, key: str, root: _Root) -> Any:
    options = [wanted, *(get_args(wanted) if get_origin(wanted) is not dict else ())]
    for option in options if isinstance(value, dict) else ():
        if _is_table(option) and get_origin(wanted) is not tuple:
            return _table(value, option, key + ".", root)
        if get_origin(option) is dict and get_origin(wanted) is not tuple:
            return _entries(value, option, key, root)
    if isinstance(value, list) and wanted == tuple[Method, ...]:
        return tuple(_value(item, Method, f"{key}[{n}]", root) for n, item in enumerate(value, 1))
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        for option in (get_args(each)[0] for each in options if get_origin(each) is tuple):
            if _is_table(option):
                return tuple(_value(v, option, f"{key}[{n}]", root) for n, v in enumerate(value, 1))
        for option in options:
            if get_origin(option) is dict and get_origin(wanted) is tuple:
                return tuple(_value(v, option, f"{key}[{n}]", root) for n, v in enumerate(value, 1))
    with at_key(key, value):
        _refuse_unusable(value)
        try:
            return msgspec.convert(value, wanted)
        except msgspec.ValidationError as error:
            if get_origin(wanted) is Literal:
                raise unknown("value", str(value), get_args(wanted)) from None
            problem = re.sub(r"`([a-z |]+)`", _in_toml_terms, str(error)).replace("`$", "`item ")
            name = key.rpartition(".")[2]
            if key != name and name in root.__struct_fields__:
                problem += f"; {_misplaced(name, root)}"
            raise BadInput(problem[0].lower() + problem[1:]) from None


def _is_table(wanted: Any) -> bool:
    return isinstance(wanted, type) and issubclass(wanted, msgspec.Struct)


def _entries(table: dict[str, Any], wanted: Any, key: str, root: _Root) -> dict[str, Any]:
    name_type, value_type = get_args(wanted)
    for name, value in table.items():
        with at_key(f"{key}.{name}", value):
            _refuse_unusable(name)
            if name in _ONLY_AT_THE_TOP and (misplaced := _misplaced(name, root)):
                raise misplaced
            if name_type is not str and not re.fullmatch(NAME, name):
                raise BadInput("a name has only letters, digits and _, and no digit first")
    return {name: _value(value, value_type, f"{key}.{name}", root) for name, value in table.items()}


def _refuse_unusable(value: object) -> None:
    if isinstance(value, list):
        for item in value:
            _refuse_unusable(item)
    elif isinstance(value, str) and "\0" in value:
        raise BadInput("text cannot contain the NUL character")
    elif isinstance(value, int | float) and not (abs(value) < 1e308 and math.isfinite(value)):
        raise BadInput("a number must be finite")


def _misplaced(key: str, root: _Root) -> BadInput | None:
    """TOML puts a key into the table above it, which is easy to overlook."""
    for field in msgspec.structs.fields(root):
        if key == field.name:
            return BadInput(f"the key '{key}' belongs at the top of the file, above every [table]")
        if key in getattr(field.type, "__struct_fields__", ()):
            return BadInput(f"the key '{key}' belongs under [{field.name}]")
    return None


def _strayed(key: str, table: dict[str, Any]) -> str:
    homes = [name for name, inner in table.items() if isinstance(inner, dict) and key in inner]
    return f"; it stands under [{homes[0]}], and belongs above every [table]" if homes else ""


def _in_toml_terms(match: re.Match[str]) -> str:
    return " or ".join(_TOML_TERMS.get(t, t) for t in match[1].split(" | ") if t != "null")
