"""All records of a knowledge base, published or not, and what follows from them."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from hpctune.errors import BadInput
from hpctune.knowledge.consistency import matching, models_match
from hpctune.knowledge.points import Histories, Points, StudyKey, summarise
from hpctune.knowledge.predictions import with_predictions
from hpctune.knowledge.production_data.input_groups import by_input_group
from hpctune.knowledge.production_data.step_tables import in_order, observations_in, sample_of
from hpctune.knowledge.records import (
    IMPORTED,
    Drift,
    Dropped,
    Models,
    Observation,
    Origin,
    Plan,
    RealRun,
    Record,
    Retraction,
    SizeGoal,
    Steps,
    Stop,
    StopReason,
)
from hpctune.knowledge.selection.gain import Winner
from hpctune.knowledge.selection.select import find_winner
from hpctune.knowledge.storage.arrays import Damaged
from hpctune.knowledge.storage.gathering import read_archive
from hpctune.knowledge.storage.journal import journal_sizes, read_journal
from hpctune.knowledge.storage.paths import journal_folder
from hpctune.knowledge.storage.records_file import read_merged, read_records
from hpctune.shared_storage import exists
from hpctune.spec.search_space.conditions import canonical
from hpctune.spec.search_space.space import Space
from hpctune.spec.values import Configuration, Input, Key, key_of

_log = logging.getLogger(__name__)


class History:
    def __init__(
        self, records: Iterable[Record] = (), archive: Callable[[], Iterable[Record]] = tuple
    ) -> None:
        """`archive` reads the older steps, of which `records` has only a sample."""
        self._archive = archive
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

    @property
    def campaign_records(self) -> list[Record]:
        """Those that running a campaign wrote. The last tells its state."""
        return [
            record
            for record in self.records
            if isinstance(record, Plan | Stop | Retraction)
            or (
                isinstance(record, Observation)
                and record.revision != IMPORTED
                and record.origin == "campaign"
            )
        ]

    @property
    def size_goal(self) -> SizeGoal | None:
        return next((r for r in reversed(self.records) if isinstance(r, SizeGoal)), None)

    def stop(self) -> Stop | None:
        """How the campaign's latest run ended, if it has."""
        last = self.campaign_records[-1]
        return last if isinstance(last, Stop) else None

    def state(self) -> StopReason | Literal["production"]:
        """Of a campaign that has records. One that is still running counts as interrupted."""
        if stop := self.stop():
            return stop.reason
        last = self.campaign_records[-1]
        if isinstance(last, Plan | Retraction) and self.origins() - {"campaign"}:
            return "production"
        return "interrupted"

    def dropped(self) -> list[Dropped]:
        """The small inputs that were given up under the current revision and goal."""
        revision, since = self.plan.summary.revision, self.goal_since()
        stops = (r for r in self.records if isinstance(r, Stop) and r.revision == revision)
        return [each for stop in stops if stop.time > since for each in stop.dropped]

    def goal_since(self) -> float:
        """When the goal was last changed, or 0."""
        plans = pairwise(record for record in self.records if isinstance(record, Plan))
        return max((b.time for a, b in plans if a.summary.goal != b.summary.goal), default=0.0)

    def observations(self, plan: Plan | None = None) -> list[Observation]:
        """Those that count for a plan, by default the current one: its trials, and imports."""
        summary = (plan or self.plan).summary
        revisions = (IMPORTED, summary.revision)
        return list(matching((o for o in self.unretracted() if o.revision in revisions), summary))

    def real_observations(self, plan: Plan | None = None) -> list[Observation]:
        """Without the trials of small inputs, whose winners nothing has confirmed."""
        return [o for o in self.observations(plan) if not o.is_small]

    def trials(self) -> list[Observation]:
        """What the current campaign has measured itself."""
        return [o for o in self.observations() if o.revision != IMPORTED]

    def count_steps(self, revision: str) -> int:
        """An application's exploiting steps, which are stored as tables: there may be millions."""
        blocks = (record for record in self._whole_records() if isinstance(record, Steps))
        return sum({b.id: len(b.rows()) for b in blocks if b.revision == revision}.values())

    def with_steps(self, set_aside: bool = False) -> Iterator[Observation]:
        """The observations that count, or all, with an application's steps in between."""
        whole = History(self._whole_records())
        ordinary = whole.all_observations() if set_aside else whole.observations(self.plan)
        blocks = whole._tables(None if set_aside else self.plan.summary.revision)
        return in_order(ordinary, *map(observations_in, blocks))

    def origins(self) -> set[Origin]:
        """Who has measured what counts: a campaign, production runs, or an application's steps."""
        origins = {observation.origin for observation in self.observations()}
        return origins | {"step"} if self._tables(self.plan.summary.revision) else origins

    def all_observations(self) -> list[Observation]:
        return [record for record in self.records if isinstance(record, Observation)]

    def all_runs(self) -> list[Observation]:
        """Each once, without the copies that carried it into later revisions."""
        return [o for o in self.all_observations() if not o.copy_of]

    def count_set_aside(self, counting: Iterable[Observation]) -> int:
        ids = {o.copy_of or o.id for o in counting}
        return sum(o.id not in ids for o in self.all_runs())

    def unretracted(self) -> list[Observation]:
        retracted = {id for r in self.records if isinstance(r, Retraction) for id in r.observations}
        return [o for o in self.all_observations() if o.id not in retracted]

    def models(self, plan: Plan | None = None) -> list[Models]:
        """The latest for each node type and value of the `input_keys`."""
        plan = plan or self.plan
        own = (r for r in self.records if isinstance(r, Models) and r.plan == plan.id)
        own = (record for record in own if models_match(record, plan.summary))
        return list({(record.node_type, key_of(record.keys)): record for record in own}.values())

    def node_seconds(self, plan: Plan | None = None) -> float:
        """Of the plan's revision, and of those whose trials were carried into it."""
        revision, records = (plan or self.plan).summary.revision, self.spending()
        own = (r for r in records if isinstance(r, Observation) and r.revision == revision)
        originals = {trial.copy_of for trial in own}
        revisions = {revision} | {r.revision for r in records if r.id in originals}
        return sum(r.node_seconds for r in records if r.revision in revisions)

    def spending(self) -> list[Observation | Stop]:
        """The records of any revision that tell what its trials have cost."""
        return [record for record in self.records if isinstance(record, Observation | Stop)]

    def studies(
        self, plan: Plan | None = None, for_campaign: bool = False
    ) -> dict[StudyKey, Histories]:
        """The observations of the baseline, and of configurations that the plan still allows.

        Those from production count for the input that stands for their group. A campaign
        goes on only from those that ran its own command.
        """
        plan = plan or self.plan
        revision = plan.summary.revision
        drifts = [r for r in self.records if isinstance(r, Drift) and r.revision == revision]
        steps = matching(sample_of(self._tables(revision)), plan.summary)
        observations = in_order(self.real_observations(plan), steps)
        return _studies(by_input_group(list(observations), plan, drifts, for_campaign), plan)

    def as_shown(self, observations: Iterable[Observation]) -> Iterator[Observation]:
        """Without the knobs that did not apply."""
        summary, known = self.plan.summary, dict[tuple[Key, Key], Configuration]()
        if not summary.conditional:
            yield from observations
            return
        for o in observations:
            if (key := (key_of(o.knobs), key_of(o.input))) not in known:
                known[key] = summary.applying(o.knobs, o.input)
            yield replace(o, knobs=known[key])

    def small_studies(self, inputs: Collection[Input]) -> dict[StudyKey, Histories]:
        """What campaigns have measured on these inputs, in the form of `studies`."""
        own = (o for o in self.trials() if o.origin == "campaign" and o.input in inputs)
        return _studies(own, self.plan)

    def points(self) -> Points:
        """Until a new revision has a success, jobs are served by the last that had one."""
        if not self.plan.trials_compete:
            purpose = self.plan.purpose
            raise BadInput(f"the knowledge base holds {purpose}, which has no operating points")
        working = {
            o.revision for o in self.all_observations() if o.status == "ok" and not o.is_small
        }
        plans = (record for record in reversed(self.records) if isinstance(record, Plan))
        plan = next((plan for plan in plans if plan.summary.revision in working), self.plan)
        return self.points_of(plan)

    def points_of(self, plan: Plan, studies: dict[StudyKey, Histories] | None = None) -> Points:
        """`studies` are the plan's, for a caller that has them already."""
        studies = self.studies(plan) if studies is None else studies
        # Skip inputs with only exploiting runs, or they would hide the nearest explored input.
        studies = {key: study for key, study in studies.items() if is_explored(study)} or studies
        measured = summarise(plan.summary, (h for s in studies.values() for h in s.values()))
        return with_predictions(measured, self.models(plan), studies)

    def _tables(self, revision: str | None) -> list[Steps]:
        blocks = (record for record in self.records if isinstance(record, Steps))
        return [block for block in blocks if revision in (None, block.revision)]

    def _whole_records(self) -> Iterator[Record]:
        """With the archive's tables in place of their sample. Of one id, the last counts."""
        missing = {block.id for block in self._tables(None) if block.stands_for}
        yield from self.records
        for record in self._archive():
            if not (isinstance(record, Steps) and record.stands_for):
                missing.discard(record.id)
                yield record
        if missing:
            _log.warning(
                "the journal's archive has lost older steps; only a sample of them is left"
            )


def _studies(observations: Iterable[Observation], plan: Plan) -> dict[StudyKey, Histories]:
    studies: dict[StudyKey, Histories] = {}
    for observation in _canonical(observations, plan) if plan.space.conditional else observations:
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


def _canonical(observations: Iterable[Observation], plan: Plan) -> Iterator[Observation]:
    """Those that differ only in knobs that do not apply are runs of one configuration. They may
    have been imported, or have run before the knob had its condition."""
    for fields, group in groupby(observations, lambda observation: observation.input):
        own = list(group)
        configurations = canonical(plan.space.conditional, [o.knobs for o in own], fields)
        for observation, knobs in zip(own, configurations, strict=True):
            is_kept = observation.knobs in (knobs, plan.summary.baseline)
            yield observation if is_kept else replace(observation, knobs=knobs)


def winner_under(plan: Plan, points: Points) -> Winner | None:
    return find_winner(points, plan.summary.goal) if plan.trials_compete else None


def has_unpublished(kb: Path) -> bool:
    sizes = journal_sizes(journal_folder(kb.resolve()))
    return bool(sizes) and not sizes.items() <= read_merged(kb).items()


def has_unpublished_results(kb: Path) -> bool:
    """A recorded real run changes no answer."""
    if not has_unpublished(kb):
        return False
    newer = read_journal(journal_folder(kb.resolve()), read_merged(kb))[0]
    return not (newer and all(isinstance(record, RealRun) for record in newer))


def is_explored(study: Histories) -> bool:
    return any(o.phase != "exploit" for history in study.values() for o in history)


def load_history(kb: Path) -> History:
    """Read-only, and safe while a campaign runs."""
    return History(load_records(kb)[0], partial(read_archive, journal_folder(kb.resolve())))


def load_records(kb: Path, with_steps: bool = True) -> tuple[list[Record], dict[str, int]]:
    """The records, and how many bytes of each journal file they cover."""
    kb = kb.resolve() if kb.is_symlink() else kb
    journal = journal_folder(kb)
    has_journal = bool(journal_sizes(journal))
    try:
        published, merged = (
            read_records(kb, with_steps) if exists(kb) or not has_journal else ([], {})
        )
    except Damaged as error:
        remedy = "; `hpctune campaign run` rebuilds it from its journal" if has_journal else ""
        raise Damaged(f"{error}{remedy}") from None
    unmerged, offsets = read_journal(journal, merged, with_steps)
    return published + unmerged, offsets
