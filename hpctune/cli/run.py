from typing import Any

import click

from hpctune.cli.tuning import tuning_for, tuning_options
from hpctune.launch.become import become
from hpctune.spec.commands import Words


@click.command("run", context_settings={"allow_interspersed_args": False})
@tuning_options
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
def command(words: tuple[str, ...], **options: Any) -> None:
    """Run a command with the best configuration for its input.

    \b
    Example:
      hpctune run --kb solver.h5 --input n=512 -- ./solver -n {n} --block {block}
    """
    template = Words(words)
    tuning = tuning_for(template.names, **options)
    become(template.arguments(tuning.values), tuning.env)
