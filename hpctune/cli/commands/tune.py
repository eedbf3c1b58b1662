from typing import Any

import click

from hpctune.cli.options import words_argument
from hpctune.cli.tune_options import tune_kb_option, tune_options
from hpctune.self_tuning.options import Options
from hpctune.self_tuning.start import tune


@click.command("tune", context_settings={"allow_interspersed_args": False})
@tune_kb_option
@tune_options
@words_argument("-- COMMAND...", required=True)
def command(words: tuple[str, ...], **options: Any) -> None:
    """Run short trials of a command, and then the command itself with the winner.

    Put it before the program's line in a job script, launcher included. Trials change none of
    your files, and nothing changes unless a gain is confirmed.

    \b
    Example:
      hpctune tune -- srun gmx_mpi mdrun -deffnm md
      hpctune tune --spend 2m -- mpirun -n 8 ./solver input.dat
    """
    click.echo(tune(words, Options(**options)), nl=False)
