"""A campaign as a Slurm job: submitting it, and spreading it over the job's nodes."""

import logging
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hpctune.campaign.job_limit import WARNING_OPTION, JobLimit
from hpctune.campaign.preflight import check_parallel
from hpctune.campaign.start import Request
from hpctune.errors import HpctuneError
from hpctune.execution.launchers import find_launcher
from hpctune.knowledge.paths import journal_folder, lease_folder
from hpctune.knowledge.store import Store
from hpctune.lease import Lease
from hpctune.signals import WARNINGS, noting_signals
from hpctune.slurm.steps import untuned_environment
from hpctune.slurm.submission import submit

_log = logging.getLogger(__name__)
_LINGER_SECONDS = 5.0
_OVERDUE_SECONDS = 3.0
# Options with which a user says how much of a node they want.
_SHARE_OF_NODE = re.compile(
    r"-[cnsG]\d*|--(cpus-per-|mincpus|oversubscribe|exclusive|gpus|gres).*"
    r"|--n?tasks(?!-per-node=1$).*"
)


def submit_campaign(request: Request, options: Sequence[str]) -> str | None:
    """Returns the job's id. `options` follow those of the file, and so override them."""
    campaign, kb, _ = request.preview()
    options = [*campaign.file.slurm.options, *options]
    # Slurm's default is one CPU on a shared node, where no timing means much.
    whole_nodes = [] if any(map(_SHARE_OF_NODE.fullmatch, options)) else ["--exclusive"]
    resuming = ["--requeue", "--open-mode=append", WARNING_OPTION]
    options = [f"--job-name=hpctune-{campaign.name}", *whole_nodes, *resuming, *options]
    return submit([*_run_command(request, kb), "--all-nodes"], options, untuned_environment())


def run_on_all_nodes(request: Request, nodes: int, options: Sequence[str]) -> int:
    """Start a rank on each node, and return the campaign's exit status."""
    campaign, kb, _ = request.prepare()
    check_parallel(campaign, nodes * request.workers)
    for variable in ("SLURM_EXACT", "SLURM_EXCLUSIVE"):  # srun refuses them beside our options
        os.environ.pop(variable, None)
    launcher = find_launcher(nodes)
    _log.info("starting a rank on each node with %s", shlex.join(launcher))
    with noting_signals() as signals:
        command = [*launcher, *_run_command(request, kb), *options]
        limit, env = JobLimit(), untuned_environment()
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, env=env) as ranks:
            has_warned = False
            while ranks.poll() is None and set(signals) <= set(WARNINGS):
                # The ranks stop by themselves, unless the limit was lowered since they asked.
                is_due = limit.must_stop(signals) or limit.seconds_left < -_OVERDUE_SECONDS
                if is_due and not has_warned:
                    has_warned = True
                    ranks.send_signal(WARNINGS[0])  # the one that every launcher passes on
                time.sleep(0.1)
            ranks.terminate()
        # srun answers SIGTERM by killing its tasks outright, so they may not have published.
        if ranks.returncode:
            _publish_leftovers(kb)
    if stops := [number for number in signals if number not in WARNINGS]:
        return 128 + stops[0]
    return ranks.returncode if ranks.returncode >= 0 else 1


def _run_command(request: Request, kb: Path) -> list[str]:
    return [
        *(sys.executable, "-P", "-m", "hpctune", *request.words(), f"--kb={kb.absolute()}"),
        *(["--retry-failed"] if request.retry_failed else []),
    ]


def _publish_leftovers(kb: Path) -> None:
    if not journal_folder(kb.resolve()).exists():
        return
    deadline = time.monotonic() + _LINGER_SECONDS
    lease = Lease(lease_folder(kb.resolve()))
    while lease.holder() and time.monotonic() < deadline:
        time.sleep(0.1)
    with suppress(HpctuneError), Store(kb) as store:  # the ranks have told of any such error
        store.publish()
