"""The TUNE options of `tune` and `sbatch --tune`."""

import math

import click

from hpctune.cli.options import PATH, WORD, together
from hpctune.errors import BadInput
from hpctune.self_tuning.spend import DEFAULT, Spend


def _checked_spend(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    try:
        return text if text is None else Spend.parse(text).text
    except BadInput as error:
        raise click.BadParameter(str(error)) from None


def _checked_total(_: click.Context, __: click.Parameter, total: float | None) -> float | None:
    if total is not None and math.isnan(total):  # which is outside no range
        raise click.BadParameter("nan is not a number")
    return total


tune_kb_option = click.option(
    "--kb",
    type=PATH,
    metavar="KB",
    help="The knowledge base.  [default: $XDG_DATA_HOME/hpctune/RECIPE.h5]",
)
program_options = together(
    [
        click.option("--recipe", type=WORD, metavar="NAME-OR-FILE", help="Use this recipe."),
        click.option(
            "--progress",
            metavar="REGEX",
            help="The program's progress line. Its (group) is the work done so far.",
        ),
        click.option(
            "--total",
            type=click.FloatRange(0, 1e300, min_open=True),
            callback=_checked_total,
            metavar="N",
            help="The work of the whole run, in the units of the progress line.",
        ),
    ]
)
# All but --kb, which `sbatch` has already. Each is None or False unless it is given.
tune_options = together(
    [
        click.option(
            "--spend",
            metavar="AMOUNT",
            callback=_checked_spend,
            help=f"For trials: a share of the run, or a time such as 90s.  [default: {DEFAULT}]",
        ),
        program_options,
        click.option("--dry-run", is_flag=True, help="Print the trials' campaign file, and stop."),
        click.option("--trials-only", is_flag=True, help="Stop before the real run."),
    ]
)
