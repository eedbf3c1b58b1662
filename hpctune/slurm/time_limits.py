"""Durations as Slurm reads and writes them."""

import math
import re

from hpctune.errors import BadInput

_UNITS = {"d": 86400, "h": 3600, "min": 60, "m": 60, "s": 1}
_TERM = rf"(\d{{1,12}}(?:\.\d+)?) ?({'|'.join(_UNITS)}) ?"
_CLOCK = re.compile(r"(?:(\d{1,9})-)?(\d{1,12}(?::\d{1,12}){0,2}(?:\.\d+)?)")


def parse_time(text: str) -> float:
    """The seconds of what sbatch's --time takes, where a bare number is minutes, or of 1h30m."""
    text = text.strip()
    if re.fullmatch(f"({_TERM})+", text):
        return sum(float(count) * _UNITS[unit] for count, unit in re.findall(_TERM, text))
    if not (clock := _CLOCK.fullmatch(text)):
        raise BadInput(f"{text[:40]!r} is not a duration such as 2:30:00, 1-12:00:00, 90m or 2h")
    parts = [float(part) for part in clock[2].split(":")]
    units = (3600, 60, 1) if clock[1] or len(parts) == 3 else (60, 1)
    return int(clock[1] or 0) * 86400 + sum(p * u for p, u in zip(parts, units, strict=False))


def format_time(seconds: float) -> str:
    """As --time takes it, rounded up to a second."""
    minutes, second = divmod(math.ceil(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    return (
        f"{days}-{hour:02}:{minute:02}:{second:02}" if days else f"{hour}:{minute:02}:{second:02}"
    )
