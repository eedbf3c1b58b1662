"""What hpctune asks of Slurm's controller, whichever way it asks."""

from dataclasses import dataclass
from typing import Protocol

from hpctune.errors import HpctuneError


class Unanswered(HpctuneError):
    """Slurm could not be reached, or refused."""


@dataclass(frozen=True)
class JobFacts:
    state: str  # as squeue spells it
    end_time: int | None  # Unix seconds; None without a time limit
    is_requeueable: bool  # a batch job that was not submitted with --no-requeue
    is_preempted: bool


class Backend(Protocol):
    """Every method may raise Unanswered."""

    name: str

    def job(self, job_id: str) -> JobFacts | None:
        """None if Slurm does not know the job, or no longer."""

    def steps(self, job_id: str) -> set[str]:
        """The ids of the job's running steps, such as `0` and `batch`."""

    def requeue(self, job_id: str) -> None:
        """Of an array, only the task with this id."""
