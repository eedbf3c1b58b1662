"""Decides what runs next in a study: the trials of one input on one node type.

The order is the baseline, the search, repeats, and then confirmation. A campaign keeps a planner in
memory, and tells it each result. Production makes one from the records whenever they have changed.
"""

import math
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TypeAlias

from hpctune.exploration.confirmation import (
    TYPICAL_RUNS,
    current_series,
    most_trials,
    next_round,
)
from hpctune.exploration.cost.stopping import Stall, find_stall
from hpctune.exploration.failures import FirstTrials
from hpctune.exploration.orders import Order
from hpctune.exploration.paces import Paces
from hpctune.exploration.pruning import Cutoffs
from hpctune.exploration.search import observe_all
from hpctune.knowledge.points import Histories, Points, has_worked, summarise
from hpctune.knowledge.records import Observation, Summary
from hpctune.knowledge.selection.select import find_winner
from hpctune.learning.designs.space_filling import Row
from hpctune.learning.search.interface import Search
from hpctune.spec.campaign import Campaign
from hpctune.spec.search_space.space import Space
from hpctune.spec.values import Configuration, Input, Key, key_of

# So that a job which keeps crashing soon after its start does not blame what it runs first.
_TRIALS_BEFORE_SUSPECTS = 8

# From a study's histories, how many rows it is to propose, and those that are taken.
SearchMaker: TypeAlias = Callable[[Histories, int, Collection[Row]], Search]


@dataclass(frozen=True)
class Overrides:
    """What the rules for failures, and a model's prediction, add to the plan or take from it."""

    avoided: Collection[Key] = ()  # never ordered
    required: Sequence[Configuration] = ()  # ordered once, whatever is left of the budget
    suspects: Sequence[Configuration] = ()  # were running at a crash, and are ordered late
    goal_since: float = 0.0  # trials that confirmed for an earlier goal are outside the bound
    pending: Sequence[Order] = ()  # were given out by an earlier planner, and have no result yet


class Planner:
    def __init__(
        self,
        campaign: Campaign,
        summary: Summary,
        space: Space,
        fields: Input,
        known: Histories,
        make_search: SearchMaker,
        overrides: Overrides,
    ) -> None:
        self.input, self._space, self._summary = fields, space, summary
        if campaign.recipe.sizing and known:  # a larger job's trials cannot be repeated in this one
            known = dict(
                compress(known.items(), space.allows([h[0].knobs for h in known.values()]))
            )
        pending = {key_of(order.knobs): order.knobs for order in overrides.pending}
        self._histories, self._avoided = known, {*overrides.avoided, *pending}
        self._goal_since = overrides.goal_since
        self._settings, baseline = campaign.file.search, campaign.baseline
        self._repeats, self.confirms = self._settings.repeats or 1, self._settings.repeats != 1
        self._baseline_key = key_of(baseline) if baseline else None
        self.running = len(overrides.pending)
        self._confirming_trials = self._series = self._proposals = 0
        self._is_confirmed = self._was_told = False
        self.awaits_round = False  # of proposals, so that confirmation must not begin
        self.trials_allowed = math.inf  # with room for few, only the leader is confirmed
        self.stall: Stall | None = None  # if `stop_early` has ended the search
        may_prune = self._settings.prune and self._settings.aim == "best"
        recipe = campaign.recipe
        self.paces = Paces(summary, known, may_prune, recipe.metrics) if recipe.progress else None
        self.cutoffs = Cutoffs(summary, known, may_prune and not self.paces, bool(recipe.launches))
        self.first_trials = FirstTrials(any(map(has_worked, known.values())))

        tried = {key: history[0].knobs for key, history in known.items() if is_tried(history)}
        tried |= pending
        self._before_search: deque[Configuration] = deque()
        if baseline and self._baseline_key not in tried:
            tried[key_of(baseline)] = baseline
            self._before_search.append(baseline)
        suspects = [knobs for knobs in overrides.suspects if key_of(knobs) not in tried]
        self._suspects = deque(compress(suspects, space.allows(suspects) if suspects else ()))
        tried |= {key_of(knobs): knobs for knobs in self._suspects}
        self._unproposed = max(campaign.planned(space) - len(tried), 0)

        self._after_search: deque[tuple[Configuration, int]] = deque()  # each with its runs
        self._round: deque[list[Configuration]] = deque()  # blocks
        self._block: deque[Configuration] = deque()  # what is left of the one that has begun
        for knobs in overrides.required:
            if knobs == baseline:
                self._before_search = deque([knobs])
            elif space.allows([knobs])[0]:
                self._after_search.append((knobs, 1))
        for history in known.values():
            self._queue_repeats(history)
        self._reopen_pruned()

        taken = [*tried.values(), *map(dict, self._avoided)]
        rows = {row for row in map(space.row, taken) if row is not None}
        self._search = make_search(known, self._unproposed, rows)
        current = (o for history in known.values() for o in history if o.phase != "stale")
        observe_all(self._search, space, current)
        self._check_gains()

    def ask(self, may_explore: bool = True, workers: int = 1) -> Order | None:
        """None if there is nothing to start, at least until a running trial has finished."""
        if self.first_trials.all_failed:
            return None
        if may_explore and not self._block and (knobs := self._explore()) is not None:
            order = Order(self._in_order(knobs), self.input)
        elif not self.awaits_round and (knobs := self._confirm(workers)) is not None:
            order = Order(self._in_order(knobs), self.input, "confirm", self._series)
        else:
            return None
        self.running += 1
        self.first_trials.started(order.id)
        return order

    def rest_of_block(self) -> list[Order]:
        """What should follow the latest order on its node. Otherwise `ask` gives these next."""
        return [order for _ in range(len(self._block)) if (order := self.ask())]

    def tell(self, observation: Observation) -> None:
        self.running -= 1
        self.first_trials.finished(observation)
        history = self._histories.setdefault(key_of(observation.knobs), [])
        is_first_success = observation.status == "ok" and not has_worked(_trials(history))
        history.append(observation)
        if is_first_success:
            self._queue_repeats(history)
        observe_all(self._search, self._space, [observation])
        self._is_confirmed, self._was_told = False, True
        if observation.phase == "explore":
            self._check_gains()

    def propose(self) -> Configuration | None:
        """A new configuration from the search, within the budget."""
        if not self._to_propose or (row := self._search.propose()) is None:
            return None
        self._unproposed -= 1
        self._proposals += 1
        return self._space.configuration(row)

    def end_search(self) -> None:
        self._unproposed = 0

    def forget(self, failure: Observation) -> None:
        """Take back a failure that was the node's fault, so that its trial runs again."""
        key = key_of(failure.knobs)
        self._histories[key].remove(failure)
        self.first_trials.forget(failure)
        if not self._histories[key]:
            del self._histories[key]
        if failure.phase == "explore":
            self._before_search.append(failure.knobs)
        self._is_confirmed = False

    def has_worked(self, knobs: Configuration) -> bool:
        return has_worked(self._histories.get(key_of(knobs), ()))

    def lacks_baseline(self, observation: Observation) -> bool:
        """Whether this was the baseline's failure, in a campaign whose goal refers to it."""
        is_baseline = key_of(observation.knobs) == self._baseline_key
        is_needed = is_baseline and self._summary.goal.uses_baseline()
        return is_needed and not self.has_worked(observation.knobs)

    @property
    def trials_left(self) -> int:
        """Those not yet started. The confirming ones are an estimate."""
        if self.first_trials.all_failed:
            return 0
        fresh = (len(self._before_search) + len(self._suspects) + self._to_propose) * self._repeats
        confirming = max(TYPICAL_RUNS - self._confirming_trials, sum(map(len, self._round)))
        is_done = self._is_confirmed or not self.confirms
        return fresh + sum(runs for _, runs in self._after_search) + (0 if is_done else confirming)

    @property
    def awaits_pace(self) -> bool:
        """Whether the trial runs that chooses the work over which all are compared."""
        return bool(self.running and self.paces and not self.paces.shared())

    @property
    def is_explored(self) -> bool:
        waiting = self._before_search or self._suspects or self._to_propose or self._after_search
        return self.first_trials.all_failed or not waiting

    @property
    def is_searching(self) -> bool:
        """Whether it is past the baseline, and has configurations left to propose."""
        return bool(self._to_propose) and not (self._before_search or self.first_trials.all_failed)

    @property
    def has_untried(self) -> bool:
        return bool(self._before_search or self._to_propose)

    @property
    def summary(self) -> Summary:
        return self._summary

    @property
    def histories(self) -> Histories:
        return self._histories

    @property
    def _to_propose(self) -> int:
        return 0 if self.stall else self._unproposed

    def _check_gains(self) -> None:
        may_stop = self._settings.stop_early and self._settings.aim == "best" and self._unproposed
        self.stall = find_stall(self._summary, self._histories) if may_stop else None

    def points(self) -> Points:
        return summarise(self._summary, self._histories.values())

    def _explore(self) -> Configuration | None:
        while self._before_search:
            if key_of(knobs := self._before_search.popleft()) not in self._avoided:
                return knobs
        is_suspects_turn = self._suspects and self._proposals >= _TRIALS_BEFORE_SUSPECTS
        if not is_suspects_turn and (proposal := self.propose()) is not None:
            return proposal
        if self._suspects:
            return self._suspects.popleft()
        if self.awaits_round and self._settings.aim == "best":  # only a model needs its repeats now
            return None
        if not (self._after_search or self.running):
            self._reopen_pruned()
        while self._after_search:
            knobs, runs = self._after_search.popleft()
            if key_of(knobs) not in self._avoided:
                self._after_search += [(knobs, runs - 1)] * (runs > 1)  # they take turns
                return knobs
        return None

    def _confirm(self, workers: int) -> Configuration | None:
        if self.confirms and not (self._round or self._block or self.running or self._is_confirmed):
            self._round.extend(self._next_round(workers))
            self._is_confirmed = not self._round
        if self._round and not self._block:
            self._block.extend(self._round.popleft())
        if not self._block:
            return None
        self._confirming_trials += 1
        return self._block.popleft()

    def _next_round(self, workers: int) -> list[list[Configuration]]:
        histories = self._histories.items()
        working = [h for key, h in histories if has_worked(h) and key not in self._avoided]
        points = summarise(self._summary, working)
        series = self._series = current_series(self._histories)
        done = sorted((o.time, at) for at, h in enumerate(working) for o in h if o.series == series)
        every = [o for _, history in histories for o in history]
        spent = sum(o.series == series and o.time >= self._goal_since for o in every)
        blocks = next_round(
            points,
            self._summary.goal,
            [row for _, row in done],
            int(min(most_trials(self._settings.repeats) - spent, self.trials_allowed)),
            self._repeats,
            workers,
            nodes=len({o.host for o in every if o.origin == "campaign"}),
            is_midway=not self._was_told,
        )
        is_alone = all(points.is_baseline[row] for block in blocks for row in block)
        if blocks and is_alone and math.isfinite(self.trials_allowed):
            leader = find_winner(points, self._summary.goal)
            if leader and leader.is_baseline:  # an allowance is better left unspent
                return []
        return [list(map(points.configuration, block)) for block in blocks]

    def _in_order(self, knobs: Configuration) -> Configuration:
        return {name: knobs[name] for name in self._summary.knobs}

    def _queue_repeats(self, history: list[Observation]) -> None:
        statuses = [o.status for o in _trials(history)]
        if (
            "ok" in statuses
            and (missing := self._repeats - len(statuses) + statuses.index("ok")) > 0
        ):
            self._after_search.append((history[0].knobs, missing))

    def _reopen_pruned(self) -> None:
        self._after_search += ((knobs, 1) for knobs in (self.paces or self.cutoffs).to_reopen())


def is_tried(history: Sequence[Observation]) -> bool:
    """Whether a configuration has taken its place in the budget. Exploiting it does not."""
    return any(o.phase != "stale" and (o.phase != "exploit" or o.has_failed) for o in history)


def _trials(history: Sequence[Observation]) -> list[Observation]:
    return [o for o in history if o.phase not in ("exploit", "stale")]
