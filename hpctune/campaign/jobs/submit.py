"""Submits a campaign as a Slurm job."""

import logging
from collections.abc import Sequence
from pathlib import Path

from hpctune.campaign.jobs.job_limit import WARNING_OPTION
from hpctune.campaign.jobs.job_list import editing_job_list, read_job_list
from hpctune.campaign.jobs.stopping import refuse_beside_trial_jobs
from hpctune.campaign.start import Request
from hpctune.slurm.allocation import current_job
from hpctune.slurm.queue import queued_jobs
from hpctune.slurm.sbatch_options import value_of, whole_nodes, without
from hpctune.slurm.steps import untuned_environment
from hpctune.slurm.submission import submit
from hpctune.spec.scripts.invocations import COMMAND

_log = logging.getLogger(__name__)


def submit_campaign(request: Request, options: Sequence[str]) -> str | None:
    """Returns the job's id. `options` follow those of the file, and so override them."""
    campaign, kb, *_ = request.preview()
    refuse_beside_trial_jobs(kb)
    if campaign.recipe.invocations.launchers.get("sbatch") == COMMAND:
        _log.warning(
            "the command submits its own jobs with sbatch, so this job's nodes will be idle; "
            "`hpctune campaign run` outside a job needs none"
        )
    options = [*campaign.file.slurm.options, *options]
    resuming = ["--no-kill", "--requeue", "--open-mode=append", WARNING_OPTION]
    options = [f"--job-name=hpctune-{campaign.name}", *whole_nodes(options), *resuming, *options]
    return submit_in_turn(campaign.name, kb, [*request.command(kb), "--all-nodes"], options)


def submit_in_turn(
    name: str, kb: Path, command: Sequence[str], options: Sequence[str]
) -> str | None:
    """The job starts once the earlier jobs of this knowledge base have ended."""
    if value_of(options, "--clusters"):  # whose jobs this cluster's squeue does not list
        return submit(command, options, untuned_environment())
    own_dependency = value_of(options, "--dependency") or ""
    # Slurm cannot combine "all of these" with "any of these".
    if (earlier := earlier_jobs(kb)) and "?" not in own_dependency:
        _log.info("this job will wait for job %s, which works on %s too", earlier[-1], kb)
        dependency = ",".join(filter(None, [":".join(["afterany", *earlier]), own_dependency]))
        options = [*without(options, "--dependency"), f"--dependency={dependency}"]
    if job := submit(command, options, untuned_environment()):
        with editing_job_list(kb) as jobs:
            jobs.name, jobs.campaign_jobs = name, [*earlier, job]
    return job


def earlier_jobs(kb: Path) -> list[str]:
    """Those with a whole campaign that are queued or running, and not behind this process's job."""
    ids, own = read_job_list(kb).campaign_jobs, current_job()
    ids = ids[: ids.index(own.id)] if own and own.id in ids else ids
    return [job.id for job in queued_jobs(ids)]
