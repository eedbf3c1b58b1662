from pathlib import Path

import click

from hpctune.campaign.scaffold import scaffold
from hpctune.cli.options import PATH
from hpctune.errors import BadInput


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
    text = scaffold(words)
    try:
        with output.open("x", encoding="utf-8", errors="surrogateescape") as file:
            file.write(text)
    except FileExistsError:
        raise BadInput(f"{output} already exists; name another file with -o") from None
    click.echo(output)
