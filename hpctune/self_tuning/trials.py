"""Runs a job's campaign through the campaign loop, within what the job may spend."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hpctune.campaign.loop.progress import Progress
from hpctune.campaign.start import Request, coordinate
from hpctune.execution.executors.local import LocalPool
from hpctune.execution.executors.world import environment_for_trials
from hpctune.execution.processes.supervisor import GRACE_SECONDS
from hpctune.execution.trial import Assignment
from hpctune.exploration.revision import Revision
from hpctune.guard.channel import state
from hpctune.knowledge.records import Observation, Retraction
from hpctune.knowledge.storage.store import Store, quietly
from hpctune.self_tuning import concurrent
from hpctune.self_tuning.command import IN_TRIAL
from hpctune.self_tuning.spend import seconds_spent
from hpctune.shared_storage import exists
from hpctune.signals import WARNINGS
from hpctune.slurm.allocation import allocated_nodes, current_job
from hpctune.spec.campaign import Campaign
from hpctune.spec.trial.containers import forwarded

_SIGNALLED = "signal-"  # with its number: a task's confining wrapper notes a warning so
_AFTER_SECONDS = 0.4  # to publish, choose and start the real run


class Limits:
    """The campaign loop's allowance: the job's seconds, and a number of trials."""

    def __init__(
        self, allowed: Callable[[Sequence[Observation]], float], most_trials: float
    ) -> None:
        """`allowed` follows from this job's trials."""
        self._allowed, self._most_trials = allowed, most_trials
        self._began = seconds_spent()
        self.trials: Sequence[Observation] = ()
        self.neighbour: str | None = None  # a program that has started beside the trials

    def __call__(self, trials: Sequence[Observation]) -> float:
        self.trials, now = trials, seconds_spent()
        end = self._allowed(trials) - _AFTER_SECONDS
        if not trials:
            return end - min(GRACE_SECONDS, end / 5) - self._began
        self.neighbour = self.neighbour or concurrent.other_program()
        lengths = [trial.node_seconds / allocated_nodes() - trial.surplus for trial in trials]
        ending = min(max(lengths[-1] + trials[-1].surplus - trials[-1].elapsed, 0), GRACE_SECONDS)
        if self.neighbour or len(trials) >= self._most_trials:
            return 0
        rest = (self._most_trials - len(trials) + 1) * max(lengths) + 1
        return min(end - ending, now + rest) - self._began


@dataclass(frozen=True, kw_only=True)
class _JobRequest(Request):
    campaign: Campaign
    own_revision: Revision
    own_store: Store
    limits: Limits

    def prepare(self, may_submit: bool = False) -> tuple[Campaign, Path, Revision]:
        return self.campaign, self.own_store.kb, self.own_revision

    def store(self, kb: Path) -> Store:
        return self.own_store

    def allowance(self, trials: Sequence[Observation]) -> float:
        _pass_on_warning(trials, self.own_store.trials)
        return self.limits(trials)


class _Unwatched:
    def trial_failed(self, observation: Observation) -> None:
        """The summary counts it."""

    def show(self, progress: Progress) -> None:
        """A job's log has no use for a bar."""


def run_trials(
    campaign: Campaign, revision: Revision, store: Store, limits: Limits, share: float
) -> None:
    """Ends this process if a signal ends the trials. With a `share`, it may raise RunTooShort."""
    baseline = [trial for trial in store.history.unretracted() if trial.knobs == campaign.baseline]
    request = _JobRequest(
        campaign.path,
        retry_failed=bool(baseline) and all(trial.has_failed for trial in baseline),
        campaign=campaign,
        own_revision=revision,
        own_store=store,
        limits=limits,
    )
    with quietly():
        result = coordinate(
            request, _Unwatched(), lambda work: _open_pool(replace(work, share=share))
        )
    if result.exit_status > 128:
        raise SystemExit(result.exit_status)
    if limits.neighbour:
        with store:
            disturbed = (limits.trials[-1].id,)
            reason = f"{limits.neighbour} ran beside it"
            store.append(Retraction(**store.stamp(), observations=disturbed, reason=reason))


def trial_environment() -> dict[str, str]:
    env, job = environment_for_trials() | {IN_TRIAL: "1"}, current_job()
    env |= forwarded({IN_TRIAL: "1"}, env)
    return env | {"SLURM_OVERLAP": "1"} if job and job.step else env


def _open_pool(assignment: Assignment) -> LocalPool:
    pool = LocalPool(assignment, 1, trial_environment())
    pool.set_soft_limits(state.limits)
    return pool


def _pass_on_warning(trials: Sequence[Observation], scratch: Path) -> None:
    """Without `B:`, sbatch's --signal goes only to the job's steps, and so to a trial."""
    for number in WARNINGS if state.guard and current_job() else ():
        has_died = any(trial.exit_status == 128 + number for trial in trials[-1:])
        if has_died or exists(scratch / f"{_SIGNALLED}{number:d}"):
            raise SystemExit(128 + number)  # the guard passes it on
