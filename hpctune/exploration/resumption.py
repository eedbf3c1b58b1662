"""What running a campaign will do to the knowledge that is already there."""

import logging
import shutil

from hpctune.errors import BadInput
from hpctune.exploration.added_metrics import added_metrics, completed_trials
from hpctune.exploration.revision import Revision
from hpctune.knowledge.history import History
from hpctune.knowledge.points import lapses
from hpctune.knowledge.records import Retraction, Stop
from hpctune.knowledge.storage.store import Store
from hpctune.spec.campaign import Campaign

_log = logging.getLogger(__name__)


def check_purpose(history: History, campaign: Campaign) -> None:
    previous = history.latest_plan
    if previous and previous.trials_compete != campaign.trials_compete:
        raise BadInput(
            f"the knowledge base holds {previous.purpose} '{previous.summary.name}'. Name another "
            "with --kb; a job can load both"
        )


def warn_of_changes(
    history: History, campaign: Campaign, revision: Revision, workers: int | None
) -> None:
    check_purpose(history, campaign)
    previous = history.latest_plan
    if not previous or not (earlier := history.trials()):
        return
    if completed := completed_trials(history, campaign, revision):
        missing = len(earlier) - len(completed)
        _log.info(
            "%s can be read from the kept output, so %d earlier trials still count%s",
            ", ".join(added_metrics(history, campaign, revision)),
            len(completed),
            f"; the other {missing} are set aside" * bool(missing),
        )
        return
    if previous.summary.revision != revision.id:
        _log.warning(
            "changed since the last run: %s. That sets the %d earlier observations aside; they "
            "count again if you undo the change",
            ", ".join(revision.changes_since(previous)[:5]),
            len(earlier),
        )
        return
    if workers and earlier[-1].workers != workers:
        _log.warning(
            "the earlier trials ran %d at a time on a node, so their timings may not compare",
            earlier[-1].workers,
        )
    # A file that a command names may be its output. Only one changed between runs is an input.
    if isinstance(last := history.campaign_records[-1], Stop) and last.reason == "finished":
        _warn_of_edits(revision, last)


def _warn_of_edits(revision: Revision, last: Stop) -> None:
    newer = [name for name, path in revision.untracked.items() if path.stat().st_mtime > last.time]
    digests = revision.untracked_digests() if newer else {}
    for name in sorted(newer):
        if name not in last.files or digests.get(name) != last.files[name]:
            _log.warning(
                "%s %s since the last run, and the earlier observations still count. If it "
                "affects the results, name it in `sources`",
                name,
                "changed" if name in last.files else "was changed or touched",
            )


def forgive_failures(store: Store) -> None:
    """Give configurations that failed after having worked a clean record."""
    histories = (h for study in store.history.studies().values() for h in study.values())
    ids = tuple(lapse.id for history in histories for lapse in lapses(history))
    if ids:
        store.append(Retraction(**store.stamp(), observations=ids, reason="--retry-failed"))


def clear_abandoned_trials(store: Store) -> None:
    """Remove the folders of trials that a kill left unfinished."""
    kept = {record.id for record in store.history.records}
    for folder in store.trials.glob("[0-9a-f]" * 32 + "*"):
        if folder.name not in kept:
            shutil.rmtree(folder, ignore_errors=True)
