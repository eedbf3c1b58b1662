"""Notes a job's real run in the journal, for `hpctune savings`."""

import logging
import os
import shlex
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path, PurePath

from msgspec.structs import replace

from hpctune.errors import BadInput
from hpctune.knowledge.records import Promise, RealRun
from hpctune.knowledge.selection.promise import promise_of
from hpctune.knowledge.storage.journal import JournalWriter
from hpctune.knowledge.storage.paths import journal_folder
from hpctune.launch.layer import Layer
from hpctune.launch.request import Request
from hpctune.launch.tuning import Tuning
from hpctune.slurm.allocation import Job, current_job, nodes_held
from hpctune.slurm.carried import PREFIX
from hpctune.spec.trial.commands import Words
from hpctune.spec.values import Configuration, as_text, from_text

_log = logging.getLogger(__name__)


def started_run(revision: str, knobs: Configuration, promise: Promise | None) -> RealRun:
    """One that starts here and now."""
    job = current_job() or Job("")
    return RealRun(
        id=uuid.uuid4().hex,
        time=time.time(),
        revision=revision,
        knobs=knobs,
        promise=promise,
        nodes=nodes_held(),
        seconds=None,
        cluster=job.cluster,
        job=job.id,
    )


def run_of(request: Request, tuning: Tuning, words: Sequence[str] = ()) -> tuple[Path, RealRun]:
    """With the knowledge base that keeps it: the first that has served the job."""
    if not tuning.layers:
        return Path(request.kbs[0]), started_run("", {}, None)
    layer = tuning.layers[0]
    length = 1 if _has_input(layer, request.fields) else None
    is_same = _is_trials_command(layer, words)
    promise = promise_of(layer.points, layer.row, nodes_held(), length, is_same)
    if promise and layer.wider:  # a size that no trial had
        promise = Promise()
    return layer.kb, started_run(layer.points.summary.revision, layer.knobs, promise)


def record_whole_job(request: Request, tuning: Tuning) -> None:
    """No process of hpctune outlasts its start, so its end is left to Slurm's accounting."""
    if not request.kbs:
        return
    try:
        kb, run = run_of(request, tuning)
        job, _, step = os.environ.get(f"{PREFIX}RUN", run.job).partition(".")
        append(kb, replace(run, job=job, step=step))
    except Exception as error:  # the job is tuned all the same
        _log.warning("this job is not recorded: %s", error)


def append(kb: Path, run: RealRun) -> None:
    with closing(JournalWriter(journal_folder(kb.resolve(strict=True)))) as journal:
        journal.append([run])


def _has_input(layer: Layer, given: Mapping[str, str]) -> bool:
    return all(
        name in given and (given[name] == as_text(value) or from_text(given[name]) == value)
        for name, value in layer.points.input[layer.row].items()
    )


def _is_trials_command(layer: Layer, words: Sequence[str]) -> bool:
    """Paths count by their last part, since a job may run in another folder."""
    values = layer.points.input[layer.row] | layer.values
    try:
        commands = [Words(words), Words(shlex.split(layer.points.summary.command))]
        filled = [each.arguments({n: values.get(n, "") for n in each.names}) for each in commands]
    except (ValueError, BadInput):  # only a shell can read it
        return False
    own, trials = ([PurePath(word).name for word in each] for each in filled)
    return bool(own) and own == trials
