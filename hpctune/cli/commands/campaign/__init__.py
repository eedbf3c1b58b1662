import click

from hpctune.cli.group import LazyGroup

_COMMANDS = {
    "check": "Validate a campaign file and show what it would run.",
    "run": "Explore here or over MPI ranks; resume if run again.",
    "submit": "Explore on the nodes of a Slurm job.",
    "status": "Show the progress and the best so far.",
    "stop": "Cancel the Slurm jobs of a campaign or a scaling study.",
}


@click.group("campaign", cls=LazyGroup, summaries=_COMMANDS)
def command() -> None:
    """Explore a program's knobs.

    \b
    Example:
      hpctune campaign run campaign.toml
    """
