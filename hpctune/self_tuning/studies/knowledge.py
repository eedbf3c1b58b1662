"""One job's view of its knowledge base."""

import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from shutil import rmtree

from msgspec.structs import replace

from hpctune.errors import HpctuneError
from hpctune.execution.node_memory import memory_metrics
from hpctune.execution.processes.commands import Ended
from hpctune.exploration.revision import Revision, digest
from hpctune.folder_access import make_folder
from hpctune.guard.channel import state
from hpctune.knowledge.history import History
from hpctune.knowledge.production_data.command_groups import command_digest
from hpctune.knowledge.production_data.failure_attribution import without_external_failures
from hpctune.knowledge.production_data.input_groups import InputGroups
from hpctune.knowledge.records import Observation, Plan, Record
from hpctune.knowledge.storage.journal import JournalWriter
from hpctune.knowledge.storage.paths import journal_folder, work_folder
from hpctune.knowledge.storage.store import publish
from hpctune.lease import EXPIRY_SECONDS, Lease
from hpctune.machine import host_name, node_type
from hpctune.self_tuning.command import UserCommand
from hpctune.self_tuning.options import NoTrials
from hpctune.self_tuning.studies.identity import digests_of, kind_of, programs_of
from hpctune.self_tuning.studies.store import StudyStore, stored_records
from hpctune.self_tuning.studies.study import LIKE_FACTOR, TOTAL, Study, like_studies
from hpctune.spec.campaign import Campaign
from hpctune.spec.trial.metrics import NODE_MEMORY
from hpctune.spec.values import Configuration, Input, is_number

_OWNER = "owner"  # the lease in a job's scratch folder


class Knowledge:
    def __init__(self, kb: Path, command: UserCommand, recipe: str) -> None:
        """`recipe` is equal for jobs whose knobs mean the same."""
        self.kb = kb.resolve()
        self.own_folder = work_folder(self.kb) / "jobs" / uuid.uuid4().hex  # for its trials
        self.records = stored_records(self.kb)
        plans = [record for record in History(self.records).records if isinstance(record, Plan)]
        if plans and "allocation" not in plans[-1].digests:
            raise NoTrials(
                f"{kb} holds the campaign '{plans[-1].summary.name}'; name another with --kb"
            )
        self._programs = programs_of(command, [p for plan in plans for p in plan.summary.programs])
        self._digests = digests_of(command, self._programs, recipe)
        self._job_kind, self._size = kind_of(command), command.job.size

    def require_writable(self) -> None:
        """Many sites' compute nodes cannot write the home folder."""
        try:
            make_folder(self.own_folder.parent)
            if os.access(self.own_folder.parent, os.W_OK):
                return
        except OSError:
            pass
        raise HpctuneError(
            f"trials need to write beside the knowledge base {self.kb}, which this node cannot; "
            "name one that all nodes can write with --kb, or a folder with XDG_DATA_HOME"
        )

    def refresh(self) -> None:
        self.records = stored_records(self.kb)

    def studies(self, regex: str, fields: Input) -> list[Study]:
        return like_studies(self.records, digest(self._digests_with(regex)), fields)

    def revision(self, campaign: Campaign, regex: str) -> Revision:
        """Without the command's words, in which like jobs differ."""
        revision = Revision(campaign)
        revision.digests, revision.programs = self._digests_with(regex), self._programs
        revision.id, revision.job_kind = digest(revision.digests), self._job_kind
        return revision

    def lease(self, fields: Input) -> Lease:
        """Of jobs that would run the same trials, only its holder does."""
        return Lease(journal_folder(self.kb) / "studies" / self._group_of(fields))

    def progress_file(self, fields: Input) -> Path:
        return work_folder(self.kb) / "progress" / f"{self._group_of(fields)}.json"

    def store(self, lease: Lease, means: Callable[[], float]) -> StudyStore:
        real_runs = {r.id for r in self.records if isinstance(r, Observation) and r.command}
        records = (record for record in self.records if record.id not in real_runs)
        return StudyStore(self.kb, lease, records, self.own_folder, means, self._size)

    @cached_property
    def inputs_folder(self) -> Path:
        """For copies of inputs, which a real run or a printed campaign reads."""
        make_folder(folder := work_folder(self.kb) / "inputs")
        return folder

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        folder = self.own_folder
        for other in folder.parent.glob("[0-9a-f]" * 32):
            with suppress(OSError):
                if _is_abandoned(other):
                    rmtree(other)
        if state.guard:
            state.guard.remove_later(folder)
        (lease := Lease(folder / _OWNER)).acquire()
        try:
            yield folder
        finally:
            lease.release()
            rmtree(folder, ignore_errors=True)

    def blamed_run(self, study: Study, knobs: Configuration) -> Observation | None:
        """A like job's real run that has failed with these knobs, unless later runs excuse that."""
        summary, worked = study.plan.summary, [o for o in study.trials if o.status == "ok"]
        runs = [
            replace(o, input=study.input)
            for o in History(self.records).unretracted()
            if o.origin == "run" and o.revision == summary.revision and study.is_like(o.input)
        ]
        judged = without_external_failures([*worked, *runs], summary.baseline)
        return next((o for o in reversed(judged) if o.has_failed and o.knobs == knobs), None)

    def observation_of(
        self, study: Study, knobs: Configuration, fields: Input, ended: Ended, words: Sequence[str]
    ) -> Observation:
        """A real run's. Its command sets it apart from the trials, so its time changes no operating
        point."""
        memory = {n: held for n, held in memory_metrics(ended.memory).items() if n == NODE_MEMORY}
        return Observation(
            id=uuid.uuid4().hex,
            time=max(time.time(), *(record.time for record in study.records)),
            revision=study.plan.summary.revision,
            knobs=knobs,
            input=fields,
            metrics={} if ended.code else {"time": ended.seconds} | memory,
            status="failed" if ended.code else "ok",
            reason=str(ended) if ended.code else "",
            phase="exploit",
            origin="run",
            host=host_name(),
            node_type=node_type(),
            node_seconds=0.0,
            exit_status=ended.exit_status,
            command=command_digest(words),
        )

    def append(self, records: Sequence[Record]) -> None:
        with closing(JournalWriter(journal_folder(self.kb))) as journal:
            journal.append(records)
        publish(self.kb)

    def _group_of(self, fields: Input) -> str:
        features = {name: value for name, value in fields.items() if name != TOTAL}
        keys = [name for name, value in features.items() if not is_number(value)]
        return digest([self._digests, repr(InputGroups((), keys, LIKE_FACTOR).of(features))])

    def _digests_with(self, regex: str) -> dict[str, str]:
        return self._digests | {"progress": digest(regex)}


def _is_abandoned(scratch: Path) -> bool:
    """By a job that Slurm has killed at once."""
    if any((scratch / _OWNER).glob("[0-9]*")):
        return not Lease(scratch / _OWNER).holder()
    return time.time() - scratch.stat().st_mtime > EXPIRY_SECONDS
