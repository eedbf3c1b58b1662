"""Writes a campaign into its knowledge base, as the plan that observations belong to."""

import logging

import msgspec

from hpctune.campaign.revision import Revision
from hpctune.knowledge.paths import builds_folder
from hpctune.knowledge.records import Plan, Summary
from hpctune.knowledge.store import Store
from hpctune.spec.campaign import Campaign

_log = logging.getLogger(__name__)


def record_plan(store: Store, campaign: Campaign, revision: Revision) -> None:
    recipe, knobs = campaign.recipe, tuple(campaign.definition.knobs)
    summary = Summary(
        name=campaign.name,
        revision=revision.id,
        command=recipe.command.text,
        knobs=knobs,
        metrics=campaign.metrics,
        goal=campaign.file.goal,
        baseline=campaign.baseline,
        restrictions=campaign.file.restrictions,
        input_fields=tuple(campaign.inputs[0]),
        input_keys=campaign.file.input_keys,
        env={variable: value.text for variable, value in recipe.env.items()},
        build_knobs=tuple(k for k in knobs if k in recipe.build_names) if recipe.build else None,
        builds=str(builds_folder(store.kb)),
    )
    plan = Plan(
        **store.stamp(),
        summary=summary,
        space=campaign.definition,
        inputs=campaign.inputs,
        planned=tuple(map(campaign.planned, campaign.spaces)),
        digests=revision.digests,
    )
    if previous := store.history.latest_plan:
        set_aside = len(store.history.observations())
        if previous.summary.revision != revision.id and set_aside:
            _log.warning(
                "changed since the last run: %s. The %d earlier observations are set aside, and "
                "count again if you undo the change",
                ", ".join(revision.changes_since(previous.digests)[:5]),
                set_aside,
            )
        if plan == msgspec.structs.replace(previous, id=plan.id, time=plan.time):
            return
    store.append(plan)
