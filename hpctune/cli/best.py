import logging
from pathlib import Path
from typing import cast, get_args

import click
import msgspec
import numpy as np

from hpctune.cli.options import PATH, input_option, json_option, pairs_option
from hpctune.cli.printing import print_json, print_rows, winner_rows
from hpctune.errors import BadInput, HpctuneError, unknown
from hpctune.knowledge.history import has_unpublished
from hpctune.knowledge.inputs import far_features, rows_for_input
from hpctune.knowledge.points import Points
from hpctune.knowledge.points_file import read_points
from hpctune.knowledge.records import ANY_NODE_TYPE
from hpctune.knowledge.selection import ANY_NODE_TYPE_NAME, Ranking, rows_for_node_type
from hpctune.knowledge.winner import Winner
from hpctune.spec.columns import Mask
from hpctune.spec.goal import Goal, check_goal
from hpctune.spec.schema import Comparison
from hpctune.spec.values import describe, is_number, is_textual

_log = logging.getLogger(__name__)


@click.command("best")
@click.argument("kb", type=PATH)
@input_option
@pairs_option(
    "--compare",
    "compare",
    "FEATURE=le or FEATURE=ge: prefer inputs at most, or at least, as large.",
)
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
@click.option("--node-type", metavar="TYPE", help="Consider only this node type, and imports.")
@click.option("--sbatch", is_flag=True, help="Print the winner's resource options instead.")
@json_option
def command(
    kb: Path,
    fields: dict[str, str],
    compare: dict[str, str],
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
    comparisons = _comparisons(points, compare)

    if points.pruned and goal != summary.goal:
        _log.warning(
            "%d configurations were pruned as too slow, and could win under this goal; run the "
            "campaign with prune = false under [search] to measure them",
            points.pruned,
        )
    ranking = Ranking(points, goal)
    considered = _rows_considered(points, node_type) & ranking.has_objective
    if not considered.any():
        raise HpctuneError(f"no operating point has a value for '{goal.objective}'")
    if not (choice := ranking.best(rows_for_input(points, considered, fields, comparisons))):
        raise HpctuneError("the restrictions allow no measured configuration for this input")
    winner = Winner(points, goal, ranking, choice)
    far = far_features(points, considered, choice.row, fields)
    for feature in far:
        _log.warning("%s", feature)
    result = winner.fields(kb)
    result["outside"] = [feature.name for feature in far]
    if size := winner.size():
        result["sbatch"] = size.slurm_options()
    if sbatch and not size and summary.sizing:
        raise HpctuneError(f"{describe(result['knobs'])} has no whole, positive sizes")
    if sbatch and not size:
        raise BadInput(f"{kb}: the campaign declares no sizes, such as tasks or cpus under [trial]")
    if as_json:
        print_json(result)
        return
    if sbatch:
        if not result["measured"]:
            _log.info("these options are for a configuration that is predicted, not measured")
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


def _comparisons(points: Points, texts: dict[str, str]) -> dict[str, Comparison]:
    features = {
        name for fields in points.input.values for name in fields if is_number(fields[name])
    } - set(points.summary.input_keys)
    for name, text in texts.items():
        if name not in features:
            raise unknown("input feature", name, features)
        if text not in get_args(Comparison):
            raise BadInput(f"--compare {name}={text}: the comparison must be le or ge")
    return cast("dict[str, Comparison]", texts)


def _rows_considered(points: Points, node_type: str | None) -> Mask:
    if node_type is None:
        return np.ones(len(points), dtype=bool)
    rows = rows_for_node_type(points, node_type)
    measured = set(points.node_type.values) - {ANY_NODE_TYPE}
    if not rows.any():
        raise unknown("node type", node_type, measured)
    if measured and node_type not in {*measured, ANY_NODE_TYPE_NAME}:
        _log.warning("using only imported points: %s", unknown("node type", node_type, measured))
    return rows
