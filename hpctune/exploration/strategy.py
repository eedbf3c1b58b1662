"""How a campaign pursues its aim."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Protocol

from hpctune.execution.trial import Worker
from hpctune.exploration.planner import Planner
from hpctune.exploration.search import Searches
from hpctune.knowledge.points import Histories, StudyKey
from hpctune.knowledge.records import Dropped
from hpctune.knowledge.storage.store import Store
from hpctune.learning.designs.space_filling import Row
from hpctune.learning.search.interface import Search
from hpctune.spec.campaign import Campaign
from hpctune.spec.values import Input


class Strategy(Protocol):
    def search_for(
        self, node_type: str, index: int, histories: Histories, count: int, taken: Collection[Row]
    ) -> Search:
        """For the study of the input with this index in the campaign's `all_inputs`."""

    def begin(self, planners: Mapping[StudyKey, Planner]) -> None:
        """Called once every study has its search."""

    def due_small(self, node_type: str, may_explore: Callable[[Input], bool]) -> Iterable[Planner]:
        """Those of small inputs whose next trial goes before the real inputs'."""

    def dropped(self) -> Iterable[Dropped]:
        """The small inputs that it has given up."""

    def advance(self, may_explore: bool) -> bool:
        """Called when no trial runs or is due. Says whether some may be due now."""

    def conclude(self) -> None:
        """Called after the last trial, unless the campaign is to be resumed."""


def strategy_for(
    campaign: Campaign, store: Store, workers: Sequence[Worker], heartbeat: Callable[[], None]
) -> Strategy:
    if campaign.file.search.aim == "best":
        return Searches(campaign, store.history)
    from hpctune.exploration.models.rounds import Rounds  # scikit-learn takes a second to import

    return Rounds(campaign, store, workers, heartbeat)
