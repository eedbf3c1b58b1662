"""The open orders of one input group. They follow from the records alone, so all runs agree on
them, and on the names under which to claim them."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

from hpctune.exploration.failures import broken_configurations, is_failing
from hpctune.exploration.orders import Order
from hpctune.exploration.planner import Overrides, Planner, SearchMaker, is_tried
from hpctune.exploration.revision import digest
from hpctune.knowledge.history import History, is_explored
from hpctune.knowledge.points import Histories, StudyKey, has_worked, is_proven
from hpctune.knowledge.production_data.command_groups import FILES_COMMAND, compared_command
from hpctune.knowledge.records import Drift, Observation, Plan, Round
from hpctune.learning.designs.space_filling import Row
from hpctune.learning.search.interface import ListedSearch, Search
from hpctune.production.campaign import ProductionCampaign
from hpctune.spec.schema import NO_COMMAND
from hpctune.spec.values import Configuration, Input, key_of

_CONFIRMING_AT_ONCE = 24


class Overview:
    """A history, as it stands now, by input groups."""

    def __init__(self, production: ProductionCampaign, history: History, plan: Plan) -> None:
        self.production, self.history, self.plan = production, history, plan
        self.studies, self.groups = history.studies(plan), production.groups()
        self.broken = broken_configurations(self.studies.values())
        self.observations: dict[StudyKey, list[Observation]] = {}  # of every command
        for observation in history.real_observations(plan):
            key = (observation.node_type, key_of(self.groups.input_for(observation.input)))
            self.observations.setdefault(key, []).append(observation)
        for _, fields in self.studies:
            self.groups.input_for(dict(fields))

    def agenda(self, node_type: str, fields: Input) -> "Agenda":
        return Agenda(self, node_type, self.groups.input_for(fields))

    def may_explore_another(self, node_type: str) -> bool:
        explored = sum(own == node_type and is_explored(s) for (own, _), s in self.studies.items())
        return explored < self.production.file.learn.max_inputs

    @cached_property
    def is_spent(self) -> bool:
        limit = self.production.file.search.max_node_hours
        return limit is not None and self.history.node_seconds(self.plan) >= 3600 * limit


class Agenda:
    def __init__(self, overview: Overview, node_type: str, fields: Input) -> None:
        self._overview, self._production = overview, overview.production
        self.node_type, self.input = node_type, fields
        self.histories: Histories = overview.studies.get((node_type, key_of(fields)), {})
        # A failure in production costs a user's job, so nothing doubtful is tried again.
        self.avoided = overview.broken | {k for k, h in self.histories.items() if not is_proven(h)}
        self._group = overview.groups.of(fields)
        self.rounds: list[Round] = []
        self._of_any_command = overview.observations.get((node_type, key_of(fields)), [])
        self.command = compared_command(self._of_any_command)[0]
        self.reopened_at, self._slowdown = self.command.since, 1.0
        for record in overview.history.records:
            if record.time < self.command.since:
                continue
            if isinstance(record, Round) and self._is_own(record):
                self.rounds.append(record)
            elif isinstance(record, Drift) and self._is_own(record):
                self.rounds, self.reopened_at = [], record.since
                self._slowdown *= record.factors.get("time", 1)
        self.observations = [o for h in self.histories.values() for o in h if o.phase != "stale"]
        self.trials = [o for o in self.observations if o.phase != "exploit"]
        self.tried = {key for key, history in self.histories.items() if is_tried(history)}
        self._done = {o.id[:16] for o in self.trials}

    @cached_property
    def left(self) -> int:
        """How many more configurations the budget allows."""
        planned = self._production.campaign.planned(self._production.space_for(self.input))
        return max(planned - len(self.tried), 0)

    def compares(self, command: str) -> bool:
        """Whether the next run would count, if it had this command."""
        knobs: Configuration = dict.fromkeys(self._production.campaign.definition.knobs, 0)
        run = self._production.observation(
            knobs, self.input, metrics={}, status="ok", command=command
        )
        return run not in compared_command([*self._of_any_command, run])[1]

    def timeout(self, command: str, fields: Input) -> float | None:
        """For a run with an order. The file's limit was set for its own command and inputs, or
        if it has no command, for the first one."""
        file, limit = self._production.file, self._production.campaign.recipe.timeout
        if file.command == NO_COMMAND:
            is_meant = not self.command.since
        else:
            is_meant = command == FILES_COMMAND
        is_listed = not file.inputs or fields in file.inputs
        return limit * max(self._slowdown, 1) if limit and is_meant and is_listed else None

    def planner(self, make_search: SearchMaker) -> Planner:
        production, fields = self._production, self.input
        campaign, avoided = production.campaign, set(self.avoided)
        if campaign.baseline and not production.allows(campaign.baseline, fields):
            avoided.add(key_of(campaign.baseline))
        predicted = [knobs for each in self.rounds if each.is_last for knobs in each.configurations]
        untried = [knobs for knobs in self._valid(predicted) if key_of(knobs) not in self.tried]
        space, summary = production.space_for(fields), self._overview.plan.summary
        return Planner(
            campaign,
            summary,
            space,
            fields,
            self.histories,
            make_search,
            Overrides(avoided, untried, goal_since=self._overview.history.goal_since()),
        )

    @cached_property
    def orders(self) -> list[Order]:
        if self._is_closed:
            return []
        planner, attempts = self.planner(self._recorded_search), Counter[object]()
        planner.awaits_round = not self._has_last_round
        orders = iter(lambda: planner.ask(workers=_CONFIRMING_AT_ONCE), None)
        return [self._named(order, attempts) for order in orders]

    @property
    def needs_round(self) -> bool:
        return not (self._is_closed or self._has_last_round or self.orders)

    @property
    def is_settled(self) -> bool:
        return not (self.orders or self.needs_round or self.is_paused)

    def name_for(self, *parts: object) -> str:
        group = (self._production.revision.id, self.node_type, self._group, self.reopened_at)
        return digest((*group, *parts))

    def first_order(self, knobs: Configuration) -> Order:
        return self._named(Order(knobs, self.input), Counter())

    @cached_property
    def is_paused(self) -> bool:
        """Until a run succeeds. With no baseline, only exploring can find what works."""
        can_recover = self.has_worked or bool(self._production.campaign.baseline) or not self.left
        return can_recover and is_failing(self.observations)

    @property
    def has_worked(self) -> bool:
        return any(map(has_worked, self.histories.values()))

    @cached_property
    def _is_closed(self) -> bool:
        has_room = is_explored(self.histories) or self._overview.may_explore_another(self.node_type)
        return not has_room or self._overview.is_spent or self.is_paused

    @property
    def _has_last_round(self) -> bool:
        if any(each.is_last and each.settings == self._production.settings for each in self.rounds):
            return True
        return self._production.file.search.aim == "best" and not self.left

    def _recorded_search(self, _: Histories, count: int, taken: Collection[Row]) -> Search:
        """A run has no time to fit models, so it takes what the learner has proposed."""
        space = self._production.space_for(self.input)
        proposed = [k for each in self.rounds if not each.is_last for k in each.configurations]
        rows = [row for row in map(space.row, self._valid(proposed)) if row is not None]
        if count and not self.rounds:
            rows = self._production.first_design(self.input)
            has_enough = len(self.tried) >= len(rows) + bool(self._production.campaign.baseline)
            rows = [] if has_enough else rows
        return ListedSearch(rows, taken)

    def _valid(self, configurations: list[Configuration]) -> list[Configuration]:
        """A round may have been proposed for an earlier space, or a larger job."""
        knobs = set(self._production.campaign.definition.knobs)
        whole = [each for each in configurations if set(each) == knobs]
        allowed = self._production.space_for(self.input).allows(whole) if whole else ()
        return [each for each, is_allowed in zip(whole, allowed, strict=True) if is_allowed]

    def _named(self, order: Order, attempts: Counter[object]) -> Order:
        """By the first attempt at its configuration and series that is neither done nor named."""
        key = (key_of(order.knobs), order.series)
        while True:
            name = self.name_for(order.knobs, order.series, attempts[key])
            attempts[key] += 1
            if name not in self._done:
                return replace(order, name=name)

    def _is_own(self, record: Round | Drift) -> bool:
        own = (self._production.revision.id, self.node_type, self._group)
        return (record.revision, record.node_type, self._overview.groups.of(record.input)) == own
