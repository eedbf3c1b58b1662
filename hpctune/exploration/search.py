"""Gives each study its search for the best, with what related studies have found."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from hpctune.exploration.cost.trial_cost import TrialCost
from hpctune.exploration.first_design import first_design, is_sweep
from hpctune.knowledge.history import History
from hpctune.knowledge.points import Histories, StudyKey
from hpctune.knowledge.records import IMPORTED, Dropped, Observation, Summary
from hpctune.learning.designs.space_filling import Row
from hpctune.learning.search.goal_evaluator import GoalEvaluator
from hpctune.learning.search.interface import ListedSearch, Search
from hpctune.spec.campaign import Campaign
from hpctune.spec.search_space.columns import column_of, numbers_of
from hpctune.spec.search_space.space import Space
from hpctune.spec.values import Input, Key, Value, key_of

if TYPE_CHECKING:
    from hpctune.exploration.cost.small_inputs import SmallInput
    from hpctune.exploration.planner import Planner
    from hpctune.learning.search.model_search import ModelSearch
    from hpctune.learning.search.results import Results
    from hpctune.learning.search.transfer_prior import TransferPrior

_Source = tuple[str, str, Key]  # a revision, a node type and an input
_MAX_RELATED = 8
# A small input is trusted until it is dropped, so that no real trial goes to what is worst there.
_SMALL_SLOPE_STD = 0.2


class Searches:
    def __init__(self, campaign: Campaign, history: History) -> None:
        self._campaign, self._history = campaign, history
        self._summary = history.plan.summary
        self._priors: dict[_Source, TransferPrior] = {}
        self._followed: dict[_Source, list[TransferPrior]] = {}
        self._active: deque[ModelSearch] = deque()
        self._cost = TrialCost(campaign.file.search.cost)
        self._small_inputs: list[SmallInput] = []

    def search_for(
        self, node_type: str, index: int, histories: Histories, count: int, taken: Collection[Row]
    ) -> Search:
        space, fields = self._campaign.all_spaces[index], self._campaign.all_inputs[index]
        settings = self._campaign.file.search
        design = partial(first_design, self._campaign, space, index)
        if not count or is_sweep(self._campaign, space):
            return ListedSearch(design() if count else (), taken)

        # SciPy takes most of a second to import, which a full sweep need not pay.
        from hpctune.learning.search.cost_model import CostModel
        from hpctune.learning.search.model_search import ModelSearch
        from hpctune.learning.search.results import Results
        from hpctune.learning.search.transfer_prior import TransferPrior

        own = (self._summary.revision, node_type, key_of(fields))
        results = Results(evaluator_of(self._summary, space, fields, histories))
        is_small = fields in self._campaign.small_inputs
        self._priors[own] = TransferPrior(results, _SMALL_SLOPE_STD if is_small else 1.0)
        seed = settings.seed + index  # so that inputs which guide each other look in other places
        priors = self._followed.setdefault(own, [])
        costs = CostModel(space, partial(self._cost.by_row, space, histories))
        return ModelSearch(
            results, taken, seed, priors, first_design=design, active=self._active, costs=costs
        )

    def begin(self, planners: Mapping[StudyKey, "Planner"] = {}) -> None:
        """Only now, since the studies of this campaign guide each other too."""
        for own, priors in self._followed.items():
            for small in self._small_inputs_for(own, planners):
                self._small_inputs.append(small)
                priors += [small.small.prior] * (not small.misleads)
            priors += self._priors_for(own)

    def due_small(
        self, node_type: str, may_explore: Callable[[Input], bool]
    ) -> Iterator["Planner"]:
        own = (each for each in self._small_inputs if each.node_type == node_type)
        for each in sorted(own, key=lambda each: each.small.planner.running):
            if each.is_due() and may_explore(each.real.planner.input):
                yield each.small.planner

    def dropped(self) -> list[Dropped]:
        return [each.dropped for each in self._small_inputs if each.dropped]

    def advance(self, may_explore: bool) -> bool:
        return False

    def conclude(self) -> None:
        """Only what was measured may win, so nothing is predicted."""

    def _small_inputs_for(
        self, own: _Source, planners: Mapping[StudyKey, "Planner"]
    ) -> Iterator["SmallInput"]:
        from hpctune.exploration.cost.small_inputs import SmallInput, Study

        revision, node_type, real = own
        for fields in (
            self._campaign.small_inputs_of(dict(real))
            if dict(real) in self._campaign.inputs
            else ()
        ):
            if (revision, node_type, small := key_of(fields)) in self._priors:
                studies = (
                    Study(planners[node_type, key], self._priors[revision, node_type, key])
                    for key in (small, real)
                )
                yield SmallInput(
                    node_type,
                    next(studies),
                    next(studies),
                    self._cost,
                    self._followed[own],
                    self._history.dropped(),
                )

    def _priors_for(self, own: _Source) -> Iterator["TransferPrior"]:
        """Most alike first."""
        from hpctune.learning.search.results import Results
        from hpctune.learning.search.transfer_prior import TransferPrior

        small = set(map(key_of, self._campaign.small_inputs))
        sources = [each for each in self._known | self._priors if each != own]
        # Small inputs guide each other. A real one has only its own, and never guides them.
        sources = [each for each in sources if (each[2] in small) == (own[2] in small)]
        for source in _by_likeness(own, sources, self._summary)[:_MAX_RELATED]:
            if source not in self._priors:
                space, histories = self._campaign.spaces[0], self._known[source]
                fields = self._campaign.inputs[0] | dict(source[2])
                results = Results(evaluator_of(self._summary, space, fields, histories))
                observe_all(results, space, (o for history in histories.values() for o in history))
                self._priors[source] = TransferPrior(results)
            yield self._priors[source]

    @cached_property
    def _known(self) -> dict[_Source, Histories]:
        """Also what does not count for this campaign: older code, and imports of other fields."""
        knobs, known = set(self._summary.knobs), dict[_Source, Histories]()
        sought = (name for each in self._summary.goal.each() for name in each.objective_names())
        needed = set(sought) & set(self._summary.metrics)
        # What was carried over is no second source: it would seem to predict itself.
        carried = {o.copy_of for o in self._history.trials()} - {""}
        for o in self._history.unretracted():
            if o.revision != self._summary.revision and (o.copy_of or o.id) in carried:
                continue
            if o.knobs.keys() == knobs and o.origin == "campaign" and not o.is_small:
                study = known.setdefault((o.revision, o.node_type, key_of(o.input)), {})
                study.setdefault(key_of(o.knobs), []).append(o)
        has_production = self._history.origins() - {"campaign"}
        for (node_type, fields), study in self._history.studies().items() if has_production else ():
            if any(o.origin != "campaign" for history in study.values() for o in history):
                known[self._summary.revision, node_type, fields] = study
        return {
            source: study
            for source, study in known.items()
            if any(needed <= h[0].metrics.keys() and not h[0].has_failed for h in study.values())
        }


def observe_all(
    learner: "Search | Results", space: Space, observations: Iterable[Observation]
) -> None:
    for observation in observations:
        if (row := space.row(observation.knobs)) is None:
            continue
        # Which nodes a trial of several gets depends on its knobs.
        node = observation.host if len(observation.nodes) <= 1 else ""
        if observation.status == "pruned":
            learner.observe_pruned(row, observation.metrics, node)
        else:
            learner.observe(row, None if observation.has_failed else observation.metrics, node)


def evaluator_of(
    summary: Summary, space: Space, fields: Input, histories: Histories
) -> GoalEvaluator:
    """The baseline's metrics are looked up each time, since it may not have run yet."""
    key = key_of(summary.baseline or {})

    def baseline() -> dict[str, Value]:
        good = [o.metrics for o in histories.get(key, ()) if o.status == "ok"]
        names = good[0] if good else ()
        means = {name: sum(each.get(name, np.nan) for each in good) / len(good) for name in names}
        return {**means, **(summary.baseline or {})}

    return GoalEvaluator(summary.goal, space, fields, baseline)


def _by_likeness(own: _Source, sources: list[_Source], summary: Summary) -> list[_Source]:
    """By `input_keys`, then by features, and then by code and node type."""
    inputs = [dict(fields) for *_, fields in (own, *sources)]
    unlike, distance = np.zeros((2, len(inputs)))
    for name, value in inputs[0].items():
        values = [fields.get(name, value) for fields in inputs]
        if name in summary.input_keys:
            unlike += [each != value for each in values]
        else:
            sizes = np.arcsinh(numbers_of(column_of(values)))
            distance += np.nan_to_num(sizes - sizes[0]) ** 2
    is_older = [revision not in (own[0], IMPORTED) for revision, *_ in sources]
    is_elsewhere = [node_type != own[1] for _, node_type, _ in sources]
    order = np.lexsort(np.array([is_elsewhere, is_older, distance[1:], unlike[1:]]))
    return [sources[at] for at in order]
