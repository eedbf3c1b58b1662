"""Errors that a user sees as one message, with no traceback."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class HpctuneError(Exception):
    """The work failed."""

    exit_status = 1


class BadInput(HpctuneError):
    """Bad usage or a bad file."""

    exit_status = 2


@contextmanager
def blame(culprit: str) -> Iterator[None]:
    """Name the file or key that a BadInput raised inside the block is about."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{culprit}: {error}") from None


def likeliest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` may be a misspelling of."""
    by_lower_case = {choice.lower(): choice for choice in known}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return by_lower_case[close[0]] if close else None


def unknown(kind: str, name: str, known: Iterable[str]) -> BadInput:
    """The error for a name that does not exist, with the likeliest correction."""
    names = sorted(set(known))
    if close := likeliest(name, names):
        return BadInput(f"unknown {kind} '{name}'; did you mean '{close}'?")
    return BadInput(f"unknown {kind} '{name}'; known: {', '.join(names) or 'none'}")
