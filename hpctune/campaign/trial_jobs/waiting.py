"""Follows trials that run as jobs until they end, for a user who has asked to wait."""

import logging
import time
from contextlib import suppress

from hpctune.campaign.jobs.job_list import TrialQueue, read_job_list
from hpctune.campaign.trial_jobs.submission import Submission
from hpctune.errors import HpctuneError
from hpctune.slurm.backend import Unanswered
from hpctune.slurm.queue import queued_jobs

_POLL_SECONDS = 0.5
_MOST_SECONDS_BETWEEN_QUERIES = 60.0
_log = logging.getLogger(__name__)


def wait_for_end(submission: Submission) -> TrialQueue:
    """Until the last job has left Slurm's queue. Raises HpctuneError if all were cancelled."""
    seen: set[str] = set()
    began = asked = time.monotonic()
    while True:
        jobs = read_job_list(submission.kb)
        if not (queue := jobs.queue):
            raise HpctuneError(f"the journal of {submission.kb} has been removed")
        for job in (job for job in queue.jobs if job.id not in seen):
            _log.info("waiting for job %s, of %d node(s)", job.id, job.size.nodes)
        seen = {*(seen if not queue.jobs else ()), *jobs.trial_jobs}
        now = time.monotonic()
        pause = min(2 + (now - began) / 20, _MOST_SECONDS_BETWEEN_QUERIES)
        if queue.ending or now - asked > pause:
            asked = now
            with suppress(Unanswered):
                # A job lists its successor before it ends.
                if not queued_jobs(seen, retry_seconds=0) and read_job_list(submission.kb) == jobs:
                    break
        time.sleep(_POLL_SECONDS)
    if not queue.ending:
        raise HpctuneError(
            f"the jobs were cancelled or have failed; their logs are in {submission.logs}. Run "
            "the same command again to resume"
        )
    return queue
