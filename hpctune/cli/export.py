import sys
from pathlib import Path

import click
from msgspec.structs import asdict

from hpctune.cli.options import PATH
from hpctune.knowledge import export
from hpctune.knowledge.history import load_history
from hpctune.knowledge.verdicts import standing_verdicts


@click.command("export")
@click.argument("kb", type=PATH)
@click.option(
    "--what",
    type=click.Choice(["observations", "points", "verdicts"]),
    default="observations",
    show_default=True,
)
@click.option(
    "--format", "form", type=click.Choice(["json", "csv"]), default="json", show_default=True
)
@click.option("--json", "form", flag_value="json", help="The same as --format json.")
@click.option(
    "--all", "everything", is_flag=True, help="Include the observations that were set aside."
)
def command(kb: Path, what: str, form: str, everything: bool) -> None:
    """Print every trial, every operating point, or every verdict on a region.

    \b
    Example:
      hpctune export solver.h5 --what observations --format csv > trials.csv
    """
    if everything and what != "observations":
        raise click.UsageError("--all goes with --what observations")
    history = load_history(kb)
    if what == "verdicts" and form == "csv":
        export.write_verdicts_csv(standing_verdicts(history.records), sys.stdout)
    elif what == "verdicts":
        export.write_json(map(asdict, standing_verdicts(history.records)), sys.stdout)
    elif what == "points" and form == "csv":
        export.write_points_csv(history.points(), sys.stdout)
    elif what == "points":
        export.write_json(export.point_rows(history.points()), sys.stdout)
    else:
        observations = history.all_observations() if everything else history.observations()
        if form == "csv":
            export.write_observations_csv(observations, history.plan.summary.knobs, sys.stdout)
        else:
            export.write_json(map(export.observation_fields, observations), sys.stdout)
    sys.stdout.flush()
