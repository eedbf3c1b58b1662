"""The campaign loop: give each free worker a trial, and record what comes back."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from hpctune.campaign.jobs.job_limit import Durations
from hpctune.campaign.loop.allowance import Allowance, Grant
from hpctune.campaign.loop.budget import Budget
from hpctune.campaign.loop.crashes import CrashLog, Start
from hpctune.campaign.loop.dispatch import Dispatcher
from hpctune.campaign.loop.early_stop import EarlyStop
from hpctune.campaign.loop.node_health import NodeHealth, probe_model
from hpctune.campaign.loop.node_hours import NodeHours
from hpctune.campaign.loop.outages import Outages
from hpctune.campaign.loop.pacing import Paced
from hpctune.campaign.loop.planners import known_studies, open_planners
from hpctune.campaign.loop.progress import ProgressCounter, Watcher
from hpctune.campaign.loop.recorder import Recorder
from hpctune.errors import HpctuneError
from hpctune.execution.trial import (
    Executor,
    Interrupted,
    Outcome,
    Placement,
    Trial,
    Worker,
    WorkersLost,
)
from hpctune.exploration.confirmation import TYPICAL_BLOCK, TYPICAL_RUNS
from hpctune.exploration.cost.wording import ended_early_text
from hpctune.exploration.failures import to_retry
from hpctune.exploration.orders import Order
from hpctune.exploration.planner import Overrides, Planner
from hpctune.exploration.strategy import strategy_for
from hpctune.knowledge.points import Histories, StudyKey
from hpctune.knowledge.records import EndedEarly, Observation, StopReason
from hpctune.knowledge.storage.store import Store
from hpctune.spec.campaign import Campaign
from hpctune.spec.trial.resources import NodeResources
from hpctune.spec.values import Input, describe, key_of

PUBLISH_SECONDS = 30.0
_SYNC_SECONDS = 1.0
_TICK_SECONDS = 0.25
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoopHooks:
    """What the loop needs from outside, besides a store and an executor."""

    watcher: Watcher
    is_signalled: Callable[[], bool] = lambda: False
    check_sources: Callable[[], None] = lambda: None
    untracked_digests: Callable[[], dict[str, str]] = dict
    clock: Callable[[], float] = time.monotonic
    placement: Placement | None = None
    job_nodes: int = 1  # those without a worker cost too
    resources: NodeResources | None = None  # what a trial gets of each node
    job_seconds_left: Callable[[], float] = lambda: math.inf
    is_job_ending: Callable[[], bool] = lambda: False  # asked after an interruption
    allowance: Grant = lambda _: math.inf


class Loop:
    def __init__(
        self,
        campaign: Campaign,
        store: Store,
        executor: Executor,
        hooks: LoopHooks,
        retry_failed: bool = False,
    ) -> None:
        self._store, self._executor = store, executor
        self._hooks, self._clock = hooks, hooks.clock
        workers = executor.workers
        limit, spent = campaign.file.search.max_node_hours, store.history.node_seconds()
        nodes = max(hooks.job_nodes, len({worker.host for worker in workers}))
        self._node_hours = NodeHours(limit, spent, nodes, self._clock)
        self._allowance = Allowance(hooks.allowance, self._clock)
        self._recorder = Recorder(campaign, store, workers, self._node_hours, hooks.resources)
        self._crashes = CrashLog(store)
        culprits = list(map(self._record_culprit, self._crashes.culprits()))

        earlier = store.history.trials()
        self._strategy = strategy_for(campaign, store, workers, self._heartbeat)
        self._health: dict[str, NodeHealth] = {}
        self._dispatchers: dict[str, Dispatcher] = {}
        self._retracted: set[str] = set()
        self._planners: dict[StudyKey, Planner] = {}
        self._small_inputs = campaign.small_inputs
        self._open_planners(campaign, earlier, retry_failed)
        planners = self._real = [p for p in self._planners.values() if p.input in campaign.inputs]
        self._running: dict[int, tuple[Order, Trial, list[int], float]] = {}  # team, and start
        self._caveats = {""}  # of successful trials, already told
        self._confirming_trials = sum(TYPICAL_RUNS for planner in planners if planner.confirms)
        self.recorded = len(culprits)  # observations, in this run

        self._early_stop = EarlyStop(
            any(s.first_trials.any_succeeded for s in planners), self._health
        )
        for culprit in (each for each in culprits if not each.is_small):
            planner = self._planners.get((culprit.node_type, key_of(culprit.input)))
            self._early_stop.finished(culprit, bool(planner and planner.lacks_baseline(culprit)))
        self._counter = ProgressCounter(store.history.plan, earlier, planners, len(workers))
        self._budget = Budget(
            self._node_hours,
            self._allowance,
            campaign.small_inputs,
            self._counter,
            Durations(earlier),
            hooks.job_seconds_left,
            hooks.placement,
        )
        self._check_sources = Paced(hooks.check_sources, 0, self._clock)
        self._periodic = [
            Paced(store.sync, _SYNC_SECONDS, self._clock),
            Paced(self._crashes.sync, _SYNC_SECONDS, self._clock),
            Paced(store.publish, PUBLISH_SECONDS, self._clock),
            Paced(self._counter.find_best, _TICK_SECONDS, self._clock),
            Paced(self._show_progress, _TICK_SECONDS, self._clock),
        ]

    def _record_culprit(self, start: Start) -> Observation:
        outcome = self._crashes.outcome_of(start)
        _log.warning(
            "%s is recorded as failed, since %s. --retry-failed tries it again",
            describe(start.knobs | start.input),
            f"it {outcome.reason}" if outcome.at_least else outcome.reason,
        )
        order = Order(start.knobs, start.input, start.phase, start.series, id=start.id)
        self._crashes.note_end(order)
        worker = Worker(start.host, start.node_type)
        return self._recorder.record(order, worker, outcome)

    def _open_planners(self, campaign: Campaign, earlier: list[Observation], retry: bool) -> None:
        """Each node type gets its `NodeHealth`, and a study for each input."""
        history, workers = self._store.history, self._executor.workers
        studies = known_studies(campaign, history)

        def overrides(node_type: str, fields: Input, study: Histories) -> Overrides:
            return Overrides(
                required=to_retry(campaign, study, retry, self._crashes.blamed),
                suspects=self._crashes.suspects(node_type, fields),
                goal_since=history.goal_since(),
            )

        for node_type in dict.fromkeys(worker.node_type for worker in workers):
            hosts = {at: w.host for at, w in enumerate(workers) if w.node_type == node_type}
            good = [o for o in reversed(earlier) if o.status == "ok" and o.node_type == node_type]
            on_one_node = probe_model(campaign, (o for o in good if len(o.nodes) <= 1))
            health = self._health[node_type] = NodeHealth(hosts, on_one_node)
            own = open_planners(campaign, history, studies, self._strategy, node_type, overrides)
            self._planners |= own
            turns = [planner for planner in own.values() if planner.input in campaign.inputs]
            outages, placement = Outages(probe_model(campaign, good)), self._hooks.placement
            small = partial(self._strategy.due_small, node_type)
            self._dispatchers[node_type] = Dispatcher(
                turns, health, outages, workers, placement, small
            )
        self._strategy.begin(self._planners)

    def run(self) -> StopReason:
        """However it ends, what was measured is published."""
        try:
            reason = self._work()
            if reason in ("finished", "max_node_hours") and not self._running:
                self._strategy.conclude()
        except BaseException as error:
            # A signal that ends a plug-in shows as that one's failure.
            is_stopped = isinstance(error, HpctuneError) and self._hooks.is_signalled()
            if not (is_stopped or isinstance(error, Interrupted)):
                self._crashes.close(has_crashed=isinstance(error, WorkersLost))
                with suppress(HpctuneError):  # the first error is the one to tell
                    self._close("failed")
                raise
            reason = "interrupted"
        self._crashes.close(has_crashed=False)
        if reason == "interrupted" and self._hooks.is_job_ending():
            reason = "job_limit"
        self._close(reason)
        return reason

    def _close(self, reason: StopReason) -> None:
        is_cut_short = reason == "max_node_hours" and self._budget.is_bound_by_allowance
        self._recorder.close(
            reason,
            files=self._hooks.untracked_digests() if reason == "finished" else {},
            allowance=self._allowance.seconds if is_cut_short else None,
            dropped=tuple(self._strategy.dropped()),
            ended_early=tuple(filter(None, map(self._ended_early, self._planners))),
        )

    def _ended_early(self, study: StudyKey) -> EndedEarly | None:
        planner = self._planners[study]
        if not (stall := planner.stall) or planner.input in self._small_inputs:
            return None
        return EndedEarly(
            node_type=study[0],
            input=planner.input,
            stalled_for=stall.count,
            node_seconds=stall.node_seconds,
            node_seconds_saved=stall.saved,
        )

    def _work(self) -> StopReason:
        self._store.publish()
        self._early_stop.stop_if_hopeless()
        self._dispatch()
        while self._running and not self._budget.is_overrun:
            finished = self._executor.wait(_TICK_SECONDS)
            # A program may answer the same signal by ending early, with status 0.
            if self._hooks.is_signalled():
                return "interrupted"
            if finished:
                self._finish(*finished)
                self._early_stop.stop_if_hopeless()
                self._dispatch()
            elif self._hooks.job_seconds_left() <= 0:
                return "job_limit"
            for task in self._periodic:
                task()
        if self._budget.held_back_by == "job_limit":
            return "job_limit"
        self._early_stop.require_success()
        is_explored = all(planner.is_explored for planner in self._real)
        is_complete = is_explored and not self._budget.held_back_by and not self._running
        return "finished" if is_complete else "max_node_hours"

    def _dispatch(self) -> None:
        self._give_out_trials()
        while not (self._running or self._budget.held_back_by):
            inputs = (planner.input for planner in self._real)
            if not self._strategy.advance(any(map(self._budget.may_explore, inputs))):
                break
            self._give_out_trials()

    def _heartbeat(self) -> None:
        """While no trial runs: let the other ranks know that this one lives, and heed signals."""
        self._executor.wait(0)
        if self._hooks.is_signalled():
            raise Interrupted("interrupted while learning")

    def _give_out_trials(self) -> None:
        budget = self._budget
        trials = self._confirming_trials  # those of a block cannot run side by side
        budget.reserve(max(trials / len(self._executor.workers), min(trials, TYPICAL_BLOCK)))
        for planner in self._planners.values():
            planner.trials_allowed = budget.trials_allowed * len(self._executor.workers)
        for dispatcher in self._dispatchers.values():
            dispatcher.health.quarantine_suspects()
            for worker, trial in dispatcher.health.probes():
                self._start(Order(trial.knobs, trial.input, "probe"), trial, [worker])
            for order, trial, team in dispatcher.orders(budget.may_explore, self._may_start):
                if order.phase != "probe" and order.input not in self._small_inputs:
                    self._early_stop.started(order.id)
                self._start(order, trial, team)

    def _may_start(self, order: Order) -> bool:
        running = (other for other, *_ in self._running.values())
        return self._budget.may_start(order) and self._crashes.may_start(order, running)

    def _start(self, order: Order, trial: Trial, team: list[int]) -> None:
        worker = self._executor.workers[team[0]]
        planner = self._planners.get((worker.node_type, key_of(order.input)))
        if planner and planner.paces:
            pace = planner.paces.of(order.knobs, worker.host, order.phase == "explore")
            trial = replace(trial, pace=pace, allowance=self._allowance.seconds)
        self._running[team[0]] = order, trial, team, self._clock()
        self._crashes.note_start(order, worker)
        self._executor.start(team[0], trial)
        self._cut(team[0], order)

    def _cut(self, worker: int, order: Order) -> None:
        place = self._executor.workers[worker]
        if order.phase == "explore":
            cutoffs = self._planners[place.node_type, key_of(order.input)].cutoffs
            if (seconds := cutoffs.of(order.knobs, place.host)) is not None:
                self._executor.cut(worker, seconds)

    def _finish(self, number: int, outcome: Outcome) -> None:
        self._check_sources()
        order, trial, team, since = self._running.pop(number)
        worker = self._executor.workers[number]
        health = self._health[worker.node_type]
        outages = self._dispatchers[worker.node_type].outages
        has_passed = outcome.status == "ok"
        if order is outages.probe:
            may_be_the_node = health.has_several_nodes and len(trial.nodes) <= 1
            if may_be_the_node and not (has_passed or outages.probe_repeats_failure):
                health.suspect(worker.host)
            self._retract(outages.note_probe(since, has_passed, may_be_the_node), "an outage")
        elif order.phase == "probe":
            health.note_probe(worker.host, has_passed)
            if health.is_broken(worker.host):
                _log.warning(
                    "%s gets no more trials, since what has worked fails there: %s. Its failed "
                    "trials run again",
                    worker.host,
                    outcome.reason,
                )
        elif order.phase == "rebuild":
            if not has_passed:
                raise HpctuneError(f"cannot build the winner again: {outcome.explanation}")
        else:
            self._early_stop.check_progress(outcome)
            seconds = self._clock() - since
            observation = self._recorder.record(order, worker, outcome, trial.nodes)
            seconds -= observation.surplus
            self._crashes.note_end(order)
            self._counter.count(observation, seconds, len(team))
            self._budget.note(observation, seconds)
            self._take_in(observation, health, since)
            if self._planner_of(observation).cutoffs.note(observation, outcome.launching):
                for other, (running, *_) in self._running.items():
                    self._cut(other, running)
        self._dispatchers[worker.node_type].finished(order)
        for member in team:
            health.release(member)
        self._retract(health.take_unfair_failures(worker.host), f"{worker.host} was broken")
        if outages.is_on or (health.is_broken(worker.host) and health.is_all_broken):
            raise HpctuneError(
                f"what has worked now fails on every node: {outcome.explanation}\n"
                "The latest failures are set aside. Mend the cause, and run the campaign again"
            )

    def _take_in(self, observation: Observation, health: NodeHealth, since: float) -> None:
        planner = self._planner_of(observation)
        had_stalled = planner.stall
        planner.tell(observation)
        if not had_stalled and (
            ended := self._ended_early((observation.node_type, key_of(observation.input)))
        ):
            _log.info("%s", ended_early_text(ended))
        self.recorded += 1
        has_worked = planner.has_worked(observation.knobs)
        outages = self._dispatchers[observation.node_type].outages
        outages.note(observation, since, self._clock(), has_worked)
        if has_one_node := len(observation.nodes) <= 1:
            health.note(observation)
        (shown,) = self._store.history.as_shown([observation])
        if not observation.is_small:  # its failures cost only the small input
            self._early_stop.finished(shown, planner.lacks_baseline(observation))
        if observation.status == "ok" and observation.reason not in self._caveats:
            self._caveats.add(observation.reason)
            _log.warning("%s", observation.reason)
        if observation.has_failed:
            self._hooks.watcher.trial_failed(shown)
            # This one failure would change the result, so first check that the node works.
            if has_one_node and (has_worked or planner.lacks_baseline(observation)):
                health.suspect(observation.host)

    def _retract(self, failures: list[Observation], reason: str) -> None:
        if failures := [failure for failure in failures if failure.id not in self._retracted]:
            self._retracted.update(failure.id for failure in failures)
            self._recorder.retract(failures, reason)
            self._dispatchers[failures[0].node_type].outages.forget(failures)
            self._early_stop.forgive(failures)
            for failure in failures:
                self._planner_of(failure).forget(failure)

    def _planner_of(self, observation: Observation) -> Planner:
        return self._planners[observation.node_type, key_of(observation.input)]

    def _show_progress(self) -> None:
        is_confirming = any(order.phase == "confirm" for order, *_ in self._running.values())
        progress = self._counter.progress(
            is_confirming, self._budget.seconds_left, self._node_hours
        )
        self._hooks.watcher.show(progress)
