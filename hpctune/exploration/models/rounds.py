"""Agora's loop: measure a design, fit models, and extend the design until they are good."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Collection, Mapping, Sequence

from hpctune.execution.trial import Worker
from hpctune.exploration.first_design import baseline_rows, first_design
from hpctune.exploration.models.families import Family, families_of
from hpctune.exploration.models.methods import Methods
from hpctune.exploration.models.modeller import Modeller
from hpctune.exploration.planner import Planner
from hpctune.knowledge.points import Histories, StudyKey
from hpctune.knowledge.records import ANY_NODE_TYPE
from hpctune.knowledge.storage.store import Store
from hpctune.learning.designs.space_filling import Row
from hpctune.learning.search.interface import Search
from hpctune.spec.campaign import Campaign
from hpctune.spec.values import key_of

_GROWTH = 4  # a round adds at least this part of what is known, or fitting would take too long
_log = logging.getLogger(__name__)


class _Design:
    """A search that has no proposals until it is given a round."""

    def __init__(self, index: int, count: int, taken: Collection[Row]) -> None:
        self.index, self.left, self.taken = index, count, set(taken)
        self._rows: deque[Row] = deque()

    def propose(self) -> Row | None:
        return self._rows.popleft() if self._rows else None

    def observe(self, row: Row, metrics: Mapping[str, float] | None, node: str = "") -> None:
        """The models read the knowledge base."""

    observe_pruned = observe

    def extend(self, rows: Sequence[Row]) -> None:
        self._rows.extend(rows)
        self.taken.update(rows)
        self.left = self.left - len(rows) if rows else 0


class Rounds:
    """A round ends on all nodes before the models are fitted, so fitting disturbs no trial."""

    def __init__(
        self,
        campaign: Campaign,
        store: Store,
        workers: Sequence[Worker],
        heartbeat: Callable[[], None],
    ) -> None:
        self._campaign, self._store, file = campaign, store, campaign.file
        self._methods = Methods(file.model, campaign.recipe.folder)
        summary = store.history.plan.summary
        self._families = families_of(campaign.inputs, summary, self._methods, file.search.seed)
        spaces = dict(zip(map(key_of, campaign.inputs), campaign.spaces, strict=True))
        self._modeller = Modeller(
            store, self._methods, file.search, lambda fields: spaces[key_of(fields)], heartbeat
        )
        self._workers = Counter(worker.node_type for worker in workers)
        self._designs: dict[StudyKey, _Design] = {}
        self._planners: Mapping[StudyKey, Planner] = {}
        self._open = [
            (node_type, family) for node_type in self._workers for family in self._families
        ]

    def search_for(
        self, node_type: str, index: int, histories: Histories, count: int, taken: Collection[Row]
    ) -> Search:
        key = (node_type, key_of(self._campaign.inputs[index]))
        design = self._designs[key] = _Design(index, count, taken)
        space = self._campaign.spaces[index]
        if len(baseline_rows(self._campaign, space)) < len(taken) < self._campaign.file.model.round:
            # It was stopped within its first round.
            rest = [row for row in first_design(self._campaign, space, index) if row not in taken]
            if rest := rest[: min(count, self._campaign.file.model.round - len(taken))]:
                design.extend(rest)
        return design

    def begin(self, planners: Mapping[StudyKey, Planner]) -> None:
        """Winners are confirmed after the last round."""
        self._planners = planners
        for planner in planners.values():
            planner.awaits_round = True

    def due_small(self, *_: object) -> tuple[()]:
        """Small inputs serve only the search for the best."""
        return ()

    def dropped(self) -> tuple[()]:
        return ()

    def advance(self, may_explore: bool) -> bool:
        if not self._open:
            return False
        self._open = [each for each in self._open if may_explore and self._extend(*each)]
        for planner in () if self._open else self._planners.values():
            planner.awaits_round = False
        return True

    def conclude(self) -> None:
        """Also for node types of earlier jobs, whose predictions a changed plan has voided."""
        node_types = {node_type for node_type, _ in self._store.history.studies()} - {ANY_NODE_TYPE}
        _log.info("predicting the operating points")
        for node_type in sorted(node_types):
            for family in self._families:
                self._modeller.predict(node_type, family)

    def _extend(self, node_type: str, family: Family) -> bool:
        keys = [(node_type, key_of(fields)) for members in family.clusters for fields in members]
        designs = [self._designs[key] for key in keys if not self._planners[key].is_explored]
        designs = [design for design in designs if design.left]
        least = max(self._campaign.file.model.round, -(-self._workers[node_type] // len(keys)))
        if unfinished := [design for design in designs if len(design.taken) < least]:
            for design in unfinished:
                self._add(design, least - len(design.taken))
        elif designs and not self._modeller.are_good(node_type, family):
            for design in designs:
                self._add(design, max(least, len(design.taken) // _GROWTH))
        else:
            for key in keys:
                self._planners[key].end_search()
            return False
        return True

    def _add(self, design: _Design, count: int) -> None:
        space, count = self._campaign.spaces[design.index], min(count, design.left)
        seed = [self._campaign.file.search.seed, design.index, len(design.taken)]
        design.extend(self._methods.design(space, count, design.taken, seed))
