"""The campaign loop: give each free worker a trial, and record what comes back."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from hpctune.campaign.confirmation import TYPICAL_RUNS
from hpctune.campaign.crew import Crew, probe_model
from hpctune.campaign.dispatch import Dispatcher
from hpctune.campaign.failures import FIRST_TRIALS, FirstTrials, explain
from hpctune.campaign.job_limit import Durations
from hpctune.campaign.pacing import Paced
from hpctune.campaign.progress import Tally, Watcher
from hpctune.campaign.spending import Spending
from hpctune.campaign.strategy import strategy_for
from hpctune.campaign.study import Order, Study
from hpctune.errors import HpctuneError
from hpctune.execution.trial import Executor, Interrupted, Outcome, Placement, Worker
from hpctune.knowledge.paths import trials_folder
from hpctune.knowledge.records import Observation, Retraction, Stop, StopReason
from hpctune.knowledge.store import Store
from hpctune.spec.campaign import Campaign
from hpctune.spec.values import key_of

PUBLISH_SECONDS = 30.0
_SYNC_SECONDS = 1.0
_TICK_SECONDS = 0.25
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Surroundings:
    """What the loop needs from outside, besides a store and an executor."""

    watcher: Watcher
    is_signalled: Callable[[], bool] = lambda: False
    check_sources: Callable[[], None] = lambda: None
    clock: Callable[[], float] = time.monotonic
    placement: Placement | None = None
    job_seconds_left: Callable[[], float] = lambda: math.inf
    is_job_ending: Callable[[], bool] = lambda: False  # asked after an interruption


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
        known, earlier = store.history.studies(), store.history.trials()
        self._crews: dict[str, Crew] = {}
        self._dispatchers: list[Dispatcher] = []
        self._studies = {}
        self._strategy = strategy_for(campaign, store, executor.workers, self._pulse)
        for kind in dict.fromkeys(worker.node_type for worker in executor.workers):
            hosts = {at: w.host for at, w in enumerate(executor.workers) if w.node_type == kind}
            good = (o for o in reversed(earlier) if o.status == "ok" and o.node_type == kind)
            crew = self._crews[kind] = Crew(hosts, probe_model(campaign, good))
            turns = []
            for at, fields in enumerate(campaign.inputs):
                key = (kind, key_of(fields))
                search = partial(self._strategy.search_for, kind, at)
                turns.append(
                    Study(campaign, self._summary, at, known.get(key, {}), retry_failed, search)
                )
                self._studies[key] = turns[-1]
            self._dispatchers.append(
                Dispatcher(turns, crew, executor.workers, surroundings.placement)
            )
        self._strategy.begin(self._studies)
        studies = list(self._studies.values())
        self._first_trials = FirstTrials(any(s.first_trials.any_succeeded for s in studies))
        self._running: dict[int, tuple[Order, list[int], float]] = {}  # its team, and its start
        self._failures: list[Observation] = []
        self._caveats = {""}  # of successful trials, already told
        self._lost_baselines: list[Observation] = []

        self._workers_on = Counter(worker.host for worker in executor.workers)
        limit, spent = campaign.file.search.max_node_hours, store.history.node_seconds()
        self._spending = Spending(limit, spent, len(self._workers_on), self._clock)
        self._confirming_trials = sum(TYPICAL_RUNS for study in studies if study.confirms)
        self._may_explore = True
        self._held_back_by: StopReason | None = None
        self._durations = Durations(earlier)
        self.recorded = 0  # observations, in this run
        self._tally = Tally(earlier, studies, len(executor.workers))
        self._check_sources = Paced(surroundings.check_sources, 0, self._clock)
        self._chores = [
            Paced(store.sync, _SYNC_SECONDS, self._clock),
            Paced(store.publish, PUBLISH_SECONDS, self._clock),
            Paced(self._show_progress, _TICK_SECONDS, self._clock),
        ]
        if not campaign.recipe.is_training:
            self._chores.insert(-1, Paced(self._tally.find_best, _TICK_SECONDS, self._clock))

    def run(self) -> StopReason:
        """However it ends, what was measured is published."""
        try:
            reason = self._work()
            if reason in ("finished", "max_node_hours") and not self._running:
                self._strategy.conclude()
        except BaseException as error:
            # A signal that ends a plug-in shows as that one's failure.
            is_stopped = isinstance(error, HpctuneError) and self._outside.is_signalled()
            if not (is_stopped or isinstance(error, Interrupted)):
                with suppress(HpctuneError):  # the first error is the one to tell
                    self._stop("failed")
                raise
            reason = "interrupted"
        if reason == "interrupted" and self._outside.is_job_ending():
            reason = "job_limit"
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
                self._finish(*finished)
                self._stop_if_hopeless()
                self._dispatch()
            elif self._outside.job_seconds_left() <= 0:
                return "job_limit"
            for chore in self._chores:
                chore()
        if self._held_back_by == "job_limit":
            return "job_limit"
        if self._failures and not self._first_trials.any_succeeded:
            raise HpctuneError(f"no trial succeeded:\n{explain(self._failures)}")
        is_explored = all(study.is_explored for study in self._studies.values())
        is_complete = is_explored and not self._held_back_by and not self._running
        return "finished" if is_complete else "max_node_hours"

    def _dispatch(self) -> None:
        self._give_out_trials()
        while not (self._running or self._held_back_by) and self._strategy.advance(
            self._may_explore
        ):
            self._give_out_trials()

    def _pulse(self) -> None:
        """While no trial runs: let the other ranks know that this one lives, and heed signals."""
        self._executor.wait(0)
        if self._outside.is_signalled():
            raise Interrupted("interrupted while learning")

    def _give_out_trials(self) -> None:
        seconds = self._tally.trial_seconds or 0.0
        reserve = seconds * self._confirming_trials / len(self._executor.workers)
        self._may_explore &= self._spending.affords(seconds, reserve)
        for dispatcher in self._dispatchers:
            dispatcher.crew.idle_count()
            for worker, trial in dispatcher.crew.probes():
                self._start(Order(trial, "probe"), [worker])
            for order, team in dispatcher.orders(self._may_explore, self._may_start):
                self._first_trials.started(order.trial.id)
                self._start(order, team)

    def _may_start(self, order: Order) -> bool:
        if order.purpose == "rebuild":
            return True
        placement = self._outside.placement
        # A job that has measured nothing yet may as well try: the next would have no more time.
        seconds = self._durations.expected(order.trial, is_hopeful=not self.recorded)
        # Proposing the first trial may itself use up a small limit.
        if (usual := self._tally.trial_seconds) is not None and not self._spending.affords(usual):
            self._held_back_by = "max_node_hours"
        elif seconds >= self._outside.job_seconds_left() or (placement and placement.is_used_up):
            self._held_back_by = self._held_back_by or "job_limit"
        return not self._held_back_by

    def _start(self, order: Order, team: list[int]) -> None:
        self._running[team[0]] = order, team, self._clock()
        self._executor.start(team[0], order.trial)
        self._cut(team[0], order)

    def _cut(self, worker: int, order: Order) -> None:
        kind, trial = self._executor.workers[worker].node_type, order.trial
        if order.purpose == "explore":
            seconds = self._studies[kind, key_of(trial.input)].cutoffs.of(trial.knobs)
            if seconds is not None:
                self._executor.cut(worker, seconds)

    def _finish(self, number: int, outcome: Outcome) -> None:
        self._check_sources()
        (order, team, since), worker = self._running.pop(number), self._executor.workers[number]
        crew = self._crews[worker.node_type]
        if order.purpose == "probe":
            crew.note_probe(worker.host, has_passed=outcome.status == "ok")
            if crew.is_broken(worker.host):
                _log.warning(
                    "%s gets no more trials, since what has worked fails there: %s. Its failed "
                    "trials run again",
                    worker.host,
                    outcome.reason,
                )
        elif order.purpose == "rebuild":
            if outcome.status != "ok":
                raise HpctuneError(
                    f"cannot build the winner again: {outcome.reason}\n{outcome.log}"
                )
        else:
            observation = self._observation(order, worker, outcome)
            self._tally.count(self._clock() - since, len(team))
            self._durations.note(observation, self._clock() - since)
            self._record(observation, crew)
            if self._study_of(observation).cutoffs.note(observation, outcome.launching):
                for other, (running, *_) in self._running.items():
                    self._cut(other, running)
        for member in team:
            crew.release(member)
        self._retract(crew.take_unfair_failures(worker.host))
        if crew.is_broken(worker.host) and crew.is_all_broken:
            raise HpctuneError(
                f"what has worked now fails on every node: {outcome.reason}\n{outcome.log}"
            )

    def _record(self, observation: Observation, crew: Crew) -> None:
        self._store.append(observation)
        study = self._study_of(observation)
        study.record(observation)
        self.recorded += 1
        if has_one_node := len(observation.nodes) <= 1:
            crew.note(observation)
        self._first_trials.finished(observation)
        if observation.status == "ok" and observation.reason not in self._caveats:
            self._caveats.add(observation.reason)
            _log.warning("%s", observation.reason)
        if observation.has_failed:
            self._failures.append(observation)
            self._outside.watcher.trial_failed(observation)
            if study.lacks_baseline(observation):
                self._lost_baselines.append(observation)
            # What hangs on one failure is worth a probe at once.
            is_telling = study.lacks_baseline(observation) or study.has_worked(observation.knobs)
            if is_telling and has_one_node:
                crew.suspect(observation.host)

    def _retract(self, failures: list[Observation]) -> None:
        if failures:
            ids, reason = tuple(o.id for o in failures), f"{failures[0].host} was broken"
            self._store.append(Retraction(**self._store.stamp(), observations=ids, reason=reason))
            for failure in failures:
                self._study_of(failure).forget(failure)
            self._lost_baselines = [o for o in self._lost_baselines if o.id not in ids]

    def _stop_if_hopeless(self) -> None:
        for lost in self._lost_baselines:
            if not self._crews[lost.node_type].is_suspect(lost.host):
                raise HpctuneError(
                    f"the baseline failed, and the goal refers to it:\n{explain([lost])}"
                )
        if self._first_trials.all_failed:
            raise HpctuneError(
                f"the first {FIRST_TRIALS} trials all failed, so the campaign stopped early "
                f"(run it again to go on):\n{explain(self._failures)}"
            )

    def _observation(self, order: Order, worker: Worker, outcome: Outcome) -> Observation:
        trial = order.trial
        kept = str(trials_folder(self._store.kb) / trial.id) if outcome.kept_trial_dir else ""
        return Observation(
            id=trial.id,
            time=self._store.stamp()["time"],
            revision=self._summary.revision,
            knobs=trial.knobs,
            input=trial.input,
            metrics=outcome.metrics,
            status=outcome.status,
            phase="confirm" if order.purpose == "confirm" else "explore",
            series=order.series,
            host=worker.host,
            node_type=worker.node_type,
            workers=self._workers_on[worker.host],
            node_seconds=self._spending.book(),
            exit_status=outcome.exit_status,
            timeout=self._campaign.recipe.timeout,
            reason=outcome.reason,
            log=outcome.log,
            recording=outcome.recording,
            build=outcome.build,
            trial_dir=kept,
            nodes=tuple(trial.nodes),
        )

    def _study_of(self, observation: Observation) -> Study:
        return self._studies[observation.node_type, key_of(observation.input)]

    def _stop(self, reason: StopReason) -> None:
        spent, revision = self._spending.book(), self._summary.revision
        self._store.append(
            Stop(**self._store.stamp(), revision=revision, reason=reason, node_seconds=spent)
        )
        self._store.publish()

    def _show_progress(self) -> None:
        is_confirming = any(order.purpose == "confirm" for order, *_ in self._running.values())
        left = self._spending.seconds_left
        self._outside.watcher.show(self._tally.progress(len(self._running), is_confirming, left))
