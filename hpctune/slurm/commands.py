"""The back end that runs Slurm's commands."""

import os
import re
import subprocess

from hpctune.slurm.backend import JobFacts, Unanswered

QUERY_SECONDS = 10
_FIELDS = (
    *("JobID", "ArrayJobID", "ArrayTaskID", "State", "TimeLimit", "EndTime"),
    *("Requeue", "BatchFlag", "PreemptTime"),
)


class Commands:
    name = "the command line"

    def job(self, job_id: str) -> JobFacts | None:
        if not (row := _job_row(job_id)):
            return None
        has_end = row["TimeLimit"] != "UNLIMITED" and row["EndTime"].isdigit()
        return JobFacts(
            state=row["State"],
            end_time=int(row["EndTime"]) if has_end else None,
            is_requeueable=row["Requeue"] != "0" and row["BatchFlag"] != "0",
            is_preempted=row["PreemptTime"].isdigit(),
        )

    def steps(self, job_id: str) -> set[str]:
        if not (row := _job_row(job_id)):
            return set()
        listed = _squeue(_full_name(row), "--steps", "--format=%i")
        return {step.rpartition(".")[2] for step in listed}

    def requeue(self, job_id: str) -> None:
        row = _job_row(job_id)
        ask("scontrol", "requeue", _full_name(row) if row else job_id)


def configuration() -> dict[str, str]:
    """The controller's settings, such as `MaxStepCount` and `SLURM_VERSION`."""
    return dict(re.findall(r"(?m)^(\w+) *= (.*)$", ask("scontrol", "show", "config")))


def ask(*command: str) -> str:
    # A user's defaults for squeue, such as a partition, would hide jobs.
    env = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        answer = subprocess.run(
            command,
            env=env | {"SLURM_TIME_FORMAT": "%s"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=QUERY_SECONDS,
        )
    except OSError as error:
        raise Unanswered(f"cannot run {command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise Unanswered(f"{command[0]} gave no answer in {QUERY_SECONDS} s") from None
    if answer.returncode:
        raise Unanswered((answer.stderr.strip() or f"{command[0]} failed").splitlines()[-1])
    return answer.stdout


def _job_row(job_id: str) -> dict[str, str] | None:
    layout = ",".join(f"{field}:|" for field in _FIELDS)
    lines = _squeue(job_id, "--states=all", f"--Format={layout}")
    rows = (dict(zip(_FIELDS, map(str.strip, line.split("|")), strict=False)) for line in lines)
    return next((row for row in rows if row["JobID"] == job_id), None)


def _full_name(row: dict[str, str]) -> str:
    """One task of an array has the array's id, which on its own stands for all of them."""
    is_task = row["ArrayTaskID"].isdigit()
    return f"{row['ArrayJobID']}_{row['ArrayTaskID']}" if is_task else row["JobID"]


def _squeue(job: str, *options: str) -> list[str]:
    try:
        return ask("squeue", "--noheader", f"--jobs={job}", *options).splitlines()
    except Unanswered as error:
        if "Invalid job id" in str(error):
            return []
        raise
