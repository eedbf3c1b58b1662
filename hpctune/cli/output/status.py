"""A campaign's status, for people and as JSON."""

import click

from hpctune.campaign.status import Status
from hpctune.cli.output.models import print_models
from hpctune.cli.output.printing import print_json, print_rows
from hpctune.cli.output.winner import winner_rows
from hpctune.exploration.cost.wording import notes
from hpctune.exploration.failures import explain
from hpctune.knowledge.records import ANY_NODE_TYPE
from hpctune.knowledge.selection.ranking import node_type_name
from hpctune.slurm.queue import QueuedJob
from hpctune.spec.values import describe

_STATES = {
    "queued": "queued",
    "running": "running",
    "finished": "finished",
    "production": "learned from production runs",
    "max_node_hours": "stopped at max_node_hours; raise it and run again to go on",
    "job_limit": "stopped at the end of its job; it resumes if requeued, or run again",
    "interrupted": "interrupted; run it again to resume",
    "failed": "stopped by an error; run it again to resume",
}


def _job_text(job: QueuedJob) -> str:
    why = f" ({job.reason})" if job.is_pending and job.reason != "None" else ""
    state = "queued" if job.is_pending else job.state.lower()
    return f"{job.id}, of {job.nodes} node(s), is {state}{why}"


def print_status(status: Status, as_json: bool) -> None:
    if as_json:
        print_json(status.fields())
        return
    for number, each in enumerate([status, *status.other_kinds], 1):
        click.echo("\n" * (number > 1), nl=False)
        _print_kind(each, number)


def _print_kind(status: Status, number: int) -> None:
    kind = status.summary.job_kind
    counts = ", ".join(f"{count:,} {name}" for name, count in status.trials.most_common())
    state = f"running as {status.owner}" if status.owner else _STATES[status.state]
    if not (status.owner or status.jobs) and status.stop and status.stop.allowance is not None:
        state = "stopped, since it had spent the time that it was allowed"
    aside = (
        f"{status.set_aside:,} observations of another command or build, a broken node or an outage"
    )
    print_rows(
        [
            ("campaign", f"{status.summary.name} in {status.kb}: {state}"),
            (f"job kind {number}", kind),
            *(("job", _job_text(job)) for job in status.jobs),
            ("ended", status.ending),
            ("trials", f"{counts or 'none yet'}; {status.node_hours:.3g} node-hours"),
            ("imported", f"{status.imported:,} of these" if status.imported else ""),
            *(
                ("small", f"{s.trials:,} of these on {describe(s.input)}")
                for s in status.small_inputs
            ),
            ("set aside", aside if status.set_aside else ""),
            *(("note", text) for text in notes(status.stop)),
        ]
    )
    if status.failures:
        click.echo(explain(status.failures, status.kb))
    if status.models:
        click.echo()
        print_models(status.models, status.state)
    several_types = len({study.node_type for study in status.studies} - {None}) > 1
    for study in status.studies:
        click.echo()
        print_rows(
            [
                ("input", describe(study.input)),
                (
                    "node type",
                    node_type_name(study.node_type)
                    if several_types and study.node_type is not None
                    else "",
                ),
                ("imported", f"{study.measured:,} configurations")
                if study.node_type == ANY_NODE_TYPE
                else ("measured", f"{study.measured:,} of {study.planned:,} configurations"),
                *(
                    winner_rows(study.winner)
                    if study.winner
                    else [("best", "no trial has succeeded" if status.trials_compete else "")]
                ),
            ]
        )
