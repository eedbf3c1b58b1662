"""The slow part of learning: merges the journal, refits the models, and proposes the next rounds.

Whoever gets the lease does it, and nobody waits for them.
"""

import logging
import shutil
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from hpctune.errors import BadInput
from hpctune.exploration.plan_record import plan_of, record_plan
from hpctune.exploration.resumption import check_purpose, warn_of_changes
from hpctune.exploration.search import Searches
from hpctune.knowledge.history import has_unpublished, is_explored
from hpctune.knowledge.records import ANY_NODE_TYPE, Drift, Retraction, Round, Settled
from hpctune.knowledge.storage.paths import claims_folder
from hpctune.knowledge.storage.store import Busy, Store
from hpctune.production.agenda import Agenda, Overview
from hpctune.production.campaign import ProductionCampaign
from hpctune.production.choosing import choose
from hpctune.production.drift import find_drift
from hpctune.production.edits import is_outdated
from hpctune.spec.campaign import Campaign
from hpctune.spec.values import Configuration, Input, describe, key_of

if TYPE_CHECKING:
    from hpctune.exploration.models.families import Family
    from hpctune.exploration.models.methods import Methods
    from hpctune.exploration.models.modeller import Modeller

_log = logging.getLogger(__name__)
_SEARCH_ROUND, _GROWTH = 4, 4  # a round adds at least this part of what is known


def learn(production: ProductionCampaign, retry_failed: bool = False) -> bool:
    """False if another process is at it."""
    for _ in range(2):  # a run that ended meanwhile has left its share to this one
        try:
            with Store(production.kb, waits=False) as store:
                try:
                    learner_pass = _LearnerPass(production, store)
                    if retry_failed:
                        _retract_failures(store)
                    learner_pass.run()
                finally:
                    store.publish()
        except Busy:
            return False
        if not has_unpublished(production.kb):
            break
    return True


def _retract_failures(store: Store) -> None:
    """All of them, unlike a campaign: no run knows of the flag, so the records must change."""
    if ids := tuple(o.id for o in store.history.trials() if o.has_failed and not o.is_small):
        store.append(Retraction(**store.stamp(), observations=ids, reason="--retry-failed"))


@cache
def _tell_once(change: str) -> None:
    _log.info("%s; results are recorded, and later runs will learn from them", change)


class _LearnerPass:
    def __init__(self, production: ProductionCampaign, store: Store) -> None:
        self._production, self._store = production, store
        check_purpose(store.history, production.campaign)
        self._campaign = self._with_known_inputs()
        own = plan_of(self._campaign, production.revision, store.kb)
        self._is_outdated = is_outdated(production, own, store.history.latest_plan)
        if not self._is_outdated:
            warn_of_changes(store.history, production.campaign, production.revision, None)
            record_plan(store, self._campaign, production.revision)

    def run(self) -> None:
        if self._is_outdated:
            _tell_once(f"{self._production.path.name} or its program has changed meanwhile")
            return
        store, revision = self._store, self._production.revision.id
        agendas, known = self._agendas(), len(store.history.records)
        for agenda in agendas:
            about: dict[str, Any] = {
                "revision": revision,
                "node_type": agenda.node_type,
                "input": agenda.input,
            }
            summary, settings = store.history.plan.summary, self._production.file.learn
            if agenda.needs_round:
                configurations, is_last = self._next_round(agenda)
                about |= {"configurations": tuple(configurations), "is_last": is_last}
                store.append(Round(**store.stamp(), **about, settings=self._production.settings))
            elif agenda.is_settled and (found := find_drift(summary, agenda.histories, settings)):
                store.append(Drift(**store.stamp(), **about, since=found[0], factors=found[1]))
                changes = ", ".join(f"{name} {x:.2f} times" for name, x in found[1].items())
                where = f" for {describe(agenda.input)}" if agenda.input else ""
                _log.info("exploring again%s: runs show %s what was learned", where, changes)
        if len(store.history.records) > known:
            agendas = self._agendas()
        if self._production.file.search.aim == "model":
            self._restore_predictions(agendas)
        self._note_settled(agendas)

    def _with_known_inputs(self) -> Campaign:
        production = self._production
        inputs = {key_of(fields): fields for fields in production.file.inputs}
        for (node_type, key), study in self._store.history.studies(production.plan).items():
            if node_type != ANY_NODE_TYPE and is_explored(study) and self._has_space(dict(key)):
                inputs.setdefault(key, production.complete(dict(key)))
        known = tuple(inputs.values()) or production.campaign.inputs
        recorded = (n for o in self._store.history.observations(production.plan) for n in o.metrics)
        return replace(
            production.campaign,
            inputs=known,
            spaces=tuple(map(production.space_for, known)),
            own_metrics=(*production.campaign.own_metrics, *dict.fromkeys(recorded)),
        )

    def _has_space(self, fields: Input) -> bool:
        try:
            return self._production.space_for(fields).reachable > 0
        except BadInput:
            return False

    def _agendas(self) -> list[Agenda]:
        overview = Overview(self._production, self._store.history, self._store.history.plan)
        return [
            overview.agenda(node_type, dict(fields))
            for node_type, fields in overview.studies
            if node_type != ANY_NODE_TYPE and dict(fields) in self._campaign.inputs
        ]

    def _next_round(self, agenda: Agenda) -> tuple[list[Configuration], bool]:
        index = self._campaign.inputs.index(agenda.input)
        space, file = self._campaign.spaces[index], self._production.file
        least = _SEARCH_ROUND if file.search.aim == "best" else file.model.round
        count = min(max(least, len(agenda.tried) // _GROWTH), agenda.left)
        if file.search.aim == "best":
            searches = Searches(self._campaign, self._store.history)
            planner = agenda.planner(partial(searches.search_for, agenda.node_type, index))
            searches.begin()
            proposals = list(islice(iter(planner.propose, None), count))
            return proposals, not proposals
        if count and not self._modeller.are_good(agenda.node_type, self._family_of(agenda)):
            proposed = (key_of(knobs) for each in agenda.rounds for knobs in each.configurations)
            keys = {*agenda.tried, *agenda.avoided, *proposed}
            taken = {row for key in keys if (row := space.row(dict(key))) is not None}
            seed = [file.search.seed, index, len(taken)]
            if rows := self._methods.design(space, count, taken, seed):
                return list(map(space.configuration, rows)), False
        self._modeller.predict(agenda.node_type, self._family_of(agenda))
        points = self._store.history.points()
        choice = choose(points, self._production.campaign.file.goal, agenda.node_type, agenda.input)
        return [points.configuration(choice.row)] if choice else [], True

    def _restore_predictions(self, agendas: list[Agenda]) -> None:
        """A new input group changes the plan, which voids them."""
        for agenda in agendas:
            if any(each.is_last for each in agenda.rounds) and not any(
                record.clusters
                and record.node_type == agenda.node_type
                and record.keys.items() <= agenda.input.items()
                for record in self._store.history.models()
            ):
                self._modeller.predict(agenda.node_type, self._family_of(agenda))

    def _note_settled(self, agendas: list[Agenda]) -> None:
        store = self._store
        groups, unsettled = (
            tuple((each.node_type, each.input) for each in agendas if each.is_settled == wanted)
            for wanted in (True, False)
        )
        last = next((r for r in reversed(store.history.records) if isinstance(r, Settled)), None)
        commands = tuple(each.command.pattern for each in agendas if each.is_settled)
        content = (self._production.settings, groups, unsettled, commands)
        if not last or (last.settings, last.kinds, last.unsettled, last.commands) != content:
            about: dict[str, Any] = {"kinds": groups, "unsettled": unsettled, "commands": commands}
            store.append(Settled(**store.stamp(), settings=content[0], **about))
        # A name that starts an observation's id is never claimed again.
        for name in {o.id[:16] for each in agendas for o in each.trials} & self._claims():
            shutil.rmtree(claims_folder(store.kb) / name, ignore_errors=True)

    def _claims(self) -> set[str]:
        return {path.name for path in claims_folder(self._store.kb).glob("*")}

    def _family_of(self, agenda: Agenda) -> "Family":
        from hpctune.exploration.models.families import families_of

        summary, seed = self._store.history.plan.summary, self._production.file.search.seed
        families = families_of(self._campaign.inputs, summary, self._methods, seed)
        return next(family for family in families if family.includes(agenda.input))

    @cached_property
    def _methods(self) -> "Methods":
        from hpctune.exploration.models.methods import Methods

        return Methods(self._production.file.model, self._production.path.parent)

    @cached_property
    def _modeller(self) -> "Modeller":
        from hpctune.exploration.models.modeller import (
            Modeller,  # scikit-learn takes a second to import
        )

        production = self._production
        return Modeller(self._store, self._methods, production.file.search, production.space_for)
