"""The knowledge base of `tune` holds several kinds of job, each a program with an allocation.

Each kind is a revision. Unlike a campaign's, an older one is not out of date.
"""

from msgspec.structs import replace

from hpctune.errors import BadInput
from hpctune.knowledge.history import History
from hpctune.knowledge.records import Plan
from hpctune.spec.values import key_of


def job_kinds(history: History) -> list[History]:
    """The records of each kind, the latest first. A campaign's are of one kind."""
    plans = [record for record in reversed(history.records) if isinstance(record, Plan)]
    if not (plans and plans[0].summary.job_kind):
        return [history]
    revisions = dict.fromkeys(plan.summary.revision for plan in plans)
    return [
        _records_of(history, [plan for plan in plans if plan.summary.revision == revision])
        for revision in revisions
    ]


def job_kind(history: History, number: int) -> History:
    """They are numbered from 1."""
    kinds = job_kinds(history)
    if not 1 <= number <= len(kinds):
        raise BadInput(f"--job-kind must be from 1 to {len(kinds)}; see `hpctune campaign status`")
    return kinds[number - 1]


def shown_kind(history: History, number: int) -> str:
    """A sentence on which kind is shown. Empty if there is no other."""
    if (count := len(job_kinds(history))) == 1:
        return ""
    return (
        f"this is job kind {number} of {count}: {job_kind(history, number).plan.summary.job_kind}. "
        "The command `campaign status` lists them, and --job-kind chooses one"
    )


def _records_of(history: History, plans: list[Plan]) -> History:
    """Each job's plan has only its own input, so the latest one gets those of the others too."""
    revision = plans[0].summary.revision
    inputs = {key_of(plan.inputs[0]): (plan.inputs[0], plan.planned[0]) for plan in plans}
    fields, planned = zip(*inputs.values(), strict=True)
    others = (r for r in history.records if not isinstance(r, Plan))
    own = (record for record in others if getattr(record, "revision", revision) == revision)
    return History([*plans[1:], replace(plans[0], inputs=fields, planned=planned), *own])
