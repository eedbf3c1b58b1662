"""How long a trial is expected to take, and the time limit of its job."""

import math
from collections.abc import Sequence

from hpctune.campaign.jobs.job_list import JobSize, PlannedTrial, TrialQueue
from hpctune.knowledge.records import Observation

_SPARE_SECONDS = 60.0  # to start, plan and publish
_SAFETY = 1.5
_BACKFILL_SECONDS = 3600.0  # a longer job would find few gaps in the schedule


def expected_seconds(trial: PlannedTrial, known: Sequence[Observation]) -> float | None:
    """Its own longest run, or else what nine in ten took on as many nodes, or on others."""
    order, nodes = trial.order, trial.size.nodes
    runs = [o for o in known if o.elapsed and (not o.has_failed or o.status == "timeout")]
    runs = [o for o in runs if order and o.input == order.input] or runs
    own = [o for o in runs if order and o.knobs == order.knobs]
    like = own or [o for o in runs if (len(o.nodes) or 1) == nodes] or runs
    # Fewer nodes are slower in proportion, and more may be no faster.
    seconds = sorted(
        (o.elapsed + (o.overhead or 0)) * max((len(o.nodes) or 1) / nodes, 1) for o in like
    )
    usual = seconds[-1 if own else len(seconds) * 9 // 10] if seconds else 0.0
    return max(usual, 2 * trial.outlasted) or None


def job_seconds(queue: TrialQueue, size: JobSize, max_jobs: int, first_seconds: float) -> float:
    """For its share of the trials of this size, but an hour at most unless one trial needs more."""
    own = [each for each in queue.waiting if each.size == size]
    if not (longest := max(each.seconds or 0 for each in own)):
        return first_seconds
    trials = math.ceil(len(own) * (1 + queue.unplanned / len(queue.waiting)) / max_jobs)
    several = min(_SAFETY * longest * trials, _BACKFILL_SECONDS - _SPARE_SECONDS)
    return max(_SAFETY * longest, several) + _SPARE_SECONDS
