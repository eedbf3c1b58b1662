"""The configurations that a study begins with. They depend on no result, so that every campaign and
every production run arrives at the same ones."""

from hpctune.learning.designs.space_filling import Row
from hpctune.learning.search.interface import FIRST_TRIALS, DesignSearch
from hpctune.spec.campaign import Campaign
from hpctune.spec.search_space.space import Space


def first_design(campaign: Campaign, space: Space, index: int) -> list[Row]:
    """Without the baseline. `index` is that of the study's input in the campaign file."""
    search, around = campaign.file.search, baseline_rows(campaign, space)
    left = campaign.planned(space) - bool(campaign.baseline)
    if search.aim == "model":
        from hpctune.exploration.models.methods import Methods  # finding plug-ins slows the start

        count = min(campaign.file.model.round - len(around), left)
        methods = Methods(campaign.file.model, campaign.recipe.folder)
        seed = [search.seed, index, len(around)]
        return methods.design(space, count, around, seed) if count > 0 else []
    if is_sweep(campaign, space):
        design = DesignSearch(space, left, around, search.seed)
    else:
        design = DesignSearch(space, FIRST_TRIALS - len(around), around, search.seed + index)
    return list(iter(design.propose, None))


def is_sweep(campaign: Campaign, space: Space) -> bool:
    """Whether every configuration will run, so that no search is needed."""
    around = baseline_rows(campaign, space)
    covers = space.reachable <= campaign.planned(space) - bool(campaign.baseline) + len(around)
    search = campaign.file.search
    is_ordered = search.aim == "best" and (search.stop_early or campaign.small_inputs)
    return covers and not (search.max_node_hours or is_ordered)


def baseline_rows(campaign: Campaign, space: Space) -> set[Row]:
    row = space.row(campaign.baseline) if campaign.baseline else None
    return set() if row is None else {row}
