"""Asks `sacct` how long jobs and steps have run."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from hpctune.slurm.commands import ask

_JOBS_PER_QUERY = 500
_QUERY_SECONDS = 60
_ROW = re.compile(r"(?m)^([\d.]+)\|(\w+)[^|]*\|(\d+)\|(\d+|Unknown|None)\|(\d+)\|(\d+)$")


@dataclass(frozen=True)
class Use:
    state: str
    start: float
    has_ended: bool
    seconds: float
    nodes: int


def uses_of(jobs: Iterable[str], cluster: str) -> dict[str, list[Use]]:
    """By job or job.step. A job has several if it was requeued, or its id was used again.

    Raises Unanswered.
    """
    ids, found = sorted({job for job in jobs if re.fullmatch("[0-9]+", job)}), defaultdict(list)
    options = ["--noheader", "--parsable2", "--noconvert", "--duplicates", "--allusers"]
    options += ["--format=JobIDRaw,State,Start,End,ElapsedRaw,NNodes"]
    options += [f"--clusters={cluster}"] * bool(cluster)
    for at in range(0, len(ids), _JOBS_PER_QUERY):
        some = ",".join(ids[at : at + _JOBS_PER_QUERY])
        listed = ask("sacct", *options, f"--jobs={some}", seconds=_QUERY_SECONDS)
        for name, state, start, end, seconds, nodes in _ROW.findall(listed):
            found[name].append(Use(state, float(start), end.isdigit(), float(seconds), int(nodes)))
    return found
