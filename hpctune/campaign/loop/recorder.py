"""Writes what happens in one run of a campaign into its knowledge base."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from hpctune.campaign.loop.node_hours import NodeHours
from hpctune.execution.trial import Outcome, Worker
from hpctune.exploration.orders import Order
from hpctune.knowledge.records import Observation, Retraction, Stop, StopReason
from hpctune.knowledge.storage.store import Store
from hpctune.spec.campaign import Campaign
from hpctune.spec.files.limits import MAX_KEPT_BYTES
from hpctune.spec.trial.resources import NodeResources, Size
from hpctune.spec.trial.transcript import Transcript


class Recorder:
    def __init__(
        self,
        campaign: Campaign,
        store: Store,
        workers: Sequence[Worker],
        node_hours: NodeHours,
        resources: NodeResources | None,
    ) -> None:
        self._campaign, self._store, self._node_hours = campaign, store, node_hours
        self._revision = store.history.plan.summary.revision
        self._workers_on = Counter(worker.host for worker in workers)
        self._resources = resources if max(self._workers_on.values()) == 1 else None
        transcripts = (trial.transcript for trial in store.history.trials())
        self._kept_bytes = sum(each.output_bytes for each in transcripts if each)

    def record(
        self,
        order: Order,
        worker: Worker,
        outcome: Outcome,
        nodes: Iterable[str] = (),
        size: Size | None = None,
    ) -> Observation:
        if self._campaign.is_function:
            self._admit_metrics(outcome)
        kept = str(self._store.trials / order.id) if outcome.kept_trial_dir else ""
        observation = Observation(
            id=order.id,
            time=self._store.stamp()["time"],
            revision=self._revision,
            knobs=order.knobs,
            input=order.input,
            metrics=outcome.metrics,
            status=outcome.status,
            phase="confirm" if order.phase == "confirm" else "explore",
            series=order.series,
            host=worker.host,
            node_type=worker.node_type,
            workers=self._workers_on[worker.host] or 1,
            node_seconds=self._node_hours.book(),
            exit_status=outcome.exit_status,
            timeout=self._campaign.recipe.timeout,
            reason=outcome.reason,
            log=outcome.log,
            transcript=self._within_limit(outcome.transcript),
            recording=outcome.recording,
            output_words=outcome.output_words,
            build=outcome.build,
            stretch=outcome.stretch,
            at_least=outcome.at_least,
            trial_dir=kept,
            nodes=tuple(nodes),
            size=size,
            resources=self._resources,
            overhead=outcome.overhead or None,
            is_small=order.input in self._campaign.small_inputs,
        )
        self._store.append(observation)
        return observation

    def retract(self, failures: Sequence[Observation], reason: str) -> None:
        ids = tuple(failure.id for failure in failures)
        self._store.append(Retraction(**self._store.stamp(), observations=ids, reason=reason))

    def close(self, reason: StopReason, **details: Any) -> None:
        """`details` are further fields of the Stop record."""
        spent = self._node_hours.book()
        stop = Stop(
            **self._store.stamp(),
            revision=self._revision,
            reason=reason,
            node_seconds=spent,
            **details,
        )
        self._store.append(stop)
        self._store.publish()

    def _within_limit(self, transcript: Transcript | None) -> Transcript | None:
        if transcript and self._kept_bytes + transcript.output_bytes > MAX_KEPT_BYTES:
            return replace(transcript, streams=())
        self._kept_bytes += transcript.output_bytes if transcript else 0
        return transcript

    def _admit_metrics(self, outcome: Outcome) -> None:
        """Only calling a function tells which metrics it returns."""
        if outcome.metrics.keys() - self._campaign.metrics:
            self._campaign = self._campaign.with_metrics(outcome.metrics)
            plan = self._store.history.plan
            summary = replace(plan.summary, metrics=self._campaign.metrics)
            self._store.append(replace(plan, **self._store.stamp(), summary=summary))
