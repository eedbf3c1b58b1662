from pathlib import Path

import click

from hpctune.campaign.jobs.stopping import stop_jobs
from hpctune.cli.options import PATH


@click.command("stop")
@click.argument("kb", type=PATH)
def command(kb: Path) -> None:
    """Cancel the Slurm jobs of a campaign or a scaling study.

    What they have measured stays. Submit again to resume.

    \b
    Example:
      hpctune campaign stop solver.h5
    """
    ids = stop_jobs(kb)
    click.echo(f"cancelled job(s) {', '.join(ids)}" if ids else f"{kb} has no job in Slurm's queue")
