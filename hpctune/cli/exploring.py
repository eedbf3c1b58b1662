"""A campaign in this process, for `campaign run` and `threads train`."""

import signal
import sys
from collections.abc import Callable
from contextlib import closing

from hpctune.campaign.batch import run_on_all_nodes
from hpctune.campaign.start import Request, Result, run_campaign
from hpctune.campaign.watchers import open_watcher
from hpctune.execution.world import launched_ranks
from hpctune.signals import WARNINGS
from hpctune.slurm.allocation import allocated_nodes


def explore(
    request: Request, all_nodes: bool, as_json: bool, conclude: Callable[[Result], None]
) -> None:
    """Ends the process. `conclude` is called on the coordinating rank."""
    for number in WARNINGS:  # one that comes after the last trial must not prevent the requeuing
        signal.signal(number, lambda *_: None)
    if all_nodes and allocated_nodes() > 1 and launched_ranks() == 1 and not request.uses_steps():
        sys.exit(run_on_all_nodes(request, allocated_nodes(), ["--json"] if as_json else []))
    with closing(open_watcher()) as watcher:
        result = run_campaign(request, watcher)
    if result:
        try:
            conclude(result)
        finally:  # even if nobody reads the output
            # Last of all, since Slurm answers it by ending this process.
            is_requeued = result.ran_out and result.ran_out.requeue()
        sys.exit(0 if is_requeued else result.exit_status)
