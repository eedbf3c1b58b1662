"""What Slurm's environment says about the job that this process is in."""

import os
import re
from dataclasses import dataclass

# Describes one step. A program that inherited it would take itself for a task of that step.
STEP_VARIABLES = re.compile(
    r"SLURM_(STEP.*|PROCID|LOCALID|NODEID|GTIDS|TASK_PID|CPU_BIND.*|MEM_BIND.*|DISTRIBUTION"
    r"|SRUN_COMM_.*|LAUNCH_NODE_IPADDR|MPI_TYPE|PMI.*|KILL_BAD_EXIT|NTASKS|NPROCS)"
)
_LAST_NUMBERED_STEP = 0xFFFFFFF0  # higher ids stand for the batch, extern and interactive steps


@dataclass(frozen=True)
class Job:
    id: str
    step: str | None = None
    restarts: int = 0


def current_job() -> Job | None:
    if not (job := os.environ.get("SLURM_JOB_ID")):
        return None
    step = os.environ.get("SLURM_STEP_ID", "")
    numbered = step.isdigit() and int(step) <= _LAST_NUMBERED_STEP
    return Job(job, step if numbered else None, int(os.environ.get("SLURM_RESTART_COUNT", 0)))


def allocated_nodes() -> int:
    """1 outside a job."""
    return int(os.environ.get("SLURM_JOB_NUM_NODES", 1))


def step_tasks() -> int:
    """How many copies of this process srun started. Under `srun --pty` only one has a terminal."""
    if "SLURM_PTY_PORT" in os.environ:
        return 1
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))
