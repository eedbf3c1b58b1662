from pathlib import Path
from typing import Any

import click

from hpctune.cli.options import PATH
from hpctune.cli.tuning_options import request_here, tuning_for, tuning_options
from hpctune.errors import BadInput, HpctuneError
from hpctune.guard.channel import UNTUNED, TuningFailed, state
from hpctune.launch.untuned import untuned_values
from hpctune.spec.files.reading import read_bytes
from hpctune.spec.trial.placeholders import Template


@click.command("render")
@tuning_options
@click.argument("template", type=PATH)
def command(template: Path, **options: Any) -> None:
    """Print an input deck with its placeholders filled.

    \b
    Example:
      hpctune render --kb vasp.h5 INCAR.in > INCAR
    """
    if state.attempt == UNTUNED:
        if template.exists() and not template.is_file():  # what a pipe held is gone
            raise HpctuneError(f"{template} cannot be read again")
        deck = Template.from_bytes(read_bytes(template))
        values = untuned_values(request_here(**options), deck.needed)
    else:
        try:
            deck = Template.from_bytes(read_bytes(template))
        except BadInput as error:  # it may pass
            raise TuningFailed(str(error)) if template.is_file() else error from None
        values = tuning_for(deck, starts_programs=False, **options).values
    try:
        click.echo(deck.fill_bytes(values), nl=False)
    except BadInput as error:  # a default may suit its format where the tuned value does not
        raise error if state.attempt == UNTUNED else TuningFailed(str(error)) from None
