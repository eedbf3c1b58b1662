import logging
from pathlib import Path

import click
import msgspec
import numpy as np

from hpctune.cli.options import PATH, input_option, json_option
from hpctune.cli.printing import print_json, print_rows, winner_rows
from hpctune.errors import BadInput, HpctuneError, unknown
from hpctune.knowledge.history import has_unpublished
from hpctune.knowledge.inputs import rows_for_input
from hpctune.knowledge.points_file import read_points
from hpctune.knowledge.winner import find_winner
from hpctune.spec.goal import Goal, check_goal
from hpctune.spec.values import describe, is_textual

_log = logging.getLogger(__name__)


@click.command("best")
@click.argument("kb", type=PATH)
@input_option
@click.option("--minimize", metavar="EXPRESSION", help="Over metrics and knobs.")
@click.option("--maximize", metavar="EXPRESSION", help="Instead of --minimize.")
@click.option(
    "--subject-to", multiple=True, metavar="CONSTRAINT", help="Repeat, most important first."
)
@click.option(
    "--confidence",
    type=click.FloatRange(0, 100),
    metavar="K",
    help="Standard deviations by which constraints must hold.",
)
@click.option("--node-type", metavar="TYPE", help="Consider only this node type.")
@click.option("--sbatch", is_flag=True, help="Print the winner's resource options instead.")
@json_option
def command(
    kb: Path,
    fields: dict[str, str],
    minimize: str | None,
    maximize: str | None,
    subject_to: tuple[str, ...],
    confidence: float | None,
    node_type: str | None,
    sbatch: bool,
    as_json: bool,
) -> None:
    """Select a configuration from a knowledge base.

    --minimize and --maximize replace the stored goal, constraints included. --subject-to alone
    replaces its constraints, and --confidence alone its confidence.

    \b
    Example:
      hpctune best solver.h5 --input n=512 --subject-to 'max_rss < 2e9'
    """
    points = read_points(kb)
    if has_unpublished(kb):
        _log.warning("the journal has newer results, which `hpctune campaign status` shows")
    summary = points.summary
    goal = summary.goal
    if minimize is not None or maximize is not None:
        goal = Goal(minimize=minimize, maximize=maximize)
    goal = msgspec.structs.replace(
        goal,
        subject_to=subject_to or goal.subject_to,
        confidence=goal.confidence if confidence is None else confidence,
    )
    if not len(points):
        raise HpctuneError(f"{kb} has no successful trial yet; see `hpctune campaign status`")
    textual = [name for name, knob in points.knobs.items() if is_textual(knob.values)]
    measured = [*summary.metrics, *summary.knobs]
    check_goal(goal, measured, summary.input_fields, textual, summary.baseline is not None)
    for name in sorted(fields.keys() - set(summary.input_fields)):
        raise unknown("input field", name, summary.input_fields)

    rows = np.ones(len(points), dtype=bool)
    if node_type is not None:
        if node_type not in points.node_type.values:
            raise unknown("node type", node_type, points.node_type.values)
        rows = points.node_type.equals(node_type)
    winner = find_winner(points, goal, rows_for_input(points, rows, fields))
    if not winner:
        raise HpctuneError("the restrictions allow no measured configuration for this input")
    result = winner.fields(kb)
    if size := winner.size():
        result["sbatch"] = size.slurm_options()
    if sbatch and not size:
        raise BadInput(f"{kb}: the campaign declares no sizes, such as tasks or cpus under [trial]")
    if as_json:
        print_json(result)
        return
    if sbatch:
        click.echo(" ".join(result["sbatch"]))
        return
    print_rows(
        [
            ("input", describe(result["input"])),
            ("node type", result["node_type"] if len(points.node_type.values) > 1 else ""),
            *winner_rows(winner),
            ("build_dir", result.get("build_dir") or ""),
            ("sbatch", " ".join(result.get("sbatch", ()))),
        ]
    )
