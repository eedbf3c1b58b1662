"""What a scaling study measures: a campaign file's command, or a launch line."""

from dataclasses import replace
from typing import Protocol

from msgspec import structs

from hpctune.campaign.jobs.job_list import TrialQueue
from hpctune.campaign.trial_jobs.submission import Loaded
from hpctune.knowledge.history import History
from hpctune.knowledge.storage.store import Store
from hpctune.spec.campaign import Campaign
from hpctune.spec.search_space.space import Space, SpaceDefinition
from hpctune.spec.values import Configuration, Input

WORK = "work"  # the input field that `--weak` adds: the work, in units of one node's
_LEAST_LATER_BUDGET = 6


class Program(Protocol):
    size_knob: str
    is_weak: bool
    repeats: int | None

    @property
    def common_input(self) -> dict[str, str]:
        """The fields that all sizes share."""

    @property
    def revision(self) -> str: ...

    def load(self, queue: TrialQueue, nodes: int) -> Loaded: ...

    def record_plan(self, store: Store, queue: TrialQueue) -> None: ...

    def at(self, nodes: int, queue: TrialQueue) -> Campaign:
        """With one input, and the configurations of this size. A launch line has it only in a job
        of this size."""

    def configurations(self, nodes: int, history: History, queue: TrialQueue) -> int | None:
        """How many of this size a first search would try. 0 if none can run, None if unknown."""

    def needs(self, nodes: int, queue: TrialQueue) -> tuple[int, int]:
        """The most GPUs and MiB on a node that a configuration of this size declares."""

    def has_input(self, fields: Input) -> bool: ...

    def carried(self, knobs: Configuration, nodes: int) -> Configuration:
        """The like configuration of another size."""

    def first_seconds(self, queue: TrialQueue) -> float:
        """That a job may run while nothing tells how long a trial takes."""


def later_budget(first: int) -> int:
    """A search that starts from the size before needs fewer trials."""
    return max(min(first, _LEAST_LATER_BUDGET), first // 3)


def of_size(definition: SpaceDefinition, knob: str, nodes: int) -> SpaceDefinition:
    restrictions = (*definition.restrictions, f"{knob} == {nodes}")
    return structs.replace(definition, restrictions=restrictions)


def narrowed(campaign: Campaign, fields: Input, knob: str, nodes: int) -> Campaign:
    """Raises BadInput if no configuration has this size."""
    definition = of_size(campaign.definition, knob, nodes)
    (space := Space(definition, fields)).solve()
    return replace(
        campaign,
        definition=definition,
        inputs=(fields,),
        spaces=(space,),
        baseline=None,
        small_inputs=(),
        small_spaces=(),
    )
