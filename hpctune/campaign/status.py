"""How far a campaign has come, and its best configuration so far."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from hpctune.campaign.jobs.job_list import FINISHED, OUT_OF_NODE_HOURS, read_job_list
from hpctune.errors import BadInput
from hpctune.exploration.cost.wording import dropped_text
from hpctune.knowledge.history import History, load_history, winner_under
from hpctune.knowledge.job_kinds import job_kinds
from hpctune.knowledge.points import summarise
from hpctune.knowledge.predictions import with_predictions
from hpctune.knowledge.records import (
    ANY_NODE_TYPE,
    IMPORTED,
    Dropped,
    EndedEarly,
    Models,
    Observation,
    Stop,
    Summary,
)
from hpctune.knowledge.selection.gain import Winner
from hpctune.knowledge.selection.ranking import node_type_name
from hpctune.knowledge.storage.journal import journal_sizes
from hpctune.knowledge.storage.paths import journal_folder, lease_folder
from hpctune.lease import Lease, Owner
from hpctune.shared_storage import exists
from hpctune.slurm.backend import Unanswered
from hpctune.slurm.queue import QueuedJob
from hpctune.spec.goal import Goal
from hpctune.spec.values import Input, Key, key_of


@dataclass(frozen=True)
class StudyStatus:
    input: Input
    node_type: str | None  # None while nothing is measured
    measured: int
    planned: int
    winner: Winner | None


@dataclass(frozen=True)
class SmallInputStatus:
    input: Input
    trials: int
    ok: int


@dataclass(frozen=True)
class Status:
    kb: Path
    summary: Summary
    state: str  # "queued", "running", "production", or a StopReason
    owner: Owner | None
    trials: Counter[str]  # by status
    set_aside: int  # observations of other revisions, and retracted ones
    node_hours: float
    studies: list[StudyStatus]
    failures: list[Observation]
    imported: int = 0  # among the trials
    models: Sequence[Models] = ()
    trials_compete: bool = True
    stop: Stop | None = None  # how the latest run ended
    small_inputs: Sequence[SmallInputStatus] = ()  # their trials are among `trials`
    other_kinds: "Sequence[Status]" = ()  # of job, in the knowledge base of `tune`
    jobs: Sequence[QueuedJob] = ()  # that were submitted for it, and have not ended
    ending: str = ""  # why its trials no longer get jobs, where `state` does not say

    @property
    def dropped(self) -> Sequence[Dropped]:
        return self.stop.dropped if self.stop else ()

    @property
    def ended_early(self) -> Sequence[EndedEarly]:
        return self.stop.ended_early if self.stop else ()

    def fields(self) -> dict[str, Any]:
        return {
            "name": self.summary.name,
            "state": self.state,
            "jobs": [job._asdict() for job in self.jobs],
            "observations": self.trials.total(),
            "statuses": dict(self.trials),
            "set_aside": self.set_aside,
            "imported": self.imported,
            "node_hours": self.node_hours,
            "stopped_early": bool(self.ended_early),
            "small_inputs": [
                {
                    "input": small.input,
                    "trials": small.trials,
                    "dropped": [
                        dropped_text(d) for d in self.dropped if d.small_input == small.input
                    ],
                }
                for small in self.small_inputs
            ],
            "job_kind": self.summary.job_kind or None,
            "other_job_kinds": [other.fields() for other in self.other_kinds],
            "models": [model_fields(record) for record in self.models],
            "results": [
                {
                    "input": study.input,
                    "node_type": None
                    if study.node_type is None
                    else node_type_name(study.node_type),
                    "configurations": study.measured,
                    "planned": study.planned,
                    "best": study.winner and study.winner.fields(self.kb),
                }
                for study in self.studies
            ],
        }


def model_fields(record: Models) -> dict[str, Any]:
    return {
        "node_type": node_type_name(record.node_type),
        "input_keys": record.keys,
        "samples": record.samples,
        "targets": {"r2": record.r2, "mape": record.mape},
        "met": record.are_good,
        "metrics": {
            model.metric: {"model": model.name, "weights": model.weights, "decides": model.decides}
            | asdict(model.scores)
            for model in record.metrics
        },
        "clusters": [{"input": each.input, "members": each.members} for each in record.clusters],
    }


def read_status(kb: Path) -> Status:
    running = Lease(lease_folder(kb.resolve())).holder()
    listed, jobs = read_job_list(kb), list[QueuedJob]()
    with suppress(Unanswered):
        jobs = listed.in_slurm()
    queue = listed.queue
    ending = queue.ending if queue and queue.ending not in (FINISHED, OUT_OF_NODE_HOURS) else ""
    has_records = exists(kb) or journal_sizes(journal_folder(kb.resolve()))
    if listed.campaign_jobs and not (has_records or jobs or ending):
        job = listed.campaign_jobs[-1]
        raise BadInput(f"the knowledge base {kb} does not exist; the log of job {job} may say why")
    if has_records or not (jobs or ending):
        status, *others = (status_of(each, kb, running) for each in job_kinds(load_history(kb)))
        status = dataclasses.replace(status, other_kinds=others)
        ending = ending if queue and status.stop and status.stop.id == queue.stop else ""
    else:  # its first job has yet to start, or could not
        summary = Summary(
            name=listed.name, revision="", command="", knobs=(), metrics=(), goal=Goal()
        )
        status = Status(kb, summary, "failed", running, Counter(), 0, 0.0, [], [])
    is_running = running or not all(job.is_pending for job in jobs)
    state = "running" if is_running else "queued" if jobs else status.state
    return dataclasses.replace(status, state=state, jobs=jobs, ending=ending)


def status_of(history: History, kb: Path, running: Owner | None) -> Status:
    plan, observations, known = history.plan, history.observations(), history.studies()
    studies, models = [], history.models()
    imported = {
        key: (dict(key), len(s)) for (kind, key), s in known.items() if kind == ANY_NODE_TYPE
    }
    own = {key_of(each[0]): each for each in zip(plan.inputs, plan.planned, strict=True)}
    for wanted, (fields, planned) in (own | imported | own).items():
        measured = {kind: study for (kind, key), study in known.items() if key == wanted}
        for kind, study in measured.items():
            points = summarise(plan.summary, study.values())
            points = with_predictions(points, _only(models, kind, fields), known)
            winner = winner_under(plan, points)
            studies.append(StudyStatus(fields, kind, len(study), planned, winner))
        if not measured:
            studies.append(StudyStatus(fields, None, 0, planned, None))
    trials: Counter[str] = Counter(observation.status for observation in observations)
    trials += Counter(ok=history.count_steps(plan.summary.revision))
    return Status(
        kb=kb,
        summary=plan.summary,
        state="running" if running else history.state(),
        owner=running,
        trials=trials,
        set_aside=history.count_set_aside(observations),
        node_hours=history.node_seconds() / 3600,
        studies=studies,
        failures=list(history.as_shown(o for o in observations if o.has_failed)),
        imported=sum(observation.revision == IMPORTED for observation in observations),
        models=models,
        trials_compete=plan.trials_compete,
        stop=history.stop(),
        small_inputs=_small_inputs([o for o in observations if o.is_small]),
    )


def _small_inputs(trials: Sequence[Observation]) -> list[SmallInputStatus]:
    by_input: dict[Key, list[Observation]] = {}
    for trial in trials:
        by_input.setdefault(key_of(trial.input), []).append(trial)
    return [
        SmallInputStatus(own[0].input, len(own), sum(o.status == "ok" for o in own))
        for own in by_input.values()
    ]


def _only(models: Sequence[Models], node_type: str, fields: Input) -> list[Models]:
    """With the points of one study, so that its winner is the one that jobs get."""
    return [
        replace(record, clusters=(cluster,), shortlists=())
        for record in models
        for cluster in (*record.clusters, *record.shortlists)
        if (record.node_type, cluster.input) == (node_type, fields)
    ]
