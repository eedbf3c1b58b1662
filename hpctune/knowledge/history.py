"""All records of a knowledge base, published or not, and what follows from them."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from hpctune.errors import BadInput
from hpctune.knowledge.arrays import Damaged
from hpctune.knowledge.journal import journal_sizes, read_journal
from hpctune.knowledge.paths import journal_folder
from hpctune.knowledge.points import Points, summarise
from hpctune.knowledge.records import Observation, Plan, Record
from hpctune.knowledge.records_file import read_records
from hpctune.spec.space import Space
from hpctune.spec.values import Key, key_of

StudyKey: TypeAlias = tuple[str, Key]  # a node type and an input
Histories: TypeAlias = dict[Key, list[Observation]]  # by configuration


class History:
    def __init__(self, records: Iterable[Record] = ()) -> None:
        distinct = {record.id: record for record in records}
        self.records = sorted(distinct.values(), key=lambda record: record.time)

    @property
    def latest_plan(self) -> Plan | None:
        return next((r for r in reversed(self.records) if isinstance(r, Plan)), None)

    @property
    def plan(self) -> Plan:
        if not (plan := self.latest_plan):
            raise BadInput("the knowledge base holds no campaign yet")
        return plan

    def observations(self, all_revisions: bool = False) -> list[Observation]:
        revision = self.plan.summary.revision
        return [
            record
            for record in self.records
            if isinstance(record, Observation) and (all_revisions or record.revision == revision)
        ]

    def node_seconds(self) -> float:
        revision = self.plan.summary.revision
        spending = (record for record in self.records if not isinstance(record, Plan))
        return sum(record.node_seconds for record in spending if record.revision == revision)

    def studies(self) -> dict[StudyKey, Histories]:
        """The observations of the baseline, and of configurations that the plan still allows."""
        plan = self.plan
        studies: dict[StudyKey, Histories] = {}
        for observation in self.observations():
            study = studies.setdefault((observation.node_type, key_of(observation.input)), {})
            study.setdefault(key_of(observation.knobs), []).append(observation)
        baseline = key_of(plan.summary.baseline or {})
        for (_, fields), study in studies.items():
            configurations = [history[0].knobs for history in study.values()]
            allowed = Space(plan.space, dict(fields)).contains(configurations)
            for key, is_allowed in zip(list(study), allowed.tolist(), strict=True):
                if not is_allowed and key != baseline:
                    del study[key]
        return studies

    def points(self) -> Points:
        studies = self.studies().values()
        return summarise(self.plan.summary, (h for study in studies for h in study.values()))


def load_history(kb: Path) -> History:
    """For reading, also while a campaign runs."""
    kb = kb.resolve() if kb.is_symlink() else kb
    journal = journal_folder(kb)
    has_journal = bool(journal_sizes(journal))
    try:
        published, merged = read_records(kb) if kb.exists() or not has_journal else ([], {})
    except Damaged as error:
        remedy = "; `hpctune campaign run` rebuilds it from its journal" if has_journal else ""
        raise Damaged(f"{error}{remedy}") from None
    return History(published + read_journal(journal, merged)[0])
