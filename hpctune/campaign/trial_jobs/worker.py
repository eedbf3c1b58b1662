"""What each job does: it runs the waiting trials of its size, and takes a turn after each."""

import logging
import math
import shutil
import time
from collections.abc import Sequence
from contextlib import closing

from msgspec.structs import replace

from hpctune.campaign.jobs.job_limit import MARGIN_SECONDS, JobLimit
from hpctune.campaign.jobs.job_list import (
    PlannedTrial,
    TrialJob,
    TrialQueue,
    editing_job_list,
    read_job_list,
)
from hpctune.campaign.loop.node_hours import NodeHours
from hpctune.campaign.loop.recorder import Recorder
from hpctune.campaign.loop.trial_loop import PUBLISH_SECONDS
from hpctune.campaign.trial_jobs.scheduling import MOST_LOSSES, Scheduler
from hpctune.campaign.trial_jobs.submission import Submission
from hpctune.campaign.trial_jobs.turn import hand_out, plan, record_stop, waiting_for_store
from hpctune.errors import HpctuneError
from hpctune.execution.executors.local import LocalPool
from hpctune.execution.executors.world import environment_for_trials
from hpctune.execution.trial import Assignment, Interrupted, Outcome, Trial, Worker
from hpctune.exploration.planner import Planner
from hpctune.knowledge.records import Observation
from hpctune.knowledge.storage.paths import builds_folder, trials_folder
from hpctune.knowledge.storage.store import Store
from hpctune.machine import host_name, node_type
from hpctune.shared_storage import exists
from hpctune.signals import noting_signals
from hpctune.slurm.allocation import allocated_nodes, current_job
from hpctune.slurm.resources import job_nodes, job_resources
from hpctune.slurm.steps import can_start_step
from hpctune.spec.values import describe

_TICK_SECONDS = 0.25
_NEARLY_ALL = 0.8  # of the longest job. A trial that outlasts this would outlast the next job too
_log = logging.getLogger(__name__)


def work(submission: Submission) -> None:
    """Ends this process if a signal ends the job."""
    if not (own := current_job()):
        raise HpctuneError("only a Slurm job can run with --as-job")
    with editing_job_list(submission.kb) as jobs:  # whoever submitted this job may still hold it
        queue = jobs.queue
    with noting_signals() as signals:
        if queue and (job := _find(queue, own.id)):
            awaits_room = _Job(submission, job, signals).run()
        else:
            awaits_room = bool(queue and queue.standby == own.id and _take_over(submission, own.id))
    if signals:
        raise SystemExit(128 + signals[0])
    if awaits_room and not JobLimit().requeue():
        with editing_job_list(submission.kb) as jobs:
            if jobs.queue:
                jobs.queue.end(jobs.queue.refusal, has_failed=True)


def _find(queue: TrialQueue, job_id: str) -> TrialJob | None:
    return next((job for job in queue.jobs if job.id == job_id), None)


def _take_over(submission: Submission, own: str) -> bool:
    """The standby job's only turn. Says whether it must come back, since Slurm took no job."""
    with editing_job_list(submission.kb) as jobs, waiting_for_store(submission.kb) as store:
        if not (queue := jobs.queue) or queue.standby != own:
            return False
        queue.standby, scheduler = None, Scheduler(submission, queue, own)
        _record_lost(store, queue, scheduler.note_losses())
        plan(submission.source, store, queue, None)
        hand_out(submission.source, store, queue, scheduler)
        store.publish()
        return _stands_by(queue, scheduler, own)


def _stands_by(queue: TrialQueue, scheduler: Scheduler, own: str) -> bool:
    if scheduler.awaits_room:
        queue.standby, queue.fruitless = own, queue.fruitless + 1
    return scheduler.awaits_room


def _record_lost(store: Store, queue: TrialQueue, trials: Sequence[PlannedTrial]) -> None:
    for order in (each.order for each in trials if each.order):
        queue.fruitless = 0
        store.append(
            Observation(
                **store.stamp(),
                revision=queue.revision,
                knobs=order.knobs,
                input=order.input,
                metrics={},
                status="failed",
                phase="confirm" if order.phase == "confirm" else "explore",
                series=order.series,
                host="",
                node_type=queue.node_type or "",
                node_seconds=0,
                reason=f"{MOST_LOSSES} jobs were lost while it ran",
            )
        )


class _Job:
    def __init__(self, submission: Submission, job: TrialJob, signals: list[int]) -> None:
        self._submission, self._source, self._signals = submission, submission.source, signals
        self._id, self._size, self._seconds = job.id, job.size, job.seconds
        self._began, self._started, self._limit = time.monotonic(), time.time(), JobLimit()
        self._node_hours = NodeHours(None, 0, allocated_nodes(), time.monotonic)
        self._worker, self._resources = Worker(host_name(), node_type()), job_resources()
        self._nodes = dict(list(job_nodes().items())[: job.size.nodes])
        self._results: list[tuple[Observation, float]] = []  # each with its launcher's seconds
        self._has_begun = self._must_leave = self._awaits_room = False
        self._published = self._began

    def run(self) -> bool:
        """Says whether it must come back, since Slurm took no job."""
        try:
            queue = read_job_list(self._submission.kb).queue
            assert queue
            self._campaign, self._revision, self._size_of = self._source.load(queue, self._size)
            self._run_trials()
        except HpctuneError as error:
            if not (self._signals or isinstance(error, Interrupted)):
                self._leave(str(error))
                raise
            self._leave()
        return self._awaits_room

    def _run_trials(self) -> None:
        kb, revision = self._submission.kb.resolve(), self._revision
        folders = builds_folder(kb), trials_folder(kb)
        work = Assignment(
            self._campaign.recipe, revision.id, *folders, revision.watch, self._resources
        )
        with closing(LocalPool(work, 1, environment_for_trials())) as pool:
            outcome: Outcome | float | None = None
            while started := self._turn(outcome):
                outcome = self._measure(pool, *started)

    @property
    def _seconds_left(self) -> float:
        own = self._seconds - MARGIN_SECONDS - (time.monotonic() - self._began)
        return min(own, self._limit.seconds_left)

    def _measure(self, pool: LocalPool, trial: Trial, cutoff: float | None) -> Outcome | float:
        """The seconds that the trial has had, if the job ends before it does."""
        _log.info("trial: %s", describe(trial.knobs | trial.input))
        began = time.monotonic()
        pool.start(0, trial)
        if cutoff is not None:
            pool.cut(0, cutoff)
        while True:
            finished = pool.wait(_TICK_SECONDS)
            if self._signals:  # a program may answer the same signal by ending with status 0
                raise Interrupted("the job was told to end")
            if finished:
                break
            if self._seconds_left <= 0:
                pool.close()
                return time.monotonic() - began
        outcome = finished[1]
        self._revision.check()
        if outcome.status not in ("ok", "pruned"):
            if len(self._nodes) > 1 and not can_start_step(self._nodes, self._resources):
                raise Interrupted("the job has lost a node")
            _log.info("%s", outcome.reason)
        return outcome

    def _turn(self, outcome: Outcome | float | None) -> tuple[Trial, float | None] | None:
        """Records the latest trial, and returns the next with its cutoff."""
        submission = self._submission
        with editing_job_list(submission.kb) as jobs, waiting_for_store(submission.kb) as store:
            if not ((queue := jobs.queue) and (job := _find(queue, self._id))):
                return None
            scheduler = Scheduler(submission, queue, self._id)
            if not self._has_begun:
                self._begin(store, queue, job)
            elif outcome is not None:
                self._record(store, queue, job, outcome)
            _record_lost(store, queue, scheduler.note_losses())
            planners = plan(self._source, store, queue, None if self._must_leave else self._size)
            job.trial = None if self._must_leave else self._take(queue)
            if not job.trial:
                scheduler.remove(job, is_fruitless=self._must_leave and not self._results)
            if self._signals:  # `scancel` may be ending all of the jobs
                raise Interrupted("the job was told to end")
            spent = 0.0 if job.trial else self._node_hours.book()
            hand_out(self._source, store, queue, scheduler, spent)
            self._awaits_room = _stands_by(queue, scheduler, self._id)
            is_due = store.has_gathered or time.monotonic() - self._published > PUBLISH_SECONDS
            if is_due or not job.trial or not exists(submission.kb):
                store.publish()
                self._published = time.monotonic()
            store.sync()
            return self._prepared(job.trial, planners) if job.trial else None

    def _begin(self, store: Store, queue: TrialQueue, job: TrialJob) -> None:
        if lost := job.trial:  # Slurm has requeued this job
            lost.losses, job.trial = lost.losses + 1, None
            if lost.losses < MOST_LOSSES:
                queue.waiting.insert(0, lost)
            else:
                _record_lost(store, queue, [lost])
        self._has_begun, job.started = True, self._started
        if not queue.revision:  # the first job to start
            if queue.node_type != self._worker.node_type:
                queue.waiting = [each for each in queue.waiting if not each.order]
            queue.node_type = self._worker.node_type
            if self._resources:
                queue.limits = replace(queue.limits, cpus=self._resources.cpus)
        elif queue.node_type != self._worker.node_type:
            _log.warning("leaving, since the trials so far ran on nodes of another type")
            queue.excluded.append(self._worker.host)
            self._must_leave = True
            return
        if queue.revision not in ("", self._revision.id):
            _log.warning("the campaign has changed, which sets its earlier trials aside")
            queue.waiting = [each for each in queue.waiting if not each.order]
        queue.revision = self._revision.id
        self._source.record_plan(store, queue)

    def _record(
        self, store: Store, queue: TrialQueue, job: TrialJob, outcome: Outcome | float
    ) -> None:
        trial, job.trial = job.trial, None
        if queue.revision != self._revision.id or not (trial and trial.order):
            self._must_leave = True  # a later job has found the campaign changed
            return
        if not isinstance(outcome, Outcome):
            self._must_leave = True
            if outcome + MARGIN_SECONDS < _NEARLY_ALL * self._source.most_seconds(queue, job.size):
                _log.info("the trial has outlasted this job, and waits for a longer one")
                trial.outlasted = max(trial.outlasted, 2 * outcome)
                queue.waiting.insert(0, trial)
                return
            reason = f"it was still running after {outcome:.0f} s, at the time limit of its job"
            outcome = Outcome(status="timeout", reason=reason, at_least={"time": outcome})
        elif outcome.blames_progress and not any(o.status == "ok" for o in store.history.trials()):
            raise HpctuneError(f"{outcome.reason}\n{outcome.log}")
        workers = [self._worker]
        recorder = Recorder(self._campaign, store, workers, self._node_hours, self._resources)
        size = self._size_of(trial.order.knobs)
        observation = recorder.record(trial.order, self._worker, outcome, self._nodes, size)
        self._results.append((observation, outcome.launching))
        queue.fruitless = 0

    def _take(self, queue: TrialQueue) -> PlannedTrial | None:
        """A job that has measured nothing yet may as well try: it was made for such a trial."""
        left = self._seconds_left if self._results else math.inf
        for at, each in enumerate(queue.waiting):
            if each.order and each.size == self._size and (each.seconds or 0) < left:
                return queue.waiting.pop(at)
        return None

    def _prepared(
        self, planned: PlannedTrial, planners: Sequence[Planner]
    ) -> tuple[Trial, float | None]:
        order, host = planned.order, self._worker.host
        assert order
        planner = next(each for each in planners if each.input == order.input)
        is_exploring = order.phase == "explore"
        pace = planner.paces.of(order.knobs, host, is_exploring) if planner.paces else None
        for observation, launching in self._results:
            if observation.input == order.input:
                planner.cutoffs.note(observation, launching)
        nodes = self._nodes if self._campaign.recipe.launches else {}
        for left in trials_folder(self._submission.kb.resolve()).glob(f"{order.id}*"):
            shutil.rmtree(left, ignore_errors=True)  # by a job that was lost
        trial = Trial(order.knobs, order.input, nodes=nodes, id=order.id, pace=pace)
        return trial, planner.cutoffs.of(order.knobs, host) if is_exploring else None

    def _leave(self, failure: str = "") -> None:
        """Submits nothing, so that `scancel` can end all jobs. Any job that is left goes on."""
        with editing_job_list(self._submission.kb) as jobs:
            if (queue := jobs.queue) and (job := _find(queue, self._id)):
                scheduler = Scheduler(self._submission, queue, self._id)
                scheduler.remove(job, is_fruitless=True)
                if failure and not queue.ending:
                    queue.end(failure, has_failed=True)
                with waiting_for_store(self._submission.kb) as store:
                    if queue.ending:
                        scheduler.balance()  # which now only cancels
                    record_stop(store, queue, self._node_hours.book())
                    store.publish()
