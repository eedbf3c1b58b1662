"""The plan of a small input's study."""

import dataclasses

from msgspec.structs import replace

from hpctune.knowledge.records import Summary
from hpctune.spec.campaign import Campaign
from hpctune.spec.search_space.space import Space

MAX_TRIALS = 150


def on_small_input(campaign: Campaign, summary: Summary, space: Space) -> tuple[Campaign, Summary]:
    """Each configuration runs once, and no winner is confirmed."""
    search = replace(campaign.file.search, budget=MAX_TRIALS, repeats=1, stop_early=True)
    campaign = dataclasses.replace(campaign, file=replace(campaign.file, search=search))
    if campaign.baseline and not space.allows([campaign.baseline])[0]:
        return dataclasses.replace(campaign, baseline=None), replace(summary, baseline=None)
    return campaign, summary
