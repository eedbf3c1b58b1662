"""Talks to Slurm through its commands."""

import re
import shlex
import subprocess
from collections.abc import Sequence

from hpctune.errors import HpctuneError
from hpctune.slurm.allocation import Job, current_job

QUERY_SECONDS = 10
_ENDED_STATES = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
    *("PENDING", "REQUEUED", "REQUEUE_HOLD"),  # a job that once ran has been requeued
}


def submit(command: Sequence[str], options: Sequence[str]) -> str | None:
    """Submit a job that runs the command, and return its id. With --test-only there is none."""
    script = f"#!/bin/sh\nexec {shlex.join(command)}\n"
    try:
        # sbatch's own messages go straight to the user.
        answer = subprocess.run(
            ["sbatch", "--parsable", *options], input=script, stdout=subprocess.PIPE, text=True
        )
    except FileNotFoundError:
        raise HpctuneError(
            "sbatch is not on PATH; without Slurm, use `hpctune campaign run`"
        ) from None
    job = re.search(r"^(\d+)(;.*)?$", answer.stdout, re.MULTILINE)
    if answer.returncode != 0:
        what = f"job {job[1]} failed" if job else "sbatch submitted no job"
        raise HpctuneError(f"{what} (exit status {answer.returncode})")
    return job[1] if job else None


def has_ended(job: Job) -> bool:
    """True only if Slurm says so; an unreachable controller proves nothing."""
    ours = current_job()
    if ours and ours.id == job.id and ours.restarts > job.restarts:
        return True
    states = _squeue(job, "--states=all", "--format=%T")
    if states is None:
        return False
    if set(states) <= _ENDED_STATES:
        return True
    steps = _squeue(job, "--steps", "--format=%i") if job.step else None
    return steps is not None and not any(step.endswith(f".{job.step}") for step in steps)


def _squeue(job: Job, *options: str) -> list[str] | None:
    command = ["squeue", "--noheader", f"--jobs={job.id}", *options]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=QUERY_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return None
    if "Invalid job id" in answer.stderr:
        return []
    return answer.stdout.split() if answer.returncode == 0 else None
