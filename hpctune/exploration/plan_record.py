"""Writes a campaign into its knowledge base, as the plan that observations belong to."""

from pathlib import Path

from msgspec.structs import replace

from hpctune.exploration.added_metrics import carry_over
from hpctune.exploration.revision import Revision
from hpctune.knowledge.records import Plan, Summary, Usage
from hpctune.knowledge.storage.paths import builds_folder
from hpctune.knowledge.storage.store import Store
from hpctune.spec.campaign import Campaign
from hpctune.spec.schema import NO_COMMAND
from hpctune.spec.trial.commands import BASH, ShellCommand


def record_plan(store: Store, campaign: Campaign, revision: Revision) -> None:
    plan, previous = plan_of(campaign, revision, store.kb), store.history.latest_plan
    if not (previous and is_same_plan(plan, previous)):
        carry_over(store, campaign, revision)  # first, so that a kill in between loses nothing
        store.append(replace(plan, **store.stamp()))


def is_same_plan(plan: Plan, other: Plan) -> bool:
    return plan == replace(other, id=plan.id, time=plan.time)


def plan_of(campaign: Campaign, revision: Revision, kb: Path) -> Plan:
    """With no id or time yet."""
    recipe, knobs = campaign.recipe, tuple(campaign.definition.knobs)
    summary = Summary(
        name=campaign.name,
        revision=revision.id,
        command=recipe.command.text,
        knobs=knobs,
        metrics=campaign.metrics,
        goal=campaign.file.goal,
        baseline=campaign.baseline,
        restrictions=campaign.definition.restrictions,
        input_fields=tuple(campaign.inputs[0]),
        input_keys=campaign.file.input_keys,
        env={variable: value.text for variable, value in recipe.env.items()},
        build_knobs=tuple(k for k in knobs if k in recipe.build_names)
        if recipe.build and not recipe.builds_in_place
        else None,
        builds=str(builds_folder(kb)),
        sizing=recipe.sizing,
        input_comparisons=campaign.file.input_comparisons,
        input_distance=campaign.file.input_distance,
        states=campaign.file.states,
        reaction=campaign.file.learn.reaction,
        programs=revision.programs,
        job_kind=revision.job_kind,
        conditional=campaign.definition.conditional,
    )
    return Plan(
        id="",
        time=0,
        summary=summary,
        space=campaign.definition,
        inputs=campaign.inputs,
        planned=tuple(map(campaign.planned, campaign.spaces)),
        digests=revision.digests,
        aim=campaign.file.search.aim,
        input_factor=campaign.file.learn.input_factor,
        is_training=not campaign.trials_compete,
        usage=_usage(campaign) if campaign.trials_compete else None,
    )


def _usage(campaign: Campaign) -> Usage | None:
    file, recipe = campaign.file, campaign.recipe
    if file.command == NO_COMMAND or campaign.is_function:
        return None
    in_trials = ["{confine}"] * bool(recipe.confinement)
    return Usage(
        commands=tuple(
            (*BASH, command.text.replace("{confine} ", "") if file.trial.confine else command.text)
            if isinstance(command, ShellCommand)
            else tuple(word.text for word in command.plain_words() if word.text not in in_trials)
            for command in filter(None, (recipe.prepare, recipe.command))
        ),
        setup=recipe.setup.text if recipe.setup else "",
        decks=file.trial.templates,
        deck_names=tuple(
            sorted({n for deck in recipe.decks.values() for n in deck.template.names})
        ),
        launcher=recipe.launcher.text if recipe.launcher else "",
    )
