"""Tells that Slurm or Linux has killed a trial for its memory."""

import re
import signal
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hpctune.execution.trial import Outcome
from hpctune.shared_storage import names_in
from hpctune.spec.trial.metrics import NODE_MEMORY

OUT_OF_MEMORY = "ran out of memory"
NOTE_SUFFIX = ".full"  # after a trial's id. The file has the limit that it has come close to
_POLLED = re.compile(rb"exceeded memory limit \(\d+ > (\d+)\), being killed")  # OverMemoryKill
_OF_CGROUP = re.compile(rb"Detected \d+ oom[-_]kill event|srun: error: .*: Out Of Memory")


def kills_on_node() -> int:
    """How many processes Linux has killed for memory, be it the node's or a cgroup's."""
    with suppress(OSError, IndexError):
        return int(Path("/proc/vmstat").read_bytes().partition(b"\noom_kill ")[2].split()[0])
    return 0


def noting_memory(outcome: Outcome, stderr: bytes, limit: float, kills_before: int) -> Outcome:
    """`limit` is in bytes, or 0 if it is unknown."""
    if outcome.status != "failed":
        return outcome
    if polled := _POLLED.search(stderr):
        return out_of_memory(outcome, float(polled[1]))
    if _OF_CGROUP.search(stderr):
        return out_of_memory(outcome, limit)
    if outcome.exit_status == 128 + signal.SIGKILL and kills_on_node() > kills_before:
        return out_of_memory(outcome, limit)
    return outcome


def out_of_memory(outcome: Outcome, limit: float) -> Outcome:
    at_least = limit or outcome.metrics.get(NODE_MEMORY) or outcome.metrics.get("max_rss", 0.0)
    reason = OUT_OF_MEMORY + (f" (the limit was {limit / 2**20:.0f} MiB a node)" if limit else "")
    return replace(outcome, reason=reason, at_least={NODE_MEMORY: at_least})


def take_notes(trials: Path) -> dict[str, float]:
    """By trial: the limit that it had come close to when all around it was killed."""
    limits = {}
    for name in (name for name in names_in(trials) if name.endswith(NOTE_SUFFIX)):
        with suppress(OSError, ValueError):
            limits[name.removesuffix(NOTE_SUFFIX)] = float((trials / name).read_text())
            (trials / name).unlink()
    return limits
