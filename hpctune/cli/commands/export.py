import io
import sys
from pathlib import Path
from typing import cast

import click
from msgspec.structs import asdict

from hpctune.app.compiled import compile_knowledge
from hpctune.cli.options import PATH, OneOf
from hpctune.interop.measurements import export
from hpctune.interop.measurements.margot_export import write_margot
from hpctune.knowledge.history import load_history
from hpctune.knowledge.storage.verdicts import standing_verdicts


@click.command("export")
@click.argument("kb", type=PATH)
@click.option(
    "--what",
    type=OneOf(["observations", "points", "verdicts"]),
    help="What to print.  [default: observations, or points for mARGOt and C]",
)
@click.option(
    "--format",
    "form",
    type=OneOf(["json", "csv", "margot", "c"]),
    default="json",
    show_default=True,
    help="Also mARGOt's operating points, or the C library's file.",
)
@click.option("--json", "form", flag_value="json", help="The same as --format json.")
@click.option(
    "--all", "set_aside", is_flag=True, help="Include the observations that were set aside."
)
@click.option("--block", metavar="NAME", help="For mARGOt.  [default: the campaign's name]")
@click.option("--node-type", metavar="TYPE", help="For mARGOt and C: only this node type's points.")
def command(
    kb: Path,
    what: str | None,
    form: str,
    set_aside: bool,
    block: str | None,
    node_type: str | None,
) -> None:
    """Print every trial, every operating point, or every verdict on a region.

    \b
    Example:
      hpctune export solver.h5 --what observations --format csv > trials.csv
      hpctune export solver.h5 --format margot > oplist.json
    """
    what = what or ("points" if form in ("margot", "c") else "observations")
    if form in ("margot", "c") and what != "points":
        raise click.UsageError(f"--format {form} goes with --what points")
    if block is not None and form != "margot":
        raise click.UsageError("--block goes with --format margot")
    if node_type is not None and form not in ("margot", "c"):
        raise click.UsageError("--node-type goes with --format margot or c")
    if set_aside and what != "observations":
        raise click.UsageError("--all goes with --what observations")
    if form == "c":
        sys.stdout.buffer.write(compile_knowledge(kb, node_type))
        return
    history = load_history(kb)
    cast("io.TextIOWrapper", sys.stdout).reconfigure(encoding="utf-8")  # whatever the locale
    if form == "margot":
        stated = {name for observation in history.observations() for name in observation.std}
        write_margot(history.points(), stated, block, node_type, sys.stdout)
    elif what == "verdicts" and form == "csv":
        export.write_verdicts_csv(standing_verdicts(history.records), sys.stdout)
    elif what == "verdicts":
        export.write_json(map(asdict, standing_verdicts(history.records)), sys.stdout)
    elif what == "points" and form == "csv":
        export.write_points_csv(history.points(), sys.stdout)
    elif what == "points":
        export.write_json(export.point_rows(history.points()), sys.stdout)
    else:
        observations = history.as_shown(history.with_steps(set_aside))
        if form == "csv":
            export.write_observations_csv(
                list(observations), history.plan.summary.knobs, sys.stdout
            )
        else:
            export.write_json(map(export.observation_fields, observations), sys.stdout)
