"""Removes the colours and cursor movements that programs print for a terminal."""

import re
import tempfile
from mmap import ACCESS_READ, mmap

_ESCAPE = rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-~]|[78=>MDE])"
_ESCAPES = re.compile(_ESCAPE)
_MOVE_BETWEEN_DIGITS = re.compile(rb"\x1b\[(?<=\d\x1b\[)[\d;]*[A-H](?=(?:%b)*\d)" % _ESCAPE)
_IN_ESCAPE = re.compile(rb"\x1b\[[0-?]*\Z")
_RETURN = re.compile(rb"\r(?!\r?\n)")  # with which a line is written over the one before
_CHUNK_BYTES = 2**24


def undecorated(text: bytes) -> bytes:
    """It keeps every line, also those that were written over."""
    text = _RETURN.sub(b"\n", text) if b"\r" in text else text
    if b"\x1b" not in text:
        return text
    return _ESCAPES.sub(b"", _MOVE_BETWEEN_DIGITS.sub(b" ", text))


def searchable(output: bytes | mmap, regex: re.Pattern[bytes]) -> bytes | mmap:
    """Without its decoration, unless the regex was written for the decorated text."""
    plain = _undecorated_output(output)
    if plain is output or regex.search(plain) or not (match := regex.search(output)):
        return plain
    start = max(match.start(regex.groups), 0)
    return plain if _IN_ESCAPE.search(output, max(start - 64, 0), start) else output


def _undecorated_output(output: bytes | mmap) -> bytes | mmap:
    """The output itself if it has no decoration. A long one is not held in memory."""
    if output.find(b"\x1b", 0) < 0 and (output.find(b"\r", 0) < 0 or not _RETURN.search(output)):
        return output
    if len(output) <= _CHUNK_BYTES:
        return undecorated(output[:])
    with tempfile.TemporaryFile() as copy:
        start = 0
        while start < len(output):
            limit = start + _CHUNK_BYTES
            end = output.rfind(b"\n", start, limit) + 1 or limit
            copy.write(undecorated(output[start:end]))
            start = end
        copy.flush()
        return mmap(copy.fileno(), 0, access=ACCESS_READ) if copy.tell() else b""
