"""Finds and removes single options among those that a user gives for sbatch."""

import re
from collections.abc import Iterator, Sequence

_LETTERS = {
    "--nodes": "N",
    "--ntasks": "n",
    "--time": "t",
    "--partition": "p",
    "--dependency": "d",
    "--exclude": "x",
    "--clusters": "M",
    "--array": "a",
    "--gpus": "G",
}
# Options with which a user says how much of a node they want.
_SHARE_OF_NODE = re.compile(
    r"-[cnsG]\d*|--(cpus-per-|mincpus|oversubscribe|exclusive|gpus|gres).*"
    r"|--n?tasks(?!-per-node=1$).*"
)


def value_of(options: Sequence[str], name: str) -> str | None:
    """Of the last mention of an option that takes a value."""
    values = [value for _, value in _mentions(options, name)]
    return values[-1] if values else None


def without(options: Sequence[str], *names: str) -> list[str]:
    dropped = {at for name in names for words, _ in _mentions(options, name) for at in words}
    return [word for at, word in enumerate(options) if at not in dropped]


def whole_nodes(options: Sequence[str]) -> list[str]:
    """Slurm's default is one CPU on a shared node, where no timing means much."""
    return [] if any(map(_SHARE_OF_NODE.fullmatch, options)) else ["--exclusive"]


def _mentions(options: Sequence[str], name: str) -> Iterator[tuple[list[int], str]]:
    """The positions of its words, and its value."""
    short = f"-{_LETTERS[name]}" if name in _LETTERS else name + "="
    for at, word in enumerate(options):
        if word in (name, short):
            yield [at, at + 1], "".join(options[at + 1 : at + 2])
        elif word.startswith((name + "=", short)):
            yield [at], word.removeprefix(name + "=" if word.startswith("--") else short)
