import sys
from pathlib import Path

import click

from hpctune.cli.options import PATH
from hpctune.knowledge import export
from hpctune.knowledge.history import load_history


@click.command("export")
@click.argument("kb", type=PATH)
@click.option(
    "--what",
    type=click.Choice(["observations", "points"]),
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
    """Print every trial, or every operating point.

    \b
    Example:
      hpctune export solver.h5 --what observations --format csv > trials.csv
    """
    if everything and what == "points":
        raise click.UsageError("--all goes with --what observations")
    history = load_history(kb)
    observations = history.all_observations() if everything else history.observations()
    if what == "points" and form == "csv":
        export.write_points_csv(history.points(), sys.stdout)
    elif what == "points":
        export.write_json(export.point_rows(history.points()), sys.stdout)
    elif form == "csv":
        knobs = history.plan.summary.knobs
        export.write_observations_csv(observations, knobs, sys.stdout)
    else:
        rows = map(export.observation_fields, observations)
        export.write_json(rows, sys.stdout)
    sys.stdout.flush()
