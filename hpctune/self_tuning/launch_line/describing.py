"""From the words of a command to the job that they describe."""

import math
import os
import re
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from hpctune.self_tuning.job import Job
from hpctune.self_tuning.launch_line.layout import Layout
from hpctune.self_tuning.launch_line.parts import CONTAINER, LAUNCHERS, LaunchLine, NotUnderstood
from hpctune.self_tuning.launch_line.variables import program_environment
from hpctune.slurm.allocation import current_job
from hpctune.slurm.backend import Unanswered
from hpctune.slurm.commands import Commands


def describe_job(line: LaunchLine, layout: Layout, inherited: Mapping[str, str]) -> Job:
    """Without its standard input. Raises NotUnderstood."""
    env, launcher, container = program_environment(line, inherited), line.launcher, line.container
    program, executable = line.program, shutil.which(line.program, path=env.get("PATH"))
    if not executable and launcher and shutil.which(f"./{program}"):  # launchers look here too
        program = executable = f"./{program}"
    if not (executable or container):
        raise NotUnderstood(f"hpctune finds no program {program}")
    threads = re.match(r"\s*0*([1-9]\d{0,8})", env.get("OMP_NUM_THREADS", ""))
    return Job(
        program=program,
        arguments=line.arguments,
        executable=Path(executable).absolute() if executable and not container else None,
        env=env,
        folder=Path.cwd(),
        launcher=launcher.name if launcher else "",
        launcher_options=tuple(each.words for each in launcher.options) if launcher else (),
        wrappers=tuple(p.name for p in line.parts if p.name not in (*LAUNCHERS, CONTAINER)),
        container=tuple(container.words) if container else (),
        is_in_slurm=bool(current_job()),
        cores=layout.cores,
        allocated_cores=layout.allocated_cores,
        threads_per_core=layout.threads_per_core,
        tasks=layout.tasks,
        cpus_per_task=layout.cpus_per_task,
        threads=int(threads[1]) if threads else None,
        gpus=layout.gpus,
        memory=layout.memory or os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        seconds_left=min(_job_seconds_left(), _timeout_seconds(line)),
        mpi=layout.mpi,
        why_layout_is_fixed=layout.why_fixed,
    )


def _job_seconds_left() -> float:
    if not (job := current_job()):
        return math.inf
    with suppress(Unanswered):
        facts = Commands().job(job.id)
        # A shell may keep the variables of a job that is over.
        is_limited = facts and facts.state == "RUNNING" and facts.end_time
        return (facts.end_time or 0) - time.time() if facts and is_limited else math.inf
    if (end := os.environ.get("SLURM_JOB_END_TIME", "")).isdecimal():
        return int(end) - time.time()
    raise NotUnderstood("Slurm does not tell this job's time limit")


def _timeout_seconds(line: LaunchLine) -> float:
    """Of `timeout` in the line, which the run cannot outlast either."""
    for part in line.parts:
        written = part.name == "timeout" and re.fullmatch(r"(\d+\.?\d*)([smhd]?)", part.operands[0])
        if written and float(written[1]):
            return float(written[1]) * {"m": 60, "h": 3600, "d": 86400}.get(written[2], 1)
    return math.inf
