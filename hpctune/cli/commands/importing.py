from pathlib import Path
from typing import cast, get_args

import click

from hpctune.cli.options import PATH, OneOf, json_option, objective_option, pairs_option
from hpctune.cli.output.printing import print_json, print_rows
from hpctune.interop.measurements.formats import FORMATS
from hpctune.interop.measurements.import_plan import PlanOptions
from hpctune.interop.measurements.importing import Imported, ImportRequest, import_file
from hpctune.interop.measurements.names import Roles
from hpctune.knowledge.selection.wording import goal_text
from hpctune.spec.goal import Goal, Objectives, objectives_of
from hpctune.spec.schema import Comparison


@click.command("import")
@click.argument("file", type=PATH)
@click.option("--kb", type=PATH, required=True, help="The knowledge base, new or not.")
@click.option(
    "--format", "form", type=OneOf(FORMATS), help="The file's format.  [default: by its content]"
)
@click.option("--block", metavar="NAME", help="Which block of a mARGOt file.")
@click.option("--node-type", metavar="TYPE", help="Which node type of a knowledge base.")
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="[NAME=]COLUMN",
    help="A column of results, and its name here. May be repeated.",
)
@click.option(
    "--knob", "knobs", multiple=True, metavar="COLUMN", help="Only these columns are knobs."
)
@click.option(
    "--feature", "features", multiple=True, metavar="COLUMN", help="A column of the input."
)
@pairs_option("--input", "fields", "Add an input field to every row. May be repeated.")
@click.option(
    "--input-key", "keys", multiple=True, metavar="NAME", help="A field that must match exactly."
)
@pairs_option("--compare", "comparisons", "FEATURE=le or FEATURE=ge, as for mARGOt.")
@objective_option("--minimize", "The goal. Repeat it for a trade-off.  [default: the first metric]")
@objective_option("--maximize", "Instead of --minimize.")
@json_option
def command(
    file: Path,
    kb: Path,
    form: str | None,
    block: str | None,
    node_type: str | None,
    metrics: tuple[str, ...],
    knobs: tuple[str, ...],
    features: tuple[str, ...],
    fields: dict[str, str],
    keys: tuple[str, ...],
    comparisons: dict[str, str],
    minimize: Objectives | None,
    maximize: Objectives | None,
    as_json: bool,
) -> None:
    """Add measurements from a table, another tuner's file or another knowledge base.

    Rows that the knowledge base already holds are not added again.

    \b
    Example:
      hpctune import runs.csv --kb solver.h5
      hpctune import optuna.csv --kb solver.h5 --metric time=value
    """
    for name, way in comparisons.items():
        if way not in get_args(Comparison):
            raise click.UsageError(f"--compare takes {name}=le or {name}=ge, not {name}={way}")
    goal = Goal(minimize=minimize, maximize=maximize) if minimize or maximize else None
    options = PlanOptions(goal, keys, cast(dict[str, Comparison], comparisons))
    renamed = {column: name for name, _, column in (text.rpartition("=") for text in metrics)}
    roles = Roles(renamed, knobs, features)
    request = ImportRequest(file, kb, form, block, fields, options, roles, node_type)
    _print(import_file(request), as_json)


def _print(outcome: Imported, as_json: bool) -> None:
    summary, added = outcome.summary, outcome.added
    if as_json:
        print_json(
            {
                "format": outcome.form,
                "added": added.total(),
                "statuses": dict(added),
                "known": outcome.known,
                "skipped": dict(outcome.skipped),
                "outside": outcome.outside,
                "knobs": summary.knobs,
                "input_fields": summary.input_fields,
                "metrics": summary.metrics,
                "goal": {summary.goal.direction: objectives_of(summary.goal.objectives)},
            }
        )
        return
    statuses = ", ".join(f"{count:,} {status}" for status, count in added.most_common())
    print_rows(
        [
            ("added", f"{added.total():,} observation(s): {statuses}" if added else "nothing"),
            ("known", f"{outcome.known:,} row(s) were there already" if outcome.known else ""),
            ("skipped", ", ".join(f"{count:,} {why}" for why, count in outcome.skipped.items())),
            ("knobs", ", ".join(summary.knobs)),
            ("input", ", ".join(summary.input_fields)),
            ("metrics", ", ".join(summary.metrics)),
            ("goal", goal_text(summary.goal)),
        ]
    )
