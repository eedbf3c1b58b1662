from typing import Any

import click

from hpctune.campaign.jobs.submit import submit_campaign
from hpctune.campaign.start import Request
from hpctune.campaign.trial_jobs.starting import campaign_submission, submit_trial_jobs
from hpctune.campaign.trial_jobs.worker import work
from hpctune.cli.options import as_job_option, campaign_options


@click.command("submit")
@campaign_options
@click.option(
    "--jobs",
    type=click.IntRange(1, 1000),
    metavar="N",
    help="Run the trials in up to N jobs at a time, each of the size that its trials need.",
)
@as_job_option
@click.argument("sbatch_options", metavar="[-- SBATCH-OPTIONS]", nargs=-1)
def command(
    sbatch_options: tuple[str, ...], jobs: int | None, as_job: bool, **options: Any
) -> None:
    """Explore on the nodes of a Slurm job, and print the job's id.

    \b
    Example:
      hpctune campaign submit campaign.toml -- --nodes=4 --time=2:00:00
      hpctune campaign submit campaign.toml --jobs 8
    """
    request = Request(**options)
    if not jobs:
        if job := submit_campaign(request, sbatch_options):
            click.echo(job)
    elif as_job:
        work(campaign_submission(request, jobs, sbatch_options))
    elif ids := submit_trial_jobs(request, jobs, sbatch_options):
        click.echo("\n".join(ids))
    else:
        click.echo("no trial is left to run, so no job was submitted", err=True)
