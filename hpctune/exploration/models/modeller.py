"""Fits a family's models, and records their scores and what they predict."""

from collections.abc import Callable, Mapping

import numpy as np
from msgspec.structs import replace

from hpctune.exploration.models.families import Family
from hpctune.exploration.models.methods import Methods
from hpctune.exploration.models.predictor import Predictor
from hpctune.exploration.models.training_set import TrainingSet
from hpctune.exploration.search import evaluator_of
from hpctune.knowledge.history import History
from hpctune.knowledge.model_records import MetricModel
from hpctune.knowledge.points import Histories
from hpctune.knowledge.records import IMPORTED, Models, Plan
from hpctune.knowledge.storage.store import Store
from hpctune.learning.models.fitting import FOLDS, Fit
from hpctune.learning.search.goal_evaluator import GoalEvaluator
from hpctune.spec.schema import SearchTable
from hpctune.spec.search_space.space import Space
from hpctune.spec.trial.metrics import BUILT_IN_METRICS, MONITORS, NODE_HOURS, NODE_MEMORY
from hpctune.spec.trial.progress import PROGRESS_METRICS
from hpctune.spec.values import Input, Key, key_of


class Modeller:
    """`pulse` is called during long work, and may raise to stop it."""

    def __init__(
        self,
        store: Store,
        methods: Methods,
        settings: SearchTable,
        space_of: Callable[[Input], Space],
        heartbeat: Callable[[], None] = lambda: None,
    ) -> None:
        self._store, self._methods, self._settings = store, methods, settings
        self._space_of, self._heartbeat = space_of, heartbeat
        self._fits: dict[object, tuple[int, Fit | None]] = {}  # each with its number of trials

    @property
    def _plan(self) -> Plan:
        """A function's plan grows with the metrics that it returns."""
        return self._store.history.plan

    def are_good(self, node_type: str, family: Family) -> bool:
        return self._learn(node_type, family, is_final=False).are_good

    def predict(self, node_type: str, family: Family) -> Models:
        return self._learn(node_type, family, is_final=True)

    def _learn(self, node_type: str, family: Family, is_final: bool) -> Models:
        studies = {
            fields: histories
            for (kind, fields), histories in self._store.history.studies().items()
            if kind == node_type and family.includes(dict(fields))
        }
        training_set, summary = TrainingSet(self._plan, family, studies), self._plan.summary
        deciding = _deciding_metrics(self._store.history)
        fits = {
            metric: fit
            for metric in (summary.metrics if is_final else deciding)
            if (fit := self._fit((node_type, key_of(family.keys), metric), metric, training_set))
        }
        record = Models(
            **self._store.stamp(),
            plan=self._plan.id,
            node_type=node_type,
            keys=family.keys,
            samples=len(training_set.samples),
            r2=self._settings.r2,
            mape=self._settings.mape,
            metrics=tuple(
                MetricModel(metric=m, weights=f.weights, scores=f.scores, decides=m in deciding)
                for m, f in fits.items()
            ),
        )
        if is_final and fits:
            predictor = Predictor(
                training_set, fits, self._methods, self._settings.seed, self._heartbeat
            )
            record = self._with_points(record, predictor, family, studies)
        self._keep(record)
        return record

    def _with_points(
        self, record: Models, predictor: Predictor, family: Family, studies: Mapping[Key, Histories]
    ) -> Models:
        summary = self._plan.summary

        def evaluator(fields: Input) -> GoalEvaluator:
            space, histories = self._space_of(fields), studies[key_of(fields)]
            return evaluator_of(summary, space, fields, histories)

        # Where nothing has worked, no model can promise that something will.
        working = {
            key
            for key, study in studies.items()
            if any(o.status == "ok" for history in study.values() for o in history)
        }
        clusters, shortlists = [], []
        for cluster in family.clusters:
            if members := [fields for fields in cluster if key_of(fields) in working]:
                clusters.append(predictor.cluster(members, evaluator(members[0])))
                shortlists += [predictor.shortlist(each, evaluator(each)) for each in members[1:]]
        return replace(record, clusters=tuple(clusters), shortlists=tuple(shortlists))

    def _fit(self, key: object, metric: str, training_set: TrainingSet) -> Fit | None:
        if self._fits.get(key, (-1,))[0] != training_set.trials:
            values, fit = training_set.values(metric), None
            samples = training_set.samples.take(known := np.flatnonzero(np.isfinite(values)))
            if len(known) and samples.configuration_numbers().max() + 1 >= FOLDS:
                regressors = self._methods.regressors(metric)
                fit = Fit(samples, values[known], regressors, self._settings.seed, self._heartbeat)
            self._fits[key] = training_set.trials, fit
        return self._fits[key][1]

    def _keep(self, record: Models) -> None:
        for last in self._store.history.models():
            if (last.node_type, last.keys) == (record.node_type, record.keys):
                # Jobs keep their predictions until there are newer ones.
                is_interim = last.clusters and not record.clusters
                if is_interim or record == replace(last, id=record.id, time=record.time):
                    return
        self._store.append(record)


def _deciding_metrics(history: History) -> list[str]:
    """Not those that nobody asked for: `max_rss` may be all noise, which no model explains."""
    summary = history.plan.summary
    unasked = (
        set() if summary.revision == IMPORTED else {*BUILT_IN_METRICS, NODE_HOURS, NODE_MEMORY}
    )
    if "step" in history.origins():
        unasked.update(MONITORS)
    if any(observation.stretch for observation in history.observations()):
        unasked.update(PROGRESS_METRICS)
    unasked -= summary.goal.plain_names()
    return [name for name in summary.metrics if name not in unasked]
