"""A campaign's next trials, from its records and from the trials that are under way."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hpctune.campaign.jobs.job_list import (
    FINISHED,
    OUT_OF_NODE_HOURS,
    JobSize,
    PlannedTrial,
    TrialQueue,
)
from hpctune.campaign.loop.planners import known_studies, open_planners
from hpctune.campaign.trial_jobs.durations import expected_seconds
from hpctune.campaign.trial_jobs.sizes import job_size
from hpctune.campaign.trial_jobs.submission import Loaded
from hpctune.errors import BadInput, blame
from hpctune.execution.energy import energy_problem
from hpctune.execution.trial import Worker
from hpctune.exploration.confirmation import MAX_WINNER_RUNS
from hpctune.exploration.failures import FIRST_TRIALS, explain, to_retry
from hpctune.exploration.first_design import is_sweep
from hpctune.exploration.orders import Order
from hpctune.exploration.plan_record import record_plan
from hpctune.exploration.planner import Overrides, Planner
from hpctune.exploration.revision import Revision
from hpctune.exploration.strategy import Strategy, strategy_for
from hpctune.knowledge.points import Histories, has_worked
from hpctune.knowledge.records import Observation
from hpctune.knowledge.storage.store import Store
from hpctune.spec.campaign import Campaign
from hpctune.spec.values import Input, Key

_FIRST_SECONDS = 1800.0
# Trials that are chosen ahead, so that a job finds more of its own size. A search that proposes
# far ahead cannot use the results in between, which costs a sweep nothing.
_AHEAD_IN_SEARCH, _AHEAD_IN_SWEEP = 8, 64


@dataclass(frozen=True)
class CampaignTrials:
    """The `TrialSource` of `campaign submit --jobs`."""

    campaign: Campaign
    revision: Revision
    max_jobs: int
    retry_failed: bool
    whole_job: int  # the nodes of a command that starts its own tasks; else 0

    def load(self, queue: TrialQueue, size: JobSize) -> Loaded:
        recipe = self.campaign.recipe
        if recipe.measures_energy and (problem := energy_problem(recipe)):
            raise BadInput(problem)
        return Loaded(self.campaign, self.revision)

    def record_plan(self, store: Store, queue: TrialQueue) -> None:
        record_plan(store, self._fitted(queue), self.revision)

    def most_seconds(self, queue: TrialQueue, size: JobSize) -> float:
        return queue.limits.seconds or math.inf

    def first_seconds(self, queue: TrialQueue) -> float:
        recipe = self.campaign.recipe
        is_bounded = recipe.timeout and not recipe.build
        return min(_FIRST_SECONDS, (recipe.timeout or 0) + 120) if is_bounded else _FIRST_SECONDS

    def plan(self, store: Store, queue: TrialQueue, here: JobSize | None) -> Sequence[Planner]:
        campaign, trials = self._fitted(queue), store.history.trials()
        if hopeless := _why_hopeless(campaign, trials, queue.began):
            queue.end(hopeless, has_failed=True)
            return []
        queue.waiting = [each for each in queue.waiting if _is_allowed(campaign, each.order)]
        for each in queue.waiting:  # the first job has shown how many CPUs a node really gives
            assert each.order
            each.size = job_size(campaign, each.order, queue.limits, self.whole_job)
        strategy, planners = self._planners(campaign, store, queue)
        real = [planner for planner in planners if planner.input in campaign.inputs]
        while True:
            for order in self._orders(campaign, strategy, real, queue, here):
                size = job_size(campaign, order, queue.limits, self.whole_job)
                queue.waiting.append(PlannedTrial(order, size))
            if queue.pending or not strategy.advance(may_explore=True):
                break
        queue.unplanned = sum(planner.trials_left for planner in real)
        for each in queue.waiting:
            each.seconds = expected_seconds(each, trials)
        is_held_back = _keep_within_node_hours(campaign, store, queue)
        if not queue.pending:
            if trials and not any(trial.status == "ok" for trial in trials):
                queue.end(f"no trial succeeded:\n{explain(trials)}", has_failed=True)
            else:
                strategy.conclude()
                cut = queue.refusal and f"larger trials were left out, since {queue.refusal}"
                queue.end(OUT_OF_NODE_HOURS if is_held_back else cut or FINISHED)
        return planners

    def _fitted(self, queue: TrialQueue) -> Campaign:
        with blame(self.campaign.path.name):
            return self.campaign.within(queue.limits.allocation)

    def _planners(
        self, campaign: Campaign, store: Store, queue: TrialQueue
    ) -> tuple[Strategy, list[Planner]]:
        history, node_type = store.history, queue.node_type or "not yet known"

        def overrides(_: str, fields: Input, study: Histories) -> Overrides:
            recent = {o.id for runs in study.values() for o in runs if o.time >= queue.began}
            return Overrides(
                avoided=pruned_twice(study, queue.began),
                required=to_retry(campaign, study, self.retry_failed, recent),
                goal_since=history.goal_since(),
                pending=[e.order for e in queue.pending if e.order and e.order.input == fields],
            )

        workers = [Worker("", node_type)] * self.max_jobs
        strategy = strategy_for(campaign, store, workers, heartbeat=lambda: None)
        studies = known_studies(campaign, history)
        planners = open_planners(campaign, history, studies, strategy, node_type, overrides)
        strategy.begin(planners)
        return strategy, list(planners.values())

    def _orders(
        self,
        campaign: Campaign,
        strategy: Strategy,
        real: list[Planner],
        queue: TrialQueue,
        here: JobSize | None,
    ) -> Iterator[Order]:
        """The caller adds each to the queue before it asks for the next."""
        is_listed = all(is_sweep(campaign, space) for space in campaign.spaces)

        def is_enough() -> bool:
            surplus = len(queue.pending) - self.max_jobs
            if campaign.file.search.aim == "model":  # a round is designed only once
                return False
            if is_listed:
                return surplus >= _AHEAD_IN_SWEEP
            has_own = not here or any(each.size == here for each in queue.waiting)
            return surplus >= (0 if has_own else _AHEAD_IN_SEARCH)

        while not is_enough():
            small = strategy.due_small(queue.node_type or "", lambda _: True)
            turns = sorted(real, key=lambda p: p.running + sum(map(len, p.histories.values())))
            for planner in (each for each in (*small, *turns) if not each.awaits_pace):
                # Large rounds of confirmation, since each round may have to queue.
                if order := planner.ask(workers=MAX_WINNER_RUNS):
                    yield order
                    while order.phase == "confirm" and (order := planner.ask()):
                        yield order
                    break
            else:
                return


def pruned_twice(study: Histories, since: float) -> set[Key]:
    """A planner gives a pruned configuration one more trial, and so would each new planner."""
    return {
        key
        for key, runs in study.items()
        if runs[-1].status == "pruned"
        and sum(o.status == "pruned" and o.time >= since for o in runs) > 1
    }


def _is_allowed(campaign: Campaign, order: Order | None) -> bool:
    """The file may have been edited, or the limit on nodes lowered."""
    if not order or order.input not in campaign.all_inputs:
        return False
    space = campaign.all_spaces[campaign.all_inputs.index(order.input)]
    return order.knobs == campaign.baseline or bool(space.allows([order.knobs])[0])


def _why_hopeless(campaign: Campaign, trials: Sequence[Observation], since: float) -> str:
    failures = [o for o in trials if o.has_failed and o.time >= since and not o.is_small]
    if len(failures) >= FIRST_TRIALS and not has_worked(trials):
        return f"the first {len(failures)} trials all failed:\n{explain(failures)}"
    for failure in failures if campaign.file.goal.uses_baseline() else ():
        like = [o for o in trials if (o.knobs, o.input) == (failure.knobs, failure.input)]
        if failure.knobs == campaign.baseline and not has_worked(like):
            return f"the baseline failed, and the goal refers to it:\n{explain([failure])}"
    return ""


def _keep_within_node_hours(campaign: Campaign, store: Store, queue: TrialQueue) -> bool:
    """Drops the waiting trials that are expected to pass the limit, and says if there were any."""
    if (hours := campaign.file.search.max_node_hours) is None:
        return False
    left = hours * 3600 - store.history.node_seconds()
    running = len(queue.pending) - len(queue.waiting)
    for at, each in enumerate(queue.pending):
        left -= each.size.nodes * (each.seconds or 0)
        if left <= 0 and at >= running:
            del queue.waiting[at - running :]
            return True
    return False
