"""The job that a trial needs."""

from hpctune.campaign.jobs.job_list import JobSize, Limits
from hpctune.exploration.orders import Order
from hpctune.spec.campaign import Campaign

NODES = "nodes"


def job_size(campaign: Campaign, order: Order, limits: Limits, whole_job: int = 0) -> JobSize:
    """A command that starts its own tasks gets the nodes of its knob `nodes`, or `whole_job`."""
    values, sizing = order.knobs | order.input, campaign.recipe.sizing
    size = sizing.size_in(limits.allocation, values) if sizing else None
    if whole_job:
        nodes = count if isinstance(count := values.get(NODES), int) else whole_job
    else:
        nodes = size.nodes if size else 1
    needs = (size.gpus or 0, size.memory) if size else ()
    return JobSize(max(nodes, limits.min_nodes), *needs)
