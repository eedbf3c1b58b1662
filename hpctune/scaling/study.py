"""Chooses the trials of a scaling study, one size after another."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from msgspec import structs

from hpctune.campaign.jobs.job_list import JobSize, PlannedTrial, TrialQueue
from hpctune.campaign.trial_jobs.durations import expected_seconds
from hpctune.campaign.trial_jobs.submission import Loaded
from hpctune.errors import BadInput
from hpctune.exploration.failures import FIRST_TRIALS, explain
from hpctune.exploration.orders import Order
from hpctune.exploration.planner import Overrides, Planner
from hpctune.exploration.search import Searches
from hpctune.knowledge.history import History
from hpctune.knowledge.records import Observation, SizeGoal, Summary
from hpctune.knowledge.storage.store import Store
from hpctune.scaling.climbing import RUNS_NEAR_FLOOR, Result, next_step
from hpctune.scaling.program import Program, later_budget
from hpctune.scaling.results import SizeTrials, lacks_length
from hpctune.spec.campaign import Campaign
from hpctune.spec.values import Configuration, key_of

_LEAST_SECONDS = 15.0  # a shorter job could only start and end
_UNMEASURED = SizeTrials({}, ())
_RUNS_OF_WINNER = 2  # the best of several single runs is partly luck


@dataclass(frozen=True)
class _Size:
    nodes: int
    trials: SizeTrials
    before: SizeTrials | None  # the largest smaller size that worked
    budget: int | None  # of configurations; None until a job of this size has made its campaign
    result: Result | None  # None while it is being measured

    @property
    def is_explored(self) -> bool:
        tried = len(self.trials.histories)
        is_hopeless = not self.trials.best and tried >= FIRST_TRIALS
        return self.budget is not None and (tried >= self.budget or is_hopeless)


@dataclass(frozen=True)
class Study:
    """The `TrialSource` of `scale`. Its state follows from the records."""

    program: Program
    sizes: Sequence[int]
    floor: float
    seconds: float  # that the jobs of one size may run together

    def load(self, queue: TrialQueue, size: JobSize) -> Loaded:
        return self.program.load(queue, size.nodes)

    def record_plan(self, store: Store, queue: TrialQueue) -> None:
        self.program.record_plan(store, queue)
        asked = (self.floor, self.program.is_weak, self.program.common_input)
        last = store.history.size_goal
        if not (last and (last.efficiency, last.is_weak, last.input) == asked):
            floor, is_weak, fields = asked
            store.append(SizeGoal(**store.stamp(), efficiency=floor, is_weak=is_weak, input=fields))

    def first_seconds(self, queue: TrialQueue) -> float:
        return self.program.first_seconds(queue)

    def most_seconds(self, queue: TrialQueue, size: JobSize) -> float:
        return self.seconds - queue.held_seconds.get(size.nodes, 0)

    def plan(self, store: Store, queue: TrialQueue, here: JobSize | None) -> Sequence[Planner]:
        if any(job.trial for job in queue.jobs):
            return []
        sizes = self._sizes(store.history, queue)
        results = {nodes: size.result for nodes, size in sizes.items() if size.result}
        if not sizes:
            raise BadInput(f"no configuration fits {queue.limits.allocation}")
        step = next_step(list(sizes), results, self.floor, self.program.is_weak)
        if step.nodes is None:
            self._end(queue, step.reason, list(sizes.values()))
            return []
        size = sizes[step.nodes]
        wanted = JobSize(size.nodes, *self.program.needs(size.nodes, queue))
        trial = next((e for e in queue.waiting if e.size == wanted), PlannedTrial(None, wanted))
        planners = [self._planner(size, store.history, queue)] if here == wanted else []
        trial.order = self._order(size, planners[0], queue) if planners else None
        known = size.trials.all or (size.before.all if size.before else [])
        trial.seconds = expected_seconds(trial, known) if size.trials.best or size.before else None
        queue.waiting = [trial]
        untried = (size.budget or FIRST_TRIALS) - len(size.trials.histories)
        queue.unplanned = max(untried, 0) + RUNS_NEAR_FLOOR
        return planners

    def _end(self, queue: TrialQueue, reason: str, sizes: Sequence[_Size]) -> None:
        last = next((size for size in reversed(sizes) if size.result), sizes[0])
        if not last.trials.best:
            failures = [trial for trial in last.trials.all if trial.has_failed]
            reason += f":\n{explain(failures)}" if failures else ", in the time of --time"
        elif queue.refusal and last.nodes == sizes[-1].nodes < self.sizes[-1]:
            reason = queue.refusal
        queue.end(reason, has_failed=not any(size.trials.best for size in sizes))

    def _sizes(self, history: History, queue: TrialQueue) -> dict[int, _Size]:
        """Up to the first that has no result yet."""
        trials, before, sizes = self._trials(history, queue), None, dict[int, _Size]()
        for nodes in (nodes for nodes in self.sizes if nodes <= queue.limits.max_nodes):
            if (budget := self.program.configurations(nodes, history, queue)) == 0:
                continue
            own = [trial for trial in trials if trial.knobs[self.program.size_knob] == nodes]
            measured = SizeTrials.of(own, self._summary(history, nodes)) if own else _UNMEASURED
            budget = later_budget(budget) if budget and before else budget
            size = _Size(nodes, measured, before, budget, None)
            sizes[nodes] = size = replace(
                size, result=self._result(size, queue, lacks_length(trials))
            )
            if not size.result:
                break
            before = measured if measured.best else before
        return sizes

    def _trials(self, history: History, queue: TrialQueue) -> list[Observation]:
        """A new request tries again what failed at the sizes from which nothing has worked."""
        plan, knob = history.latest_plan, self.program.size_knob
        if not plan or plan.summary.revision != self.program.revision:
            return []
        trials = [
            trial
            for trial in history.trials()
            if (trial.origin, trial.node_type) == ("campaign", queue.node_type)
            and self.program.has_input(trial.input)
        ]
        largest = max((int(str(o.knobs[knob])) for o in trials if o.status == "ok"), default=0)
        return [o for o in trials if o.time >= queue.began or int(str(o.knobs[knob])) <= largest]

    def _summary(self, history: History, nodes: int) -> Summary:
        summary = history.plan.summary
        baseline = summary.baseline and self.program.carried(summary.baseline, nodes)
        return structs.replace(summary, baseline=baseline)

    def _result(self, size: _Size, queue: TrialQueue, is_per_unit: bool) -> Result | None:
        trials = size.trials
        running = (j for j in queue.jobs if j.started and j.size.nodes == size.nodes)
        left = self.most_seconds(queue, JobSize(size.nodes))
        left -= sum(time.time() - (job.started or 0) for job in running)
        longest = max((o.elapsed or o.at_least.get("time", 0) for o in trials.all), default=0)
        has_time = left > max((o.elapsed for o in trials.best), default=longest) + _LEAST_SECONDS
        least = self.program.repeats or (_RUNS_OF_WINNER if len(trials.histories) > 1 else 1)
        if has_time and not (size.is_explored and len(trials.best) not in range(1, least)):
            return None
        is_too_small = not has_time or any(o.at_least or o.status == "timeout" for o in trials.all)
        return Result(trials.seconds(is_per_unit), len(trials.best), has_time, is_too_small)

    def _start(self, size: _Size, campaign: Campaign) -> Configuration | None:
        """The best of the size before."""
        knobs = size.before and self.program.carried(size.before.best[0].knobs, size.nodes)
        return knobs if knobs and campaign.spaces[0].allows([knobs])[0] else None

    def _order(self, size: _Size, planner: Planner, queue: TrialQueue) -> Order:
        if not size.is_explored and not size.result:
            start = self._start(size, self.program.at(size.nodes, queue))
            if start and key_of(start) not in size.trials.histories:
                return Order(start, planner.input)
            if order := planner.ask():
                return order
        return Order((size.trials.best or size.trials.all)[0].knobs, planner.input)

    def _planner(self, size: _Size, history: History, queue: TrialQueue) -> Planner:
        campaign = self.program.at(size.nodes, queue)
        start = self._start(size, campaign)
        # The start takes the baseline's place, unless the goal compares with that.
        baseline = start if start and not campaign.file.goal.uses_baseline() else campaign.baseline
        settings = structs.replace(
            campaign.file.search, aim="best", budget=size.budget or 1, repeats=1, stop_early=False
        )
        file = structs.replace(campaign.file, search=settings)
        campaign = replace(campaign, file=file, baseline=baseline)
        summary = structs.replace(history.plan.summary, baseline=baseline)
        # As trials of another revision, those of the size before guide the search.
        guides = [
            structs.replace(
                trial,
                revision="smaller",
                knobs=self.program.carried(trial.knobs, size.nodes),
                input=campaign.inputs[0],
            )
            for trial in (size.before.all if size.before else ())
        ]
        searches = Searches(
            campaign, History([structs.replace(history.plan, summary=summary), *guides])
        )
        search = partial(searches.search_for, queue.node_type or "", 0)
        space, fields = campaign.spaces[0], campaign.inputs[0]
        planner = Planner(
            campaign, summary, space, fields, size.trials.histories, search, Overrides()
        )
        searches.begin()
        return planner
