"""Writes a campaign into its knowledge base, as the plan that observations belong to."""

import msgspec

from hpctune.campaign.revision import Revision
from hpctune.knowledge.paths import builds_folder
from hpctune.knowledge.records import Plan, Summary
from hpctune.knowledge.store import Store
from hpctune.spec.campaign import Campaign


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
        build_knobs=tuple(k for k in knobs if k in recipe.build_names)
        if recipe.build and not recipe.builds_in_place
        else None,
        builds=str(builds_folder(store.kb)),
        sizing=recipe.sizing,
        input_comparisons=campaign.file.input_comparisons,
        input_distance=campaign.file.input_distance,
    )
    plan = Plan(
        **store.stamp(),
        summary=summary,
        space=campaign.definition,
        inputs=campaign.inputs,
        planned=tuple(map(campaign.planned, campaign.spaces)),
        digests=revision.digests,
        aim=campaign.file.search.aim,
        is_training=recipe.is_training,
    )
    previous = store.history.latest_plan
    if not previous or plan != msgspec.structs.replace(previous, id=plan.id, time=plan.time):
        store.append(plan)
