import logging
from contextlib import suppress
from pathlib import Path

import click

from hpctune.bundled.examples import examples, spank_plugin
from hpctune.cli.options import PATH, OneOf, words_argument
from hpctune.cli.output.printing import table
from hpctune.errors import BadInput

_log = logging.getLogger(__name__)
_EXAMPLES = examples()


@click.command("init", context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    type=PATH,
    help="The file to write, or an example's folder.  [default: campaign.toml, or this folder]",
)
@click.option("--example", type=OneOf(_EXAMPLES), help="Write a bundled example's files.")
@click.option("--list", "lists", is_flag=True, help="List the bundled examples.")
@click.option(
    "--spank-plugin",
    "wants_plugin",
    is_flag=True,
    help="Write the sources of the Slurm plugin, for `make -C spank_plugin`.",
)
@words_argument("[-- COMMAND...]")
def command(
    output: Path | None,
    example: str | None,
    lists: bool,
    wants_plugin: bool,
    words: tuple[str, ...],
) -> None:
    """Write a commented campaign file for a command, or a bundled example.

    Each {placeholder} in the command becomes a knob, and srun or mpirun becomes {launch}. No
    file is ever overwritten.

    \b
    Example:
      hpctune init -- ./solver --block {block}
      hpctune init --example stencil
    """
    wishes = sum(map(bool, (words, example, lists, wants_plugin)))
    if wishes > 1:
        raise click.UsageError("give only one of a command, --example, --list and --spank-plugin")
    if not wishes:
        raise click.UsageError(
            f"give a command after --, or --example with one of these:\n\n{_listing()}"
        )
    if lists:
        click.echo(_listing())
    elif words:
        from hpctune.spec.scaffold import scaffold, write_new  # which would slow completion

        path = output or Path("campaign.toml")
        write_new(path, scaffold(words, output.stem if output else ""))
        click.echo(path)
        _warn_of_scripts(path)
    else:
        for path in (_EXAMPLES[example] if example else spank_plugin()).write(output or Path()):
            click.echo(path)


def _warn_of_scripts(path: Path) -> None:
    from hpctune.campaign.lost_knobs import lost_knobs
    from hpctune.spec.campaign import load_campaign

    with suppress(BadInput):  # for `campaign check` to tell, once the file has been filled in
        for doubt in lost_knobs(load_campaign(path)):
            _log.warning("%s", doubt)


def _listing() -> str:
    return table([(name, example.summary) for name, example in _EXAMPLES.items()])
