"""Reads a metric that was added to the campaign file from the output of the earlier trials."""

import hashlib
from contextlib import suppress
from operator import attrgetter

from msgspec.structs import replace

from hpctune.exploration.revision import Revision, digest, metrics_part
from hpctune.knowledge.history import History
from hpctune.knowledge.programs import changed_names
from hpctune.knowledge.records import Observation
from hpctune.knowledge.storage.store import Store
from hpctune.spec.campaign import Campaign
from hpctune.spec.trial.metrics import Metric, Unreadable


def added_metrics(history: History, campaign: Campaign, revision: Revision) -> dict[str, Metric]:
    """Those that are new since the latest plan, if nothing else has changed."""
    previous, metrics = history.latest_plan, campaign.recipe.metrics
    # A trial that is ended early has its metrics read up to a line that is not kept.
    if not previous or campaign.recipe.progress or revision.changes_since(previous) != ["metrics"]:
        return {}
    kept = {name: metric for name, metric in metrics.items() if name in previous.summary.metrics}
    is_same = (digest(metrics_part(kept)) if kept else None) == previous.digests.get("metrics")
    if not is_same or changed_names(revision.programs, previous.summary.programs):
        return {}
    return {name: metric for name, metric in metrics.items() if name not in kept}


def completed_trials(history: History, campaign: Campaign, revision: Revision) -> list[Observation]:
    """Copies for the new revision, of failures and of the trials whose output has those metrics."""
    added = added_metrics(history, campaign, revision)
    copies = []
    for trial in history.trials() if added else ():
        metrics = _read(trial, added) if trial.status == "ok" else {}
        if metrics is not None and trial.origin == "campaign":
            original = trial.copy_of or trial.id
            copy = replace(trial, id=_id_of(original, revision), copy_of=original)
            metrics = trial.metrics | metrics
            # Its cost stays with the original, or it would be counted twice.
            copies.append(replace(copy, revision=revision.id, metrics=metrics, node_seconds=0.0))
    # Failures alone would only keep their configurations from being tried again.
    return copies if any(copy.status == "ok" for copy in copies) else []


def carry_over(store: Store, campaign: Campaign, revision: Revision) -> None:
    """The copies keep their times, by which drift is told and pairs are matched."""
    known = {record.id for record in store.history.records}
    for copy in completed_trials(store.history, campaign, revision):
        if copy.id not in known:
            store.append(copy)
    store.history.records.sort(key=attrgetter("time"))


def _read(trial: Observation, added: dict[str, Metric]) -> dict[str, float] | None:
    numbers = {}
    with suppress(Unreadable):
        for name, metric in added.items():
            if trial.transcript and (number := trial.transcript.read(metric)) is not None:
                numbers[name] = number
    return numbers if len(numbers) == len(added) else None


def _id_of(original: str, revision: Revision) -> str:
    """The same each time, so that copying again after a kill adds nothing."""
    return hashlib.blake2b(f"{original} {revision.id}".encode(), digest_size=16).hexdigest()
