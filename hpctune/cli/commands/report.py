import gc
import logging
import sys
from pathlib import Path

import click

from hpctune.cli.options import PATH, input_option, job_kind_option, json_option
from hpctune.cli.output.printing import print_json
from hpctune.errors import blame
from hpctune.slurm.time_limits import parse_time

_log = logging.getLogger(__name__)


@click.command("report")
@click.argument("kb", type=PATH, required=False)
@click.option(
    "-o", "--output", type=PATH, help="The page to write, or - for stdout.  [default: NAME.html]"
)
@input_option
@click.option("--node-type", metavar="TYPE", help="Show this node type in detail.")
@job_kind_option
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="EXPRESSION",
    help="Draw the objective against this. Repeat it to draw the first against the rest.",
)
@click.option("--trace", type=PATH, metavar="FOLDER", help="Add what HPCTUNE_TRACE wrote there.")
@click.option(
    "--efficiency", type=float, metavar="SHARE", help="Lead with the largest size this efficient."
)
@click.option("--deadline", metavar="TIME", help="Lead with the cheapest size that is this fast.")
@click.option(
    "--figure",
    type=PATH,
    metavar="FILE",
    help="The scaling figure, as .svg, .pdf or .png.  [default: PAGE-scaling.svg]",
)
@json_option
def command(
    kb: Path | None,
    output: Path | None,
    fields: dict[str, str],
    node_type: str | None,
    job_kind: int,
    metrics: tuple[str, ...],
    trace: Path | None,
    efficiency: float | None,
    deadline: str | None,
    figure: Path | None,
    as_json: bool,
) -> None:
    """Write one HTML page with the winner, and why it can be trusted.

    The page loads nothing from elsewhere. It shows one input in detail: by default, the first.

    \b
    Example:
      hpctune report solver.h5 -o solver.html
      hpctune report site.h5 --trace trace/ -o threads.html
    """
    if not (subject := kb or trace):
        raise click.UsageError("name a knowledge base, or a trace with --trace")
    output = output or Path(f"{subject.absolute().stem}.html")
    if as_json and output == Path("-"):
        raise click.UsageError("--json and -o - would both write to stdout")
    gc.disable()  # nearly all that is loaded stays in use, and even rare collections walk it all
    # matplotlib and scikit-learn take seconds to import, which --help need not wait for.
    from hpctune.report.page import Page, check_output

    check_output(output)
    size_goal = {} if efficiency is None else {"efficiency": efficiency}
    with blame("--deadline"):
        size_goal |= {} if deadline is None else {"deadline": parse_time(deadline)}
    page = Page(kb, fields, node_type, trace, job_kind, metrics, size_goal=size_goal)
    if page.has_figure and not figure and output != Path("-"):
        figure = output.with_name(f"{output.stem}-scaling.svg")
    if figure:
        page.write_figure(figure)
    if output == Path("-"):
        sys.stdout.buffer.write(page.html().encode())
        return
    page.write(output)
    if as_json:
        print_json(
            {"report": str(output)} | ({"figure": str(figure)} if figure else {}) | page.fields()
        )
    else:
        click.echo(output)
        if figure:
            _log.info("the scaling figure is in %s", figure)
