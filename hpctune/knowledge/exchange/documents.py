"""Files that other tools wrote: perhaps gzipped, and often JSON."""

import gzip
import json
import math
import zlib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hpctune.errors import BadInput
from hpctune.spec.values import Scalar, Value, from_text, is_number

MAX_BYTES = 2**30
_GZIP = b"\x1f\x8b"

_T = TypeVar("_T")


def read_document(path: Path) -> str:
    try:
        with path.open("rb") as file:
            source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
            content = bytearray()
            while len(content) <= MAX_BYTES and (chunk := source.read(2**24)):
                content += chunk
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadInput(f"the gzip file is damaged: {error}") from None
    except OSError as error:
        raise BadInput(f"cannot read it: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise BadInput(f"the file holds more than the limit of {MAX_BYTES // 2**30} GiB")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadInput(f"line {line} is not UTF-8 text; save the file as UTF-8") from None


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
        if content.isascii() or content.encode(errors="replace").decode() == content:
            return content
    elif isinstance(content, int | float) and abs(content) < 1e308:
        return content
    raise BadInput(f"{field}: {_shown(content)} is no finite number, text or truth value")


def as_number(content: object, field: str) -> float:
    """NaN where the file says that there is none."""
    number = from_text(content.strip()) if isinstance(content, str) else content
    if is_number(number):
        return float(number) if abs(number) < 1e308 else math.inf
    if content is None or str(content).strip(" +-").lower() in ("", "nan", "inf", "infinity"):
        return math.nan
    raise BadInput(f"{field}: {_shown(content)} is not a number")


def check_same_names(found: dict[str, Any], first: dict[str, str], field: str) -> None:
    if found.keys() != first.keys():
        name = min(found.keys() ^ first.keys())
        problem = "is missing" if name in first else "is not in the first entry"
        raise BadInput(f"{field}: {name!r} {problem}")


def _shown(content: object) -> str:
    return json.dumps(content)[:40]
