"""Files that other tools wrote: perhaps gzipped, and often JSON."""

import gzip
import io
import json
import math
import zlib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hpctune.errors import BadInput
from hpctune.interop.measurements.rows import measured_number
from hpctune.spec.files.limits import MAX_IMPORT_BYTES
from hpctune.spec.files.reading import read_bytes, read_stream, text_of
from hpctune.spec.values import Scalar, Value, is_number

_GZIP = b"\x1f\x8b"

_T = TypeVar("_T")


def read_document(path: Path) -> str:
    return text_of(read_unpacked(path))


def read_unpacked(path: Path) -> bytes:
    content = read_bytes(path, MAX_IMPORT_BYTES)
    if content.startswith(_GZIP):
        try:
            with gzip.GzipFile(fileobj=io.BytesIO(content)) as packed:
                content = read_stream(packed, MAX_IMPORT_BYTES, "unpacked, the file")
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise BadInput(f"the gzip file is damaged: {error}") from None
    return content


def parse_json(text: str) -> Any:
    """With NaN and Infinity, which Python's tuners write."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise BadInput(f"{where}: not valid JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        raise BadInput("the JSON nests too deeply, or has a number too long to read") from None


def shaped(content: object, shape: type[_T], where: str = "") -> _T:
    """Lenient about numbers in quotes, since mARGOt's JSON library writes nothing else."""
    try:
        return msgspec.convert(content, shape, strict=False)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        problem, _, path = str(error).partition(" - at `$")
        field = (where + path.rstrip("`")).lstrip(".")
        problem = problem[0].lower() + problem[1:]
        raise BadInput(f"{field}: {problem}" if field else problem) from None


def as_value(content: object, field: str) -> Value:
    if isinstance(content, list):
        return tuple(_as_scalar(item, field) for item in content)
    return _as_scalar(content, field)


def _as_scalar(content: object, field: str) -> Scalar:
    if isinstance(content, str):
        if "\0" in content:  # no command or CSV file can hold it
            raise BadInput(f"{field}: text cannot contain the NUL character")
        if content.isascii() or content.encode(errors="replace").decode() == content:
            return content
    elif isinstance(content, int | float) and abs(content) < 1e308:
        return content
    raise BadInput(f"{field}: {_shown(content)} is no finite number, text or truth value")


def as_number(content: object, field: str) -> float:
    """NaN where the file says that there is none."""
    if content is None:
        return math.nan
    number = measured_number(content) if isinstance(content, str) else content
    if is_number(number):
        return float(number) if abs(number) < 1e308 else math.inf
    raise BadInput(f"{field}: {_shown(content)} is not a number")


def check_same_names(found: dict[str, Any], first: dict[str, str], field: str) -> None:
    if found.keys() != first.keys():
        name = min(found.keys() ^ first.keys())
        problem = "is missing" if name in first else "is not in the first entry"
        raise BadInput(f"{field}: {name!r} {problem}")


def _shown(content: object) -> str:
    return json.dumps(content)[:40]
