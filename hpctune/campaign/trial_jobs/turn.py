"""One process's turn at the job list and the knowledge base."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from hpctune.campaign.jobs.job_list import OUT_OF_NODE_HOURS, STOPPED, JobSize, TrialQueue
from hpctune.campaign.trial_jobs.scheduling import Scheduler
from hpctune.campaign.trial_jobs.submission import TrialSource
from hpctune.errors import BadInput
from hpctune.exploration.planner import Planner
from hpctune.knowledge.records import Stop, StopReason
from hpctune.knowledge.storage.store import Busy, Store

_BUSY_SECONDS = 300.0  # an import or a check may hold the knowledge base
_REASONS: dict[str, StopReason] = {OUT_OF_NODE_HOURS: "max_node_hours", STOPPED: "interrupted"}


@contextmanager
def waiting_for_store(kb: Path) -> Iterator[Store]:
    deadline = time.monotonic() + _BUSY_SECONDS
    with ExitStack() as stack:
        while True:
            try:
                store = stack.enter_context(Store(kb))
                break
            except Busy:
                if time.monotonic() > deadline:
                    raise
            time.sleep(1)
        yield store


def plan(
    source: TrialSource, store: Store, queue: TrialQueue, here: JobSize | None
) -> Sequence[Planner]:
    """What one job finds wrong with the campaign, the next would find too."""
    try:
        return [] if queue.ending else source.plan(store, queue, here)
    except BadInput as error:
        queue.end("; ".join(filter(None, [queue.refusal, str(error)])), has_failed=True)
        return []


def hand_out(
    source: TrialSource, store: Store, queue: TrialQueue, scheduler: Scheduler, spent: float = 0.0
) -> None:
    """Gives the waiting trials their jobs. `spent` is as for `record_stop`."""
    while scheduler.balance():
        plan(source, store, queue, None)
    record_stop(store, queue, spent)


def record_stop(store: Store, queue: TrialQueue, spent: float) -> None:
    """A leaving job has `spent` node-seconds since its last trial. The last tells the outcome."""
    is_over = queue.ending and not queue.jobs
    if not ((is_over or spent) and (latest := store.history.latest_plan)):
        return
    outcome = "failed" if queue.has_failed else _REASONS.get(queue.ending, "finished")
    stop = Stop(
        **store.stamp(),
        revision=latest.summary.revision,
        reason=outcome if is_over else "interrupted",
        node_seconds=spent,
    )
    store.append(stop)
    queue.stop = stop.id
