"""Submits jobs. Always through sbatch, so that its options, filters and plugins all apply."""

import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence

from hpctune.errors import HpctuneError
from hpctune.slurm.allocation import STEP_VARIABLES, TASK_VARIABLES
from hpctune.slurm.backend import Unanswered
from hpctune.spec.trial.gpus import VISIBLE_DEVICES

# Slurm sets these only where they apply, so a job would keep those of the job that submitted it.
_OF_ONE_JOB = re.compile(
    r"SLURM_(JOB.*|ARRAY_.*|NODE.*|NNODES|TASKS_PER_NODE|MEM_PER_.*|RESTART_COUNT|THREADS_PER_CORE"
    rf"|OVERLAP)|SLURMD_NODENAME|{'|'.join(VISIBLE_DEVICES)}"
    rf"|{STEP_VARIABLES.pattern}|{TASK_VARIABLES.pattern}"
)
_TOO_MANY_JOBS = re.compile(r"Max\w*Submit|GrpSubmit", re.IGNORECASE)


class Refused(Unanswered):
    """With sbatch's own words."""

    @property
    def is_transient(self) -> bool:
        return super().is_transient or bool(_TOO_MANY_JOBS.search(str(self)))


def submit(command: Sequence[str], options: Sequence[str], env: Mapping[str, str]) -> str | None:
    """Submit a job that runs the command, and return its id. With --test-only there is none."""
    answer, job = _sbatch(command, options, env, stderr=None)  # its messages go to the user
    if answer.returncode != 0:
        what = f"job {job} failed" if job else "sbatch submitted no job"
        raise HpctuneError(f"{what} (exit status {answer.returncode})")
    return job


def submit_quietly(command: Sequence[str], options: Sequence[str], env: Mapping[str, str]) -> str:
    """The id of a job that inherits nothing of this one's size. Raises Refused."""
    if "SLURM_JOB_ID" in env:
        env = {name: value for name, value in env.items() if not _OF_ONE_JOB.fullmatch(name)}
    answer, job = _sbatch(command, options, env, stderr=subprocess.PIPE)
    if not job:
        lines = (re.sub(r"^sbatch: (error: )?", "", line) for line in answer.stderr.splitlines())
        raise Refused("; ".join(filter(None, lines)) or "sbatch submitted no job")
    return job


def _sbatch(
    command: Sequence[str], options: Sequence[str], env: Mapping[str, str], stderr: int | None
) -> tuple["subprocess.CompletedProcess[str]", str | None]:
    try:
        answer = subprocess.run(
            ["sbatch", "--parsable", *options],
            input=f"#!/bin/sh\nexec {shlex.join(command)}\n",
            stdout=subprocess.PIPE,
            stderr=stderr,
            errors="surrogateescape",
            env=env,
        )
    except FileNotFoundError:
        raise HpctuneError(
            "sbatch is not on PATH; without Slurm, use `hpctune campaign run`"
        ) from None
    job = re.search(r"^(\d+)(;.*)?$", answer.stdout, re.MULTILINE)
    return answer, job[1] if job else None
