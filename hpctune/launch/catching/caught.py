"""What `hpctune tune` knows of a line that was caught."""

import os
from contextlib import suppress
from pathlib import Path

VARIABLE = "HPCTUNE_CAUGHT"  # names the file that exists until a line has been caught


def is_caught() -> bool:
    """Then the user has not asked for this line, which only has a recipe's program on it."""
    return VARIABLE in os.environ


def note_line() -> None:
    """Keeps the job's log from saying that no line was caught."""
    with suppress(KeyError, OSError):
        Path(os.environ[VARIABLE]).unlink()
