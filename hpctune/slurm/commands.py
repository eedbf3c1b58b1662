"""The back end that runs Slurm's commands."""

import os
import re
import subprocess

from hpctune.slurm.backend import JobFacts, Unanswered

QUERY_SECONDS = 10
_LONGEST_QUERY_SECONDS = 60
_FIELDS = (
    *("JobID", "ArrayJobID", "ArrayTaskID", "State", "TimeLimit", "EndTime"),
    *("Requeue", "BatchFlag", "PreemptTime", "Reason"),
)
_NOT_LISTED = re.compile(r"Invalid job id|Job step \S+ not found")
# A user's defaults, such as a partition or another cluster, would hide jobs or show the wrong ones.
_USERS_DEFAULTS = ("SQUEUE_", "SCONTROL_", "SINFO_", "SLURM_CLUSTERS")


class Commands:
    name = "the command line"

    def __init__(self) -> None:
        self._seconds: float = QUERY_SECONDS
        self._full_names: dict[str, str] = {}

    def job(self, job_id: str) -> JobFacts | None:
        if not (row := self._job_row(job_id)):
            return None
        has_end = row["TimeLimit"] != "UNLIMITED" and row["EndTime"].isdigit()
        is_timing_out = (row["State"], row.get("Reason")) == ("COMPLETING", "TimeLimit")
        return JobFacts(
            state="TIMEOUT" if is_timing_out else row["State"],
            end_time=int(row["EndTime"]) if has_end else None,
            is_requeueable=row["Requeue"] != "0" and row["BatchFlag"] != "0",
            is_preempted=row["PreemptTime"].isdigit(),
        )

    def steps(self, job_id: str) -> set[str]:
        # With enable_stepmgr only a node knows the steps, and squeue does not ask it.
        listed = self._listing("scontrol", "--oneliner", "show", "step", job_id)
        return set(re.findall(r"(?m)^StepId=[^.\s]+\.(\w+)", listed))

    def requeue(self, job_id: str) -> None:
        if job_id not in self._full_names:
            self._job_row(job_id)
        self._ask("scontrol", "requeue", self._full_names.get(job_id, job_id))

    def _job_row(self, job_id: str) -> dict[str, str] | None:
        layout = ",".join(f"{field}:|" for field in _FIELDS)
        options = ("--noheader", f"--jobs={job_id}", "--states=all", f"--Format={layout}")
        for line in self._listing("squeue", *options).splitlines():
            row = dict(zip(_FIELDS, map(str.strip, line.split("|")), strict=False))
            if row["JobID"] == job_id:
                self._full_names[job_id] = _full_name(row)
                return row
        return None

    def _listing(self, *command: str) -> str:
        try:
            return self._ask(*command)
        except Unanswered as error:
            if _NOT_LISTED.search(str(error)):
                return ""
            raise

    def _ask(self, *command: str) -> str:
        """A controller that was too slow once gets longer from then on."""
        try:
            return ask(*command, seconds=self._seconds)
        except Unanswered as error:
            if error.is_transient:
                self._seconds = min(2 * self._seconds, _LONGEST_QUERY_SECONDS)
            raise


def configuration() -> dict[str, str]:
    """The controller's settings, such as `MaxStepCount` and `SLURM_VERSION`."""
    return dict(re.findall(r"(?m)^(\w+) *= (.*)$", ask("scontrol", "show", "config")))


def ask(*command: str, seconds: float = QUERY_SECONDS) -> str:
    env = {name: v for name, v in os.environ.items() if not name.startswith(_USERS_DEFAULTS)}
    try:
        answer = subprocess.run(
            command,
            env=env | {"SLURM_TIME_FORMAT": "%s"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=seconds,
        )
    except OSError as error:
        raise Unanswered(f"cannot run {command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise Unanswered(f"{command[0]} gave no answer in {seconds:g} s") from None
    if answer.returncode < 0:  # as when Slurm signals all of the job's processes
        raise Unanswered(f"{command[0]} got signal {-answer.returncode}, and gave no answer")
    if answer.returncode:
        complaint = answer.stderr.strip() or answer.stdout.strip() or f"{command[0]} failed"
        raise Unanswered(complaint.splitlines()[-1])
    return answer.stdout


def _full_name(row: dict[str, str]) -> str:
    """One task of an array has the array's id, which on its own stands for all of them."""
    is_task = row["ArrayTaskID"].isdigit()
    return f"{row['ArrayJobID']}_{row['ArrayTaskID']}" if is_task else row["JobID"]
