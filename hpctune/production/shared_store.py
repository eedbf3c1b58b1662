"""One process's place at the shared knowledge base: it follows the journal, claims orders, and
records. It waits for nobody."""

import logging
import random
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from hpctune.errors import BadInput
from hpctune.exploration.orders import Order
from hpctune.exploration.resumption import check_purpose
from hpctune.knowledge.history import History, load_records
from hpctune.knowledge.points import Points
from hpctune.knowledge.records import Observation, Plan, Record, Steps
from hpctune.knowledge.storage.arrays import Damaged, Unreadable
from hpctune.knowledge.storage.journal import JournalWriter, journal_sizes, read_journal
from hpctune.knowledge.storage.paths import claims_folder, journal_folder
from hpctune.lease import Lease
from hpctune.production.agenda import Agenda, Overview
from hpctune.production.campaign import ProductionCampaign
from hpctune.production.choosing import choose
from hpctune.shared_storage import GONE, exists
from hpctune.slurm.client import ended_jobs
from hpctune.spec.values import Input, describe

_log = logging.getLogger(__name__)
PAUSE_PER_MERGE = 50  # once all is explored, merging takes this small a part of the time
_MOST_HOLDERS = 3  # of a claim, if none of them lived to record it
_MOST_CHECKED = 8  # claims that others hold


@dataclass
class _Derived:
    """What follows from the records, until there are new ones."""

    overview: Overview
    agendas: dict[Hashable, Agenda] = field(default_factory=dict)
    points: Points | None = None


class SharedStore:
    def __init__(self, production: ProductionCampaign) -> None:
        self._production, self._journal = production, journal_folder(production.kb)
        self._writer = JournalWriter(self._journal)
        self._records: dict[str, Record] = {}
        self._offsets: dict[str, int] = {}
        self._leases: dict[str, list[Lease]] = {}  # by order
        # An application claims inside its steps, so its refresher's thread does the asking.
        self._has_ended = (
            ended_jobs.recall if production.is_application else ended_jobs.ask_sparingly
        )
        self._derived: _Derived | None = None
        self.problem = ""  # why nothing is shared
        self.has_written = self._has_warned = False

    def load(self) -> None:
        kb = self._production.kb
        try:
            try:
                if exists(kb) or journal_sizes(self._journal):
                    records, self._offsets = load_records(kb, with_steps=False)
                    check_purpose(history := History(records), self._production.campaign)
                    self._production.check_fields(history.latest_plan)
                    self._add(records)
            except (Damaged, Unreadable):
                if not journal_sizes(self._journal):
                    raise
                self.refresh()  # the journal is the truth, and the learner mends the file
        except (BadInput, OSError) as error:
            self._note_read_error(error)

    def refresh(self) -> bool:
        """Whether others have recorded something since."""
        try:
            own = {self._writer.path.name: self._writer.size}
            records, self._offsets = read_journal(self._journal, self._offsets | own, False)
        except (BadInput, OSError) as error:
            self._note_read_error(error)
            return False
        return self._add(records)

    def agenda(self, node_type: str, fields: Input) -> Agenda:
        derived = self._current()
        key = (node_type, derived.overview.groups.of(fields))
        if key not in derived.agendas:
            derived.agendas[key] = derived.overview.agenda(node_type, fields)
        return derived.agendas[key]

    def points(self) -> Points:
        """The same object for as long as no record is added."""
        derived = self._current()
        if derived.points is None:
            derived.points = derived.overview.history.points_of(derived.overview.plan)
        return derived.points

    def turns(self, agenda: Agenda, steps: int = 0) -> int | None:
        """How many may explore now, or None for any number. `steps` have exploited meanwhile."""
        if (share := self._production.file.learn.share) == 1:
            return None
        return int(share * (len(agenda.observations) + steps + 1) + 1e-9) - len(agenda.trials)

    def claim(self, node_type: str, fields: Input, steps: int = 0) -> Order | None:
        """An order that nobody else has, until `record` or `release`."""
        for _ in range(_MOST_CHECKED):
            agenda = self.agenda(node_type, fields)
            if not (order := self._claim_in(agenda, fields, self.turns(agenda, steps))):
                return None
            # Its last holder may have finished between the reading and the claim.
            if self.refresh() and order not in self._open_orders(
                self.agenda(node_type, fields), fields
            ):
                self.release(order)
            elif agenda.has_worked and self._holders(order) > _MOST_HOLDERS:
                reason = f"{_MOST_HOLDERS} runs ended with this configuration, and recorded nothing"
                failure = self._production.observation(
                    order.knobs,
                    fields,
                    metrics={},
                    status="failed",
                    reason=reason,
                    **order.fields(0),
                )
                self.record(replace(failure, node_type=node_type), order)
            else:
                return order
        return None

    def release(self, order: Order) -> None:
        for lease in self._leases.pop(order.name, ()):
            lease.release()

    def record(
        self, record: Observation | Steps, order: Order | None = None, learns: bool = True
    ) -> None:
        if order and self._has_lost(order):
            _log.warning(
                "another run took over %s while this one was stopped, so this one is not recorded",
                describe(order.knobs),
            )
            self.release(order)
            return
        if not self.problem:
            try:
                self._writer.append([record])
                self.has_written = True
                if not self._production.is_application:
                    self.sync()
            except OSError as error:
                self._give_up_writing(error)
        if learns and isinstance(record, Observation):
            self._add([record])
        if order:
            self.release(order)

    def sync(self) -> None:
        with suppress(OSError):
            self._writer.sync()

    def close(self) -> None:
        self.sync()
        self._writer.close()

    def _has_lost(self, order: Order) -> bool:
        """The learner removes the claims of an order that has been recorded."""
        leases = self._leases.get(order.name)
        return bool(leases and (leases[-1].is_replaced or leases[-1].is_removed))

    def was_claimed_before(self, order: Order) -> bool:
        return self._holders(order) > 1

    def _holders(self, order: Order) -> int:
        return self._leases[order.name][-1].number if self._leases[order.name] else 0

    def _open_orders(self, agenda: Agenda, fields: Input) -> list[Order]:
        if agenda.orders and not agenda.histories:  # what wins nearby is the first thing to try
            points = self.points()
            if choice := choose(
                points, self._production.campaign.file.goal, agenda.node_type, fields
            ):
                return [agenda.first_order(points.configuration(choice.row)), *agenda.orders]
        return agenda.orders

    def _claim_in(self, agenda: Agenda, fields: Input, turns: int | None) -> Order | None:
        orders = [o for o in self._open_orders(agenda, fields) if o.name not in self._leases]
        if not orders or (turns is not None and turns <= len(self._leases)):
            return None
        allowed = self._production.space_for(fields).allows([order.knobs for order in orders])
        by_name = {order.name: order for order, ok in zip(orders, allowed, strict=True) if ok}
        if not by_name or (self.problem and not self._production.is_application):
            return None
        held: list[Lease] = []
        try:
            if self.problem:  # an application can still learn for itself
                name = next(iter(by_name))
            else:
                if turns is not None:
                    slots = [agenda.name_for(turn) for turn in range(min(turns, 1000))]
                    held.append(next(self._acquired(slots))[1])
                name, lease = next(self._acquired(list(by_name)))
                held.append(lease)
        except (StopIteration, OSError) as error:
            for lease in held:
                lease.release()
            if isinstance(error, OSError) and error.errno not in GONE:
                self._give_up_writing(error)
            return None
        self._leases[name] = held
        return by_name[name]

    def _acquired(self, names: list[str]) -> Iterator[tuple[str, Lease]]:
        """Claims that were never made come first, and then a few whose holders may be dead."""
        folder, taken = claims_folder(self._production.kb), []
        for name in names:
            lease = Lease(folder / name, self._has_ended)
            if (folder / name).exists() or lease.acquire():
                taken.append(name)
            else:
                yield name, lease
        for name in random.Random().sample(taken, min(len(taken), _MOST_CHECKED)):
            if not (lease := Lease(folder / name, self._has_ended)).acquire():
                yield name, lease

    def _add(self, records: list[Record]) -> bool:
        count = len(self._records)
        self._records.update((record.id, record) for record in records)
        if is_new := len(self._records) > count:
            self._derived = None
        return is_new

    def _current(self) -> _Derived:
        if not self._derived:
            history = History(self._records.values())
            self._derived = _Derived(Overview(self._production, history, self._plan(history)))
        return self._derived

    def _plan(self, history: History) -> Plan:
        """The file's, with the stored one's predictions if they are of the same space."""
        plan, stored = self._production.plan, history.latest_plan
        if stored and (stored.summary.revision, stored.space) == (
            plan.summary.revision,
            plan.space,
        ):
            plan = replace(plan, id=stored.id)
        recorded = (name for o in history.observations(plan) for name in o.metrics)
        metrics = tuple(dict.fromkeys([*plan.summary.metrics, *recorded]))
        return replace(plan, summary=replace(plan.summary, metrics=metrics))

    def _note_read_error(self, error: Exception) -> None:
        """A process that has once read the knowledge goes on recording, and reads again later."""
        if not (isinstance(error, OSError) and self._records):
            self._give_up(str(error))
        elif not self._has_warned:
            self._has_warned = True
            _log.warning("%s; going on with what is known", error)

    def _give_up_writing(self, error: OSError) -> None:
        self._give_up(f"cannot write the knowledge base {self._production.kb}: {error.strerror}")

    def _give_up(self, problem: str) -> None:
        if not self.problem:
            self.problem = problem
            _log.warning("%s; nothing is recorded", problem)
