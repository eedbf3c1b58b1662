"""Submits jobs. Always through sbatch, so that its options, filters and plugins all apply."""

import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence

from hpctune.errors import HpctuneError


def submit(command: Sequence[str], options: Sequence[str], env: Mapping[str, str]) -> str | None:
    """Submit a job that runs the command, and return its id. With --test-only there is none."""
    script = f"#!/bin/sh\nexec {shlex.join(command)}\n"
    try:
        # sbatch's own messages go straight to the user.
        answer = subprocess.run(
            ["sbatch", "--parsable", *options],
            input=script,
            stdout=subprocess.PIPE,
            text=True,
            env=env,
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
