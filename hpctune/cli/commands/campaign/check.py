import logging
from pathlib import Path

import click

from hpctune.campaign.expected_cost import expected_cost
from hpctune.campaign.preflight import sample_launch, sample_values
from hpctune.campaign.start import Request
from hpctune.cli.options import PATH, json_option, kb_option
from hpctune.cli.output.printing import print_json, print_rows
from hpctune.exploration.confirmation import TYPICAL_RUNS, most_trials
from hpctune.production.campaign import ProductionCampaign, read_file
from hpctune.spec.schema import NO_COMMAND
from hpctune.spec.search_space.space import Space
from hpctune.spec.trial.metrics import MONITORS
from hpctune.spec.value_doubts import value_doubts
from hpctune.spec.values import describe

_log = logging.getLogger(__name__)


@click.command("check")
@click.argument("file", type=PATH)
@kb_option
@json_option
def command(file: Path, kb: Path | None, as_json: bool) -> None:
    """Validate a campaign file, and show what it would run.

    \b
    Example:
      hpctune campaign check campaign.toml
    """
    if (content := read_file(file)).command == NO_COMMAND:
        _check_for_application(
            ProductionCampaign(file.absolute(), content, kb or Path(), {}, True), as_json
        )
        return
    campaign, _, revision, history = Request(file, kb).preview()
    expected = expected_cost(campaign, history, revision.id)
    sources = list(revision.files)
    recipe, repeats = campaign.recipe, campaign.file.search.repeats
    space = max(campaign.spaces, key=lambda space: space.size)
    planned = sum(map(campaign.planned, campaign.spaces))
    runs = planned * (repeats or 1)
    confirming = 0 if repeats == 1 else TYPICAL_RUNS * len(campaign.inputs)
    bound = most_trials(repeats) * len(campaign.inputs)
    values = sample_values(campaign) | {"build_dir": "BUILD_DIR", "trial_dir": "TRIAL_DIR"}
    values |= sample_launch(campaign, values)
    build = recipe.build.show(values) if recipe.build else ""
    env = {variable: value.fill(values) for variable, value in recipe.env.items()}
    build_env = {variable: env[variable] for variable in recipe.build_env}
    if as_json:
        size = {
            "configurations": space.size,
            "exact": space.is_exact,
            "inputs": len(campaign.inputs),
            "small_inputs": campaign.small_inputs,
        }
        cost = {
            "runs": runs,
            "confirming_runs": confirming,
            "max_confirming_runs": bound,
            "node_hours": expected.node_hours,
        }
        sample = {"build": build or None, "env": env, "command": recipe.command.show(values)}
        print_json({"name": campaign.name, **size, **cost, "sources": sources, "sample": sample})
        return
    inputs = f", for each of {len(campaign.inputs)} inputs" if len(campaign.inputs) > 1 else ""
    how = "the whole space" if space.size <= campaign.file.search.budget else "a search"
    if campaign.file.search.stop_early:
        how = "at most, since the search may stop early"
    if campaign.file.search.aim == "model":
        how = "at most, in rounds until the models are good"
    again = (
        f", then about {confirming} and at most {bound} to confirm the winner" if confirming else ""
    )
    more = f" and {len(sources) - 5} more" if len(sources) > 5 else ""
    print_rows(
        [
            ("campaign", campaign.name),
            ("space", _extent(space) + inputs),
            ("runs", f"{runs:,} ({how}){again}"),
            ("small", "; ".join(map(describe, campaign.small_inputs))),
            ("cost", expected.text),
            ("sources", ", ".join(sources[:5]) + more),
            ("build", f"{describe(build_env)} {build}".lstrip() if build else ""),
            ("env", describe(env)),
            ("command", recipe.command.show(values)),
        ]
    )


def _extent(space: Space) -> str:
    if space.continuous:
        return ", ".join(
            name + " (continuous)" * (name in space.continuous) for name in space.domains
        )
    about = "" if space.is_exact else "about "
    return f"{about}{space.size:,} configurations of {', '.join(space.domains)}"


def _check_for_application(production: ProductionCampaign, as_json: bool) -> None:
    campaign = production.campaign
    for doubt in value_doubts(campaign):
        _log.warning("%s", doubt)
    space = max(campaign.spaces, key=lambda space: space.size)
    recorded = [name for name in campaign.own_metrics if name not in MONITORS]
    if as_json:
        size = {"configurations": space.size, "exact": space.is_exact}
        print_json({"name": campaign.name, **size, "recorded": recorded})
        return
    print_rows(
        [
            ("campaign", f"{campaign.name}, with no command: for a Tuner or `run --learn`"),
            ("space", _extent(space)),
            ("explores", f"{campaign.planned(space):,} of them, for each input group"),
            ("recorded", ", ".join(recorded) + " (by each step that explores)" * bool(recorded)),
        ]
    )
