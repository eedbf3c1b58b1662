import logging
from pathlib import Path

import click

from hpctune.campaign.advice import doubts, unused_knobs
from hpctune.campaign.confirmation import TYPICAL_RUNS
from hpctune.campaign.preflight import check_machine, sample_values
from hpctune.campaign.revision import Revision
from hpctune.cli.options import PATH, json_option
from hpctune.cli.printing import print_json, print_rows
from hpctune.spec.campaign import load_campaign
from hpctune.spec.values import describe

_log = logging.getLogger(__name__)


@click.command("check")
@click.argument("file", type=PATH)
@json_option
def command(file: Path, as_json: bool) -> None:
    """Validate a campaign file, and show what it would run.

    \b
    Example:
      hpctune campaign check campaign.toml
    """
    campaign = load_campaign(file)
    check_machine(campaign)
    sources = Revision(campaign).sources
    for doubt in doubts(campaign):
        _log.warning("%s", doubt)
    if unused := unused_knobs(campaign):
        _log.warning(
            "no placeholder uses %s; the program must read HPCTUNE_KNOB_<name>", ", ".join(unused)
        )

    recipe, repeats = campaign.recipe, campaign.file.search.repeats
    space = max(campaign.spaces, key=lambda space: space.size)
    planned = sum(map(campaign.planned, campaign.spaces))
    runs = planned * (repeats or 1)
    confirming = 0 if repeats == 1 else TYPICAL_RUNS * len(campaign.inputs)
    values = sample_values(campaign) | {"build_dir": "BUILD_DIR", "trial_dir": "TRIAL_DIR"}
    build = recipe.build.show(values) if recipe.build else ""
    env = {variable: value.fill(values) for variable, value in recipe.env.items()}
    if as_json:
        size = {
            "configurations": space.size,
            "exact": space.is_exact,
            "inputs": len(campaign.inputs),
        }
        cost = {"runs": runs, "confirming_runs": confirming}
        sample = {"build": build or None, "env": env, "command": recipe.command.show(values)}
        print_json({"name": campaign.name, **size, **cost, "sources": sources, "sample": sample})
        return
    about = "" if space.is_exact else "about "
    inputs = f", for each of {len(campaign.inputs)} inputs" if len(campaign.inputs) > 1 else ""
    is_whole = space.size <= campaign.file.search.budget
    again = f", then about {confirming} to confirm the winner" if confirming else ""
    more = f" and {len(sources) - 5} more" if len(sources) > 5 else ""
    print_rows(
        [
            ("campaign", campaign.name),
            (
                "space",
                f"{about}{space.size:,} configurations of {', '.join(space.domains)}{inputs}",
            ),
            ("runs", f"{runs:,} ({'the whole space' if is_whole else 'a Latin hypercube'}){again}"),
            ("sources", ", ".join(sources[:5]) + more),
            ("build", build),
            ("env", describe(env)),
            ("command", recipe.command.show(values)),
        ]
    )
