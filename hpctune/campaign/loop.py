"""The campaign loop: give each free worker a trial, and record what comes back."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from hpctune.campaign.confirmation import TYPICAL_RUNS
from hpctune.campaign.failures import FIRST_TRIALS, FirstTrials, explain
from hpctune.campaign.pacing import Paced
from hpctune.campaign.progress import Progress, Watcher
from hpctune.campaign.spending import Spending
from hpctune.campaign.study import Study
from hpctune.errors import HpctuneError
from hpctune.execution.trial import Executor, Interrupted, Outcome, Trial
from hpctune.knowledge.paths import trials_folder
from hpctune.knowledge.records import Observation, Phase, Stop, StopReason
from hpctune.knowledge.store import Store
from hpctune.knowledge.winner import Winner, find_winner
from hpctune.spec.campaign import Campaign
from hpctune.spec.values import key_of

PUBLISH_SECONDS = 30.0
_SYNC_SECONDS = 1.0
_TICK_SECONDS = 0.25


@dataclass(frozen=True)
class Surroundings:
    """What the loop needs from outside, besides a store and an executor."""

    watcher: Watcher
    is_signalled: Callable[[], bool] = lambda: False
    check_sources: Callable[[], None] = lambda: None
    clock: Callable[[], float] = time.monotonic


@dataclass(frozen=True)
class _Running:
    study: Study
    trial: Trial
    phase: Phase
    since: float


class Loop:
    def __init__(
        self,
        campaign: Campaign,
        store: Store,
        executor: Executor,
        surroundings: Surroundings,
        retry_failed: bool = False,
    ) -> None:
        self._campaign, self._store, self._executor = campaign, store, executor
        self._outside, self._clock = surroundings, surroundings.clock
        self._summary = store.history.plan.summary
        known = store.history.studies()
        self._idle: dict[str, deque[int]] = {}
        for number, worker in enumerate(executor.workers):
            self._idle.setdefault(worker.node_type, deque()).append(number)
        self._turns = {
            kind: deque(
                Study(
                    campaign, self._summary, at, known.get((kind, key_of(fields)), {}), retry_failed
                )
                for at, fields in enumerate(campaign.inputs)
            )
            for kind in self._idle
        }
        self._studies = [study for turns in self._turns.values() for study in turns]
        self._first_trials = FirstTrials(any(s.first_trials.any_succeeded for s in self._studies))
        self._running: dict[int, _Running] = {}
        self._failures: list[Observation] = []

        earlier = store.history.observations()
        self._done = len(earlier)
        self._busy_seconds = sum(o.metrics.get("time", 0.0) for o in earlier)
        self._best: Winner | None = None
        self._best_as_of = -1
        nodes = len({worker.host for worker in executor.workers})
        limit, spent = campaign.file.search.max_node_hours, store.history.node_seconds()
        self._spending = Spending(limit, spent, nodes, self._clock)
        self._may_explore = self._may_confirm = True
        self._check_sources = Paced(surroundings.check_sources, 0, self._clock)
        self._chores = [
            Paced(store.sync, _SYNC_SECONDS, self._clock),
            Paced(store.publish, PUBLISH_SECONDS, self._clock),
            Paced(self._find_best, _TICK_SECONDS, self._clock),
            Paced(self._show_progress, _TICK_SECONDS, self._clock),
        ]

    def run(self) -> StopReason:
        """However it ends, what was measured is published."""
        try:
            reason = self._work()
        except Interrupted:
            reason = "interrupted"
        except BaseException:
            with suppress(HpctuneError):  # the first error is the one to tell
                self._stop("failed")
            raise
        self._stop(reason)
        return reason

    def _work(self) -> StopReason:
        self._store.publish()
        self._dispatch()
        while self._running and not self._spending.is_overrun:
            finished = self._executor.wait(_TICK_SECONDS)
            # A program may answer the same signal by ending early, with status 0.
            if self._outside.is_signalled():
                return "interrupted"
            if finished:
                self._record(*finished)
                self._dispatch()
            for chore in self._chores:
                chore()
        if self._failures and not self._first_trials.any_succeeded:
            raise HpctuneError(f"no trial succeeded:\n{explain(self._failures)}")
        is_explored = all(study.is_explored for study in self._studies)
        is_cut_short = (
            self._running or not self._may_confirm or not (self._may_explore or is_explored)
        )
        return "max_node_hours" if is_cut_short else "finished"

    def _dispatch(self) -> None:
        seconds = self._trial_seconds or 0.0
        confirming = sum(TYPICAL_RUNS for study in self._studies if study.confirms)
        reserve = seconds * confirming / len(self._executor.workers)
        self._may_explore &= self._spending.affords(seconds, reserve)
        for kind, idle in self._idle.items():
            while idle and (running := self._next_trial(self._turns[kind], len(idle))):
                if not self._spending.affords(seconds):
                    self._may_confirm = False
                    return
                self._first_trials.started(running.trial.id)
                self._running[idle[0]] = running
                self._executor.start(idle.popleft(), running.trial)

    def _next_trial(self, turns: deque[Study], workers: int) -> _Running | None:
        for _ in range(len(turns) if self._may_confirm else 0):
            turns.rotate(-1)
            if proposal := turns[-1].next_trial(self._may_explore, workers):
                return _Running(turns[-1], *proposal, since=self._clock())
        return None

    def _record(self, number: int, outcome: Outcome) -> None:
        self._check_sources()
        running, worker = self._running.pop(number), self._executor.workers[number]
        trial = running.trial
        observation = Observation(
            id=trial.id,
            time=self._store.stamp()["time"],
            revision=self._summary.revision,
            knobs=trial.knobs,
            input=trial.input,
            metrics=outcome.metrics,
            status=outcome.status,
            phase=running.phase,
            host=worker.host,
            node_type=worker.node_type,
            node_seconds=self._spending.book(),
            exit_status=outcome.exit_status,
            timeout=self._campaign.recipe.timeout,
            reason=outcome.reason,
            log=outcome.log,
            build=outcome.build,
            trial_dir=str(trials_folder(self._store.kb) / trial.id)
            if outcome.kept_trial_dir
            else "",
        )
        self._store.append(observation)
        self._idle[worker.node_type].append(number)
        self._done += 1
        self._busy_seconds += self._clock() - running.since
        running.study.record(observation)
        self._first_trials.finished(observation)
        if observation.status != "ok":
            self._judge_failure(observation, running.study)

    def _judge_failure(self, observation: Observation, study: Study) -> None:
        self._failures.append(observation)
        self._outside.watcher.trial_failed(observation)
        if study.lacks_baseline(observation):
            raise HpctuneError(
                f"the baseline failed, and the goal refers to it:\n{explain([observation])}"
            )
        if self._first_trials.all_failed:
            raise HpctuneError(
                f"the first {FIRST_TRIALS} trials all failed, so the campaign stopped early "
                f"(run it again to go on):\n{explain(self._failures)}"
            )

    def _stop(self, reason: StopReason) -> None:
        spent, revision = self._spending.book(), self._summary.revision
        self._store.append(
            Stop(**self._store.stamp(), revision=revision, reason=reason, node_seconds=spent)
        )
        self._store.publish()

    @property
    def _trial_seconds(self) -> float | None:
        return self._busy_seconds / self._done if self._done else None

    def _find_best(self) -> None:
        if self._best_as_of != self._done:
            self._best_as_of = self._done
            self._best = find_winner(self._studies[0].points(), self._summary.goal)

    def _show_progress(self) -> None:
        left = len(self._running) + sum(study.trials_left for study in self._studies)
        seconds = self._trial_seconds
        if seconds is not None:
            turns = -(-left // len(self._executor.workers))
            seconds = max(min(seconds * turns, self._spending.seconds_left), 0.0)
        is_confirming = any(running.phase == "confirm" for running in self._running.values())
        progress = Progress(self._done, self._done + left, seconds, is_confirming, self._best)
        self._outside.watcher.show(progress)
