"""One run of a campaign: on this machine, or on the MPI ranks that it was started on."""

import logging
import math
import shutil
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from hpctune.campaign.doubts import warn_of_doubts
from hpctune.campaign.jobs.job_limit import JobLimit
from hpctune.campaign.jobs.job_list import read_job_list
from hpctune.campaign.jobs.stopping import refuse_beside_trial_jobs
from hpctune.campaign.loop.progress import Watcher
from hpctune.campaign.loop.trial_loop import Loop, LoopHooks
from hpctune.campaign.own_launchers import needs_whole_job
from hpctune.campaign.preflight import check_machine, check_parallel, fitted
from hpctune.campaign.status import Status, status_of
from hpctune.errors import BadInput
from hpctune.execution.energy import energy_problem
from hpctune.execution.executors.slurm_steps import StepPool
from hpctune.execution.suspension import running_clock
from hpctune.execution.trial import Assignment, Executor
from hpctune.exploration.plan_record import record_plan
from hpctune.exploration.programs import identify_programs
from hpctune.exploration.resumption import clear_abandoned_trials, forgive_failures, warn_of_changes
from hpctune.exploration.revision import Revision
from hpctune.knowledge.history import History, load_history
from hpctune.knowledge.records import Observation
from hpctune.knowledge.storage.arrays import Damaged
from hpctune.knowledge.storage.journal import journal_sizes
from hpctune.knowledge.storage.paths import (
    builds_folder,
    journal_folder,
    lease_folder,
)
from hpctune.knowledge.storage.store import Store
from hpctune.lease import Lease
from hpctune.signals import noting_signals
from hpctune.slurm.allocation import (
    allocated_nodes,
    current_allocation,
    current_job,
    gpus_on_node,
    is_on_allocated_node,
)
from hpctune.slurm.resources import job_resources
from hpctune.spec.campaign import Campaign, load_campaign
from hpctune.spec.trial.resources import Allocation, NodeResources

HPCTUNE = (sys.executable, "-P", "-m", "hpctune")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    file: Path
    kb: Path | None = None
    workers: int = 1  # on each node
    retry_failed: bool = False

    def words(self) -> list[str]:
        """The arguments of hpctune that make this request, but for --kb and --retry-failed."""
        return ["campaign", "run", str(self.file.absolute()), f"--workers={self.workers}"]

    def command(self, kb: Path, words: Sequence[str] = ()) -> list[str]:
        """One that makes this request from any folder. `words` stand in for its own."""
        hpctune = [*HPCTUNE, *(words or self.words())]
        return [*hpctune, f"--kb={kb.absolute()}", *["--retry-failed"] * self.retry_failed]

    def load(self) -> Campaign:
        return load_campaign(self.file)

    def revision(self, campaign: Campaign) -> Revision:
        return Revision(campaign)

    def store(self, kb: Path) -> Store:
        refuse_beside_trial_jobs(kb)
        return Store(kb)

    def allowance(self, trials: Sequence[Observation]) -> float:
        """The seconds that `coordinate` may take. Asked again after each trial of this run."""
        return math.inf

    def uses_steps(self) -> bool:
        return bool(current_allocation() and self.load().recipe.launches)

    def needs_whole_job(self) -> bool:
        return bool(current_job()) and needs_whole_job(self.load().recipe)

    def prepare(self, may_submit: bool = False) -> tuple[Campaign, Path, Revision]:
        """Raises BadInput for whatever can be found wrong without running a trial.

        `may_submit` says that the trials may run in a later job, on other nodes than this.
        """
        campaign = self.load()
        kb = self.kb_for(campaign)
        campaign = fitted(campaign, None)
        check_machine(campaign, kb)
        check_parallel(campaign, self.workers)
        is_for_other_nodes = may_submit and self.workers == 1 and shutil.which("sbatch")
        if not is_for_other_nodes and (problem := self._energy_problem(campaign)):
            raise BadInput(f"{campaign.path.name}: {problem}")
        identify_programs(revision := self.revision(campaign), campaign, kb)
        return campaign, kb, revision

    def _energy_problem(self, campaign: Campaign) -> str:
        recipe = campaign.recipe
        return energy_problem(recipe, self.workers) if recipe.measures_energy else ""

    def kb_for(self, campaign: Campaign) -> Path:
        kb = self.kb or Path(f"{campaign.name}.h5")
        if not kb.name or kb.is_dir():
            raise BadInput(f"--kb must name a file, and {kb} is a folder")
        return kb

    def for_executor(self, campaign: Campaign, executor: Executor) -> Campaign:
        """The campaign, now that its nodes are known."""
        return fitted(campaign, _allocation(campaign, executor))

    def preview(self) -> tuple[Campaign, Path, Revision, History]:
        """`prepare`, and the warnings that the run would give, while nothing is spent yet."""
        campaign, kb, revision = self.prepare(may_submit=True)
        if problem := self._energy_problem(campaign):
            _log.warning(
                "on this machine, %s. A submitted job checks its own nodes before any trial; to "
                "know beforehand, run `srun --exclusive hpctune doctor`",
                problem,
            )
        warn_of_doubts(campaign)
        history = History()
        if journal_sizes(journal_folder(kb.resolve())):
            with suppress(Damaged):  # the run rebuilds it
                history = load_history(kb)
        elif kb.exists():
            history = load_history(kb)
        warn_of_changes(history, campaign, revision, None)
        owner = Lease(lease_folder(kb.resolve())).holder()
        jobs = read_job_list(kb)
        if owner and not (owner.job and owner.job.id in (*jobs.campaign_jobs, *jobs.trial_jobs)):
            _log.warning("a campaign is running on %s, and must end first: %s", kb, owner)
        return campaign, kb, revision, history


@dataclass(frozen=True)
class Result:
    status: Status
    exit_status: int
    ran_out: JobLimit | None = None  # set if the job ended a campaign that was getting on


def coordinate(
    request: Request, watcher: Watcher, open_executor: Callable[[Assignment], Executor]
) -> Result:
    """Runs the campaign's loop in this process, and its trials wherever the executor does."""
    began = time.monotonic()
    campaign, kb, revision = request.prepare()
    warn_of_doubts(campaign)
    with noting_signals() as signals, request.store(kb) as store, running_clock() as clock:
        builds, trials = builds_folder(store.kb), store.trials
        resources = _resources(campaign)
        assignment = Assignment(
            campaign.recipe, revision.id, builds, trials, revision.watch, resources
        )
        with closing(open_executor(assignment)) as executor:
            if not (isinstance(executor, StepPool) or is_on_allocated_node()):
                resources = None  # in the shell of salloc, the trials run outside the job's nodes
            check_parallel(campaign, len(executor.workers))
            campaign = request.for_executor(campaign, executor)
            warn_of_changes(store.history, campaign, revision, request.workers)
            record_plan(store, campaign, revision)
            clear_abandoned_trials(store)
            if request.retry_failed:
                forgive_failures(store)
            _announce(campaign, store, executor)
            limit, preparing = JobLimit(), time.monotonic() - began
            hooks = LoopHooks(
                watcher,
                is_signalled=lambda: limit.must_stop(signals),
                check_sources=_source_check(campaign, store, revision),
                untracked_digests=revision.untracked_digests,
                clock=clock,
                placement=_placement(campaign, executor),
                job_nodes=allocated_nodes(),
                resources=resources,
                job_seconds_left=lambda: limit.seconds_left,
                is_job_ending=lambda: limit.explains(signals),
                allowance=lambda trials: request.allowance(trials) - preparing,
            )
            loop = Loop(campaign, store, executor, hooks, request.retry_failed)
            reason = loop.run()
    status = status_of(store.history, kb, running=None)
    if reason == "job_limit":
        if not loop.recorded:
            _log.error(
                "no trial finished in this job, so it is not requeued. Give it more time, or set "
                "a timeout under [trial]"
            )
        return Result(status, 1, limit if loop.recorded else None)
    if reason == "interrupted":
        return Result(status, 128 + (signals[0] if signals else signal.SIGTERM))
    return Result(
        status, 0 if status.trials["ok"] > sum(small.ok for small in status.small_inputs) else 1
    )


def _source_check(campaign: Campaign, store: Store, revision: Revision) -> Callable[[], None]:
    """For after each trial. Only the first shows what a build in the campaign's folder makes."""
    awaits_build = campaign.recipe.builds_in_place and campaign.trials_compete

    def check() -> None:
        nonlocal awaits_build
        revision.check()
        if awaits_build:
            awaits_build = False
            identify_programs(built := Revision(campaign), campaign, store.kb)
            if built.id == revision.id:
                record_plan(store, campaign, built)

    return check


def _resources(campaign: Campaign) -> NodeResources | None:
    """What a trial gets of each of its nodes."""
    resources, job = job_resources(), current_job()
    if not (resources and job) or campaign.recipe.launches:
        return resources
    if job.step:  # the trials run within this step, which may have fewer GPUs than its job
        resources = replace(resources, gpus=resources.gpus and min(gpus_on_node(), resources.gpus))
    return replace(resources, gpu_binding="")


def _placement(campaign: Campaign, executor: Executor) -> StepPool | None:
    return executor if isinstance(executor, StepPool) and campaign.recipe.launches else None


def _allocation(campaign: Campaign, executor: Executor) -> Allocation | None:
    if placement := _placement(campaign, executor):
        return placement.allocation
    if campaign.recipe.launcher:  # it may oversubscribe, or have a list of hosts
        return None
    resources, cpus = _resources(campaign), min(worker.cpus for worker in executor.workers)
    return Allocation.of([min(cpus, resources.cpus) if resources else cpus], resources)


def _announce(campaign: Campaign, store: Store, executor: Executor) -> None:
    hosts = list(dict.fromkeys(worker.host for worker in executor.workers))
    widths = {(worker.node_type, worker.cpus) for worker in executor.workers}
    if len(widths) > len(dict(widths)) and not _placement(campaign, executor):
        _log.warning(
            "the job has more CPUs on some nodes than on others, so timings may not compare; "
            "submit it with --exclusive or --ntasks-per-node"
        )
    earlier = len(store.history.trials())
    _log.info(
        "%s: %s configurations, %s%d at a time on %s (%d CPUs a node)%s",
        campaign.name,
        f"{sum(store.history.plan.planned):,}",
        "up to " if _placement(campaign, executor) else "",
        len(executor.workers),
        ", ".join(hosts) if len(hosts) <= 4 else f"{len(hosts)} nodes",
        min(worker.cpus for worker in executor.workers),
        f"; resuming after {earlier:,} trials" if earlier else "",
    )
