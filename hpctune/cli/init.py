from pathlib import Path

import click

from hpctune.campaign.scaffold import scaffold, write_new
from hpctune.cli.options import PATH


@click.command("init", context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    type=PATH,
    default="campaign.toml",
    show_default=True,
    help="The file to write.",
)
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
def command(output: Path, words: tuple[str, ...]) -> None:
    """Write a commented campaign file for a command.

    Each {placeholder} in the command becomes a knob.

    \b
    Example:
      hpctune init -- ./solver --block {block}
    """
    write_new(output, scaffold(words))
    click.echo(output)
