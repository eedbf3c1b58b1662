import logging
from pathlib import Path
from typing import Any

import click

from hpctune.cli.options import PATH, input_option, json_option, node_counts
from hpctune.cli.output.printing import print_json
from hpctune.errors import blame
from hpctune.sizing import EFFICIENCY
from hpctune.slurm.time_limits import parse_time

_log = logging.getLogger(__name__)


@click.command("advise")
@click.argument("kb", type=PATH)
@input_option
@click.option(
    "--efficiency",
    type=float,
    default=EFFICIENCY,
    metavar="SHARE",
    help=f"The least parallel efficiency.  [default: {EFFICIENCY}]",
)
@click.option(
    "--deadline",
    metavar="TIME",
    help="Instead, the cheapest size that runs within this time, such as 2h or 1:30:00.",
)
@click.option(
    "--nodes", multiple=True, metavar="N,N", callback=node_counts, help="Sizes to add to the table."
)
@click.option("--partition", metavar="NAME", help="Whose limits count.  [default: as for sbatch]")
@click.option("--node-type", metavar="TYPE", help="Consider only this node type, and imports.")
@click.option(
    "--job-kind",
    type=click.IntRange(1),
    metavar="N",
    help="Of `tune`: all allocations of this kind's program.  [default: the latest]",
)
@click.option(
    "--weak/--strong",
    default=None,
    help="Whether the work grows with the nodes.  [default: by the inputs]",
)
@click.option("--sbatch", is_flag=True, help="Print only the #SBATCH lines.")
@json_option
def command(
    kb: Path,
    fields: dict[str, str],
    deadline: str | None,
    sbatch: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Say how many nodes, how much time and how much memory to ask Slurm for.

    The knowledge base may come from scale, tune, a campaign, production runs or an import, such as
    that of `sacct -P`.

    \b
    Example:
      hpctune advise solver.h5 --input n=512 --deadline 2h
    """
    from hpctune.cli.output.advice import print_advice, print_sbatch_lines
    from hpctune.knowledge.history import load_history
    from hpctune.sizing.advice import Question, advise

    with blame("--deadline"):
        seconds = None if deadline is None else parse_time(deadline)
    question = Question(input=fields, deadline=seconds, **options)
    advice = advise(load_history(kb), question)
    if not (as_json or sbatch):
        print_advice(advice)
        return
    for text in advice.warnings:
        _log.warning("%s", text)
    if as_json:
        print_json(advice.fields())
        return
    for text in advice.notes:
        _log.info("%s", text)
    print_sbatch_lines(advice)
