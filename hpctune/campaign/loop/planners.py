"""Makes a campaign's planners from its records."""

from collections.abc import Callable, Mapping
from functools import partial

from hpctune.exploration.cost.small_plan import on_small_input
from hpctune.exploration.planner import Overrides, Planner
from hpctune.exploration.strategy import Strategy
from hpctune.knowledge.history import History
from hpctune.knowledge.points import Histories, StudyKey
from hpctune.spec.campaign import Campaign
from hpctune.spec.values import Input, key_of


def known_studies(campaign: Campaign, history: History) -> dict[StudyKey, Histories]:
    return history.studies(for_campaign=True) | history.small_studies(campaign.small_inputs)


def open_planners(
    campaign: Campaign,
    history: History,
    studies: Mapping[StudyKey, Histories],
    strategy: Strategy,
    node_type: str,
    overrides: Callable[[str, Input, Histories], Overrides],
) -> dict[StudyKey, Planner]:
    """One for each input on this node type, the small inputs included."""
    summary, planners = history.plan.summary, {}
    for at, fields in enumerate(campaign.all_inputs):
        key = (node_type, key_of(fields))
        study, space = studies.get(key, {}), campaign.all_spaces[at]
        is_real = at < len(campaign.inputs)
        plan = (campaign, summary) if is_real else on_small_input(campaign, summary, space)
        search = partial(strategy.search_for, node_type, at)
        own = overrides(node_type, fields, study)
        planners[key] = Planner(*plan, space, fields, study, search, own)
    return planners
