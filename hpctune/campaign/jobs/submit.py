"""Submits a campaign as a Slurm job."""

import logging
import re
from collections.abc import Sequence

from hpctune.campaign.jobs.job_limit import WARNING_OPTION
from hpctune.campaign.start import Request
from hpctune.slurm.steps import untuned_environment
from hpctune.slurm.submission import submit
from hpctune.spec.scripts.invocations import COMMAND

_log = logging.getLogger(__name__)
# Options with which a user says how much of a node they want.
_SHARE_OF_NODE = re.compile(
    r"-[cnsG]\d*|--(cpus-per-|mincpus|oversubscribe|exclusive|gpus|gres).*"
    r"|--n?tasks(?!-per-node=1$).*"
)


def submit_campaign(request: Request, options: Sequence[str]) -> str | None:
    """Returns the job's id. `options` follow those of the file, and so override them."""
    campaign, kb, *_ = request.preview()
    if campaign.recipe.invocations.launchers.get("sbatch") == COMMAND:
        _log.warning(
            "the command submits its own jobs with sbatch, so this job's nodes will be idle; "
            "`hpctune campaign run` outside a job needs none"
        )
    options = [*campaign.file.slurm.options, *options]
    # Slurm's default is one CPU on a shared node, where no timing means much.
    whole_nodes = [] if any(map(_SHARE_OF_NODE.fullmatch, options)) else ["--exclusive"]
    resuming = ["--no-kill", "--requeue", "--open-mode=append", WARNING_OPTION]
    options = [f"--job-name=hpctune-{campaign.name}", *whole_nodes, *resuming, *options]
    return submit([*request.command(kb), "--all-nodes"], options, untuned_environment())
