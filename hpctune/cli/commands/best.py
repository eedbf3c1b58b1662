import logging
from pathlib import Path
from typing import Any

import click

from hpctune.cli.options import (
    PATH,
    input_option,
    job_kind_option,
    json_option,
    objective_option,
    pairs_option,
)
from hpctune.cli.output.front import print_front
from hpctune.cli.output.printing import print_json, print_rows
from hpctune.cli.output.winner import winner_rows
from hpctune.errors import BadInput, HpctuneError
from hpctune.knowledge.selection.query import Query, ask
from hpctune.spec.values import describe

_log = logging.getLogger(__name__)


@click.command("best")
@click.argument("kb", type=PATH)
@input_option
@pairs_option(
    "--compare",
    "compare",
    "FEATURE=le or FEATURE=ge: prefer inputs at most, or at least, as large.",
)
@objective_option("--minimize", "Over metrics and knobs. Repeat it for a trade-off.")
@objective_option("--maximize", "Instead of --minimize.")
@click.option("--front", is_flag=True, help="List the trade-off between the goal's objectives.")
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
@job_kind_option
@click.option("--sbatch", is_flag=True, help="Print the winner's resource options instead.")
@json_option
def command(
    kb: Path,
    fields: dict[str, str],
    subject_to: tuple[str, ...],
    front: bool,
    sbatch: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Select a configuration from a knowledge base.

    --minimize and --maximize replace the stored goal, constraints included. --subject-to alone
    replaces its constraints, and --confidence alone its confidence. Of several objectives, the
    first picks the winner.

    \b
    Example:
      hpctune best solver.h5 --input n=512 --subject-to 'max_rss < 2e9'
      hpctune best solver.h5 --front --minimize time --minimize max_rss
    """
    if front and sbatch:
        raise click.UsageError(
            "--sbatch needs one configuration; with --front --json, each has its own options"
        )
    answer = ask(kb, Query(input=fields, subject_to=subject_to or None, **options))
    for feature in answer.far:
        _log.warning("%s", feature)
    if front and as_json:
        print_json([each.fields(kb) for each in answer.front()])
        return
    if front:
        print_front([each.winner for each in answer.front()], answer.winner)
        return
    result, points = answer.fields(kb), answer.winner.points
    if sbatch and "sbatch" not in result:
        if points.summary.sizing:
            raise HpctuneError(f"{describe(result['knobs'])} has no whole, positive sizes")
        if points.summary.job_kind:
            raise BadInput(f"{kb} is that of `hpctune tune`; ask `hpctune advise --sbatch`")
        raise BadInput(
            f"{kb}: the campaign declares no sizes, such as tasks or cpus under [trial], and the "
            "winner did not run alone on a node of a Slurm job"
        )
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
            *winner_rows(answer.winner),
            ("build_dir", result.get("build_dir") or ""),
            ("sbatch", " ".join(result.get("sbatch", ()))),
        ]
    )
