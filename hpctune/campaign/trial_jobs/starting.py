"""Submits the first jobs, after which no process stays behind."""

import logging
import time
from collections.abc import Sequence

from hpctune.campaign.jobs.job_list import TrialQueue, editing_job_list, read_job_list
from hpctune.campaign.jobs.stopping import active_trial_jobs, stop_command
from hpctune.campaign.jobs.submit import earlier_jobs, submit_in_turn
from hpctune.campaign.preflight import check_parallel, fitted
from hpctune.campaign.start import Request
from hpctune.campaign.trial_jobs.planning import CampaignTrials
from hpctune.campaign.trial_jobs.scheduling import Scheduler
from hpctune.campaign.trial_jobs.submission import Submission, asked_nodes, limits_for
from hpctune.campaign.trial_jobs.turn import hand_out, plan
from hpctune.errors import BadInput, HpctuneError
from hpctune.exploration.resumption import clear_abandoned_trials, forgive_failures
from hpctune.exploration.revision import digest
from hpctune.knowledge.storage.store import Busy, Store
from hpctune.slurm.queue import queued_jobs
from hpctune.slurm.sbatch_options import without

AS_JOB = "--as-job"
_log = logging.getLogger(__name__)


def campaign_submission(request: Request, max_jobs: int, options: Sequence[str]) -> Submission:
    if request.workers > 1:
        raise BadInput("with --jobs, each trial has its nodes to itself; drop --workers")
    campaign, kb, revision = request.prepare(may_submit=True)
    check_parallel(campaign, max_jobs)
    words = ["campaign", "submit", str(request.file.absolute()), f"--jobs={max_jobs}"]
    command = [*request.command(kb, words), AS_JOB, "--", *options]
    options, recipe = [*campaign.file.slurm.options, *options], campaign.recipe
    if recipe.invocations.launchers and not recipe.launches:
        whole_job = asked_nodes(options) or 1
    else:
        whole_job, options = 0, without(options, "--ntasks")
    source = CampaignTrials(campaign, revision, max_jobs, request.retry_failed, whole_job)
    return Submission(campaign.name, kb, command, options, max_jobs, source)


def submit_trial_jobs(request: Request, max_jobs: int, options: Sequence[str]) -> list[str]:
    """Returns the ids of the first jobs."""
    campaign, kb, *_ = request.preview()
    submission = campaign_submission(request, max_jobs, options)
    limits = limits_for(submission.options)
    fitted(campaign, limits.allocation)  # for its warning
    if earlier_jobs(kb):  # a small job submits again, once those have ended
        again = [word for word in submission.command if word != AS_JOB]
        own = [*without(submission.options, "--nodes", "--time"), f"--nodes={limits.min_nodes}"]
        own += ["--time=5", f"--job-name=hpctune-{campaign.name}"]
        return [*filter(None, [submit_in_turn(campaign.name, kb, again, own)])]
    return [job.id for job in start(submission, request.retry_failed).jobs]


def start(submission: Submission, retry_failed: bool = False) -> TrialQueue:
    """If the same request has its jobs already, they go on. Raises HpctuneError."""
    kb, limits = submission.kb, limits_for(submission.options)
    request = digest(ascii(submission.command))
    if earlier := earlier_jobs(kb):
        raise Busy(f"job {earlier[-1]} has a campaign on {kb}, and must end first")
    _await_cancelled_jobs(submission)
    with editing_job_list(kb) as jobs:
        if jobs.queue and (ids := active_trial_jobs(jobs)):
            if jobs.queue.request != request:
                raise Busy(
                    f"trials for {kb} are running as jobs ({', '.join(ids)}), with other options. "
                    f"Wait for them, or end them with {stop_command(kb)}"
                )
            _log.info("the trials for %s have their jobs already", kb)
            return jobs.queue
        with Store(kb) as store:
            queue = TrialQueue(request=request, began=store.stamp()["time"], limits=limits)
            submission.source.record_plan(store, queue)
            if store.history.latest_plan:
                clear_abandoned_trials(store)
                if retry_failed:
                    forgive_failures(store)
                trials = [o for o in store.history.trials() if o.origin == "campaign" and o.host]
                queue.node_type = trials[-1].node_type if trials else None
            jobs.name, jobs.queue = submission.name, queue
            plan(submission.source, store, queue, None)
            hand_out(submission.source, store, queue, Scheduler(submission, queue, None))
            store.publish()
    if queue.has_failed:
        raise HpctuneError(queue.ending)
    if queue.jobs:
        _log.info("the jobs submit their successors; %s ends them all", stop_command(kb))
    return queue


def _await_cancelled_jobs(submission: Submission) -> None:
    """They still write for a moment."""
    jobs, deadline = read_job_list(submission.kb), time.monotonic() + 60
    while jobs.queue and jobs.queue.ending and queued_jobs(jobs.trial_jobs):
        if time.monotonic() > deadline:
            raise Busy(f"the last jobs for {submission.kb} have not ended yet")
        time.sleep(1)
