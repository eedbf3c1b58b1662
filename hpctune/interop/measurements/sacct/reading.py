"""Makes an observation of each job: its size is the knobs, and its name the input."""

import logging
import math
from collections.abc import Iterable

from hpctune.errors import BadInput
from hpctune.interop.measurements.names import FIELD, KNOB, METRIC, Names
from hpctune.interop.measurements.outcomes import outcome_of
from hpctune.interop.measurements.rows import Measurements, Row
from hpctune.interop.measurements.sacct.jobs import Job
from hpctune.interop.measurements.sacct.lines import REMEDY, Line, read_lines
from hpctune.knowledge.records import JOB_NAME
from hpctune.spec.trial.metrics import NODE_HOURS, NODE_MEMORY

_log = logging.getLogger(__name__)
_KNOBS = ("nodes", "tasks", "cpus", "gpus")
_METRICS = ("time", NODE_HOURS, NODE_MEMORY)
_OUT_OF_MEMORY = ("OUT_OF_ME", "OOM")


def read_sacct(text: str, names: Names) -> Measurements:
    found = Measurements("sacct", [*_KNOBS], [JOB_NAME], [*_METRICS], [], names_goal=True)
    for job in _jobs(read_lines(text)):
        if why := _why_skipped(job.own):
            found.skipped[why] += 1
        else:
            found.rows.append(_row(job))
    if not found.rows and not found.skipped:
        raise BadInput(f"sacct lists no job, and by default looks only at today; {REMEDY}")
    found.fields = [*found.rows[0].input] if found.rows else found.fields
    for role, taken in ((KNOB, found.knobs), (FIELD, found.fields), (METRIC, found.metrics)):
        names.reserve(role, taken)
    good = [row for row in found.rows if row.status == "ok"]
    if good and not any(NODE_MEMORY in row.metrics for row in good):
        _log.warning("no job's memory is known: that takes MaxRSS, and the steps, which -X hides")
    return found


def _jobs(lines: Iterable[Line]) -> list[Job]:
    """An id comes again if its job was requeued, or if files were joined."""
    jobs: dict[tuple[str, float, str], Job] = {}
    latest: dict[str, Job] = {}
    early: dict[str, list[Line]] = {}  # in a sorted file, steps may come before their job
    for line in lines:
        if not line.step:
            latest[line.job] = Job(line, early.pop(line.job, []))
            jobs[line.job, line.seconds, line.state] = latest[line.job]
        elif line.job in latest:
            latest[line.job].steps.append(line)
        else:
            early.setdefault(line.job, []).append(line)
    if early and not jobs:
        raise BadInput(f"the file has only steps, without their jobs; {REMEDY}")
    return list(jobs.values())


def _why_skipped(own: Line) -> str:
    if not (outcome := outcome_of(own.state)):
        raise BadInput(f"job {own.job} has the unknown state {own.state[:40]!r}")
    if outcome == "unfinished":
        return outcome
    if not own.nodes or (outcome != "ok" and not own.seconds and own.state[:1] != "F"):
        return "never started"
    return "heterogeneous" if "+" in own.job else ""


def _row(job: Job) -> Row:
    own, main = job.own, job.main_launch
    size = (own.nodes, *job.tasks_and_cpus(), math.ceil(own.gpus / own.nodes))
    row = Row(dict(zip(_KNOBS, size, strict=True)), {JOB_NAME: own.name, **own.fields}, {}, {})
    row.identity = f"job {own.job} {own.name} {own.seconds}"
    outcome, seconds = outcome_of(own.state), max(own.seconds, 1.0)
    # A script that goes on after its srun has failed ends as COMPLETED.
    has_failed = outcome != "ok" or bool(main and outcome_of(main.state) == "failed")
    # OverMemoryKill leaves no other trace than the amount.
    is_over = has_failed and outcome != "timeout" and job.known_memory > own.memory_limit > 0
    if is_over or any(line.state.startswith(_OUT_OF_MEMORY) for line in (own, *job.steps)):
        row.status, row.reason = "failed", f"job {own.job} ran out of memory"
        least = max(own.memory_limit, job.known_memory)
        row.at_least = {NODE_MEMORY: least} if least else {}
    elif outcome == "timeout":
        row.status, row.reason = "timeout", f"job {own.job} ran out of time"
        row.at_least = {"time": seconds}
    elif has_failed:
        ended = main if main and outcome == "ok" else own
        name = f"step {own.job}.{ended.step}" if ended.step else f"job {own.job}"
        row.status, row.reason = "failed", f"{name} ended as {ended.state}"
    else:
        row.metrics = {"time": seconds, NODE_HOURS: own.nodes * seconds / 3600}
        row.metrics |= {NODE_MEMORY: memory} if (memory := job.node_memory()) else {}
    return row
