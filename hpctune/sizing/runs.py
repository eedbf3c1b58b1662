"""What a knowledge base has measured of whole jobs, by input and by size."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median

import numpy as np
from msgspec import structs

from hpctune.errors import BadInput, HpctuneError, unknown
from hpctune.knowledge.history import History
from hpctune.knowledge.job_kinds import job_kind, job_kinds
from hpctune.knowledge.points import Points, summarise
from hpctune.knowledge.records import ANY_NODE_TYPE, IMPORTED, JOB_NAME, Observation, Plan, Summary
from hpctune.knowledge.selection.nearest_input import rows_for_input
from hpctune.knowledge.selection.ranking import Choice, Ranking
from hpctune.knowledge.selection.select import confirmed_winner
from hpctune.spec.search_space.columns import constant_columns
from hpctune.spec.trial.metrics import NODE_HOURS
from hpctune.spec.trial.resources import Size
from hpctune.spec.values import Configuration, Input, as_text, describe, is_number, key_of

NODES = "nodes"
OTHER_WORK = 3  # runs whose times differ by this factor did not do the same work
# What imported tables call the parts of a size.
_SIZE_NAMES = {
    "nodes": (NODES,),
    "tasks": ("tasks", "ntasks", "ranks"),
    "cpus": ("cpus", "cpus_per_task", "threads"),
    "gpus": ("gpus", "gpus_per_node"),
}


@dataclass(frozen=True)
class Runs:
    """The observations of one configuration on one input and size, failed ones included."""

    plan: Plan
    input: Input  # without `nodes`. For production, that which stands for the runs' own
    size: Size
    compared: Sequence[Observation]  # scaled to `input`
    actual: Sequence[Observation]  # each with its own input, and with the real runs of `tune`

    @property
    def knobs(self) -> Configuration:
        return self.compared[0].knobs

    @property
    def node_type(self) -> str:
        return self.compared[0].node_type

    @property
    def has_worked(self) -> bool:
        return any(observation.status == "ok" for observation in self.compared)


@dataclass(frozen=True)
class Best:
    """The configuration that the goal prefers at one size."""

    runs: Runs
    points: Points
    choice: Choice
    cost: float

    def mean(self, metric: str) -> float:
        return self.points.means(self.choice.row).get(metric, math.nan)


class Measured:
    """The runs on one type of node."""

    def __init__(self, history: History, node_type: str | None, kind: int | None = None) -> None:
        """`kind` names one of the job kinds of `tune`, which stands for its program."""
        if not history.plan.trials_compete:
            raise BadInput(f"the knowledge base holds {history.plan.purpose}, and no job's runs")
        self._history, plans = history, _plans(history, kind)
        self._plan, self.summary = plans[0], plans[0].summary
        every = [runs for plan in plans for runs in _runs_of(history, plan)]
        if not every:
            has_steps = "step" in history.origins()
            what = "only an application's steps, and no whole run" if has_steps else "no run yet"
            raise HpctuneError(f"the knowledge base holds {what}")
        types = Counter(r.node_type for r in every if r.node_type != ANY_NODE_TYPE)
        if node_type is not None and node_type not in types:
            raise unknown("node type", node_type, types)
        self.node_types = list(types)
        if is_of_tune(self._plan):
            node_type = node_type or every[0].node_type
        self.node_type = node_type or max(types, key=types.__getitem__, default=ANY_NODE_TYPE)
        self.runs = [runs for runs in every if runs.node_type in (self.node_type, ANY_NODE_TYPE)]

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(name for name in self.summary.input_fields if name != NODES)

    @property
    def job_kinds(self) -> tuple[list[int], int]:
        """The numbers of those that are compared, and how many there are."""
        kinds, own = job_kinds(self._history), {runs.plan.summary.revision for runs in self.runs}
        numbered = enumerate((kind.plan.summary.revision for kind in kinds), 1)
        return [number for number, revision in numbered if revision in own], len(kinds)

    def completed(self, given: Mapping[str, str]) -> dict[str, str]:
        """The fields of `tune` are a recipe's, so they default to those of the latest job."""
        latest = self._plan.inputs[0] if is_of_tune(self._plan) else {}
        return {name: as_text(value) for name, value in latest.items()} | dict(given)

    def nearest_input(self, given: Mapping[str, str], among: Sequence[Runs]) -> Input:
        """Of those that have had a success, if any with the same `input_keys` has."""
        keys = tuple(name for name in self.summary.input_keys if name != NODES)
        summary = structs.replace(
            self.summary,
            knobs=(),
            metrics=(),
            baseline=None,
            restrictions=(),
            input_fields=self.fields,
            input_keys=keys,
        )
        worked = {describe({k: runs.input[k] for k in keys}) for runs in among if runs.has_worked}
        inputs = {
            key_of(runs.input): structs.replace(runs.compared[0], status="ok", stretch=None)
            for runs in among
            if runs.has_worked or describe({k: runs.input[k] for k in keys}) not in worked
        }
        points = summarise(summary, ([each] for each in inputs.values()), adjusts=False)
        rows = rows_for_input(points, np.ones(len(points), dtype=bool), given)
        return points.input[int(rows.argmax())]

    def best_by_size(self, among: Sequence[Runs], given: Mapping[str, str]) -> list[Best]:
        """By their nodes. At one size, all of `among` have the same input."""
        best: dict[int, Best] = {}
        for plan in {runs.plan.id: runs.plan for runs in among}.values():
            own = [runs for runs in among if runs.plan is plan]
            worked = [runs for runs in own if runs.has_worked]
            if is_job_history(plan):
                worked = [runs for runs in _most_used(worked) if not _is_brief_test(runs, own)]
            for each in _Contest(plan, worked).winners(given) if worked else ():
                held = best.setdefault(each.runs.size.nodes, each)
                best[each.runs.size.nodes] = min(held, each, key=lambda one: one.cost)
        return [best[nodes] for nodes in sorted(best)]


class _Contest:
    def __init__(self, plan: Plan, worked: Sequence[Runs]) -> None:
        self._summary, self._worked, self._is_of_tune = plan.summary, worked, is_of_tune(plan)

    @cached_property
    def _points(self) -> Points:
        return summarise(self._summary, (runs.compared for runs in self._worked))

    def winners(self, given: Mapping[str, str]) -> Iterator[Best]:
        points = self._points
        ranking = Ranking(points, self._summary.goal)
        nodes = np.array([runs.size.nodes for runs in self._worked])
        is_timed = np.isfinite(points.mean.get("time", np.full(len(points), np.nan)))
        is_timed &= points.mean.get("time", 0) > 0
        for count in np.unique(nodes[is_timed]).tolist():
            rows = rows_for_input(points, is_timed & (nodes == count), given)
            if self._is_of_tune:  # which runs the user's own line, unless another is confirmed
                winner = confirmed_winner(ranking, rows)
                choice = winner.choice if winner else ranking.best(rows & points.is_baseline)
            else:
                choice = ranking.best(rows)
            if choice:
                cost = float(ranking.cost[choice.row])
                yield Best(self._worked[choice.row], points, choice, cost)


def is_of_tune(plan: Plan) -> bool:
    return "allocation" in plan.digests


def is_job_history(plan: Plan) -> bool:
    return plan.summary.revision == IMPORTED and JOB_NAME in plan.summary.input_fields


def _most_used(worked: Sequence[Runs]) -> list[Runs]:
    """At each size. A name does not fix a job's work, so the fastest may have been a test."""

    def use(runs: Runs) -> tuple[int, float]:
        return sum(o.status == "ok" for o in runs.compared), runs.compared[-1].time

    return list({runs.size.nodes: runs for runs in sorted(worked, key=use)}.values())


def _is_brief_test(runs: Runs, every: Sequence[Runs]) -> bool:
    """A rarer size whose jobs ended far sooner than even ideal scaling of the usual ones allows."""
    own, usual = _lengths(runs), max(every, key=lambda other: len(_lengths(other)))
    if not 0 < len(own) < len(lengths := _lengths(usual)):
        return False
    return OTHER_WORK * max(own) < median(lengths) * min(usual.size.nodes / runs.size.nodes, 1)


def _lengths(runs: Runs) -> list[float]:
    """Of the jobs that succeeded or ran out of time."""
    seconds = ((o.metrics if o.status == "ok" else o.at_least).get("time") for o in runs.compared)
    return [each for each in seconds if each]


def _plans(history: History, kind: int | None) -> list[Plan]:
    """The chosen one first. `tune` has a revision for each allocation of one program."""
    plans = [record for record in reversed(history.records) if isinstance(record, Plan)]
    working = {o.revision for o in history.all_observations() if o.status == "ok"}
    latest = next((plan for plan in plans if plan.summary.revision in working), plans[0])
    if kind and (chosen := job_kind(history, kind).plan).summary.job_kind:
        latest = next(plan for plan in plans if plan.id == chosen.id)
    alike = {latest.summary.revision: latest}
    for plan in plans if is_of_tune(latest) else ():
        is_same = all(plan.digests.get(n) == latest.digests.get(n) for n in ("program", "progress"))
        if is_same and plan.summary.input_fields == latest.summary.input_fields:
            alike.setdefault(plan.summary.revision, plan)
    return list(alike.values())


def _runs_of(history: History, plan: Plan) -> Iterator[Runs]:
    stored = {o.id: o for o in history.real_observations(plan)}
    real_runs = [o for o in stored.values() if o.command] if is_of_tune(plan) else []
    sizes = _Sizes(plan.summary)
    for study in history.studies(plan).values():
        for observations in study.values():
            by_size: dict[Size, list[Observation]] = {}
            whole = [o for o in observations if o.origin != "step"]
            known = next((size for o in reversed(whole) if (size := sizes.of(o)).nodes), None)
            for o in whole:
                size = sizes.of(o)
                size = size if size.nodes else known or replace(size, nodes=1)
                by_size.setdefault(size, []).append(o)
            for size, compared in by_size.items():
                actual = {o.id: o if o.phase == "stale" else stored[o.id] for o in compared}
                actual |= {o.id: o for o in real_runs if _is_real_run_of(o, compared[0])}
                fields = {name: v for name, v in compared[0].input.items() if name != NODES}
                yield Runs(plan, fields, size, compared, list(actual.values()))


def _is_real_run_of(run: Observation, trial: Observation) -> bool:
    texts = {name: value for name, value in trial.input.items() if not is_number(value)}
    return run.knobs == trial.knobs and texts.items() <= run.input.items()


class _Sizes:
    def __init__(self, summary: Summary) -> None:
        self._sizing = summary.sizing
        self._declared: dict[object, Size | None] = {}

    def of(self, observation: Observation) -> Size:
        """Its nodes are 0 if nothing tells."""
        values, metrics = observation.input | observation.knobs, observation.metrics
        size = self._declared_size(values) or observation.size or _named_size(observation, values)
        if size.nodes:
            return size
        nodes = len(observation.nodes)
        if metrics.get("time", 0) > 0 and NODE_HOURS in metrics:
            nodes = round(metrics[NODE_HOURS] * 3600 / metrics["time"])
        return replace(size, nodes=nodes)

    def _declared_size(self, values: Input) -> Size | None:
        if not (sizing := self._sizing):
            return None
        if (key := key_of({name: values[name] for name in sizing.names})) not in self._declared:
            is_valid = sizing.are_valid(constant_columns(dict(key))).all()
            self._declared[key] = sizing.size(values) if is_valid else None
        return self._declared[key]


def _named_size(observation: Observation, values: Input) -> Size:
    """In a campaign's own trials, a knob called `threads` may be anything."""
    parts: dict[str, int] = {}
    for part in _SIZE_NAMES if observation.revision == IMPORTED else [NODES]:
        for name in (name for name in _SIZE_NAMES[part] if name in values):
            value = values[name]
            if is_number(value) and value == int(value) and value >= (part != "gpus"):
                parts.setdefault(part, int(value))
            elif part == NODES and observation.revision == IMPORTED:
                raise BadInput(f"nodes must be a whole number from 1, and a row has {value!r}")
    nodes, tasks = parts.get(NODES, 0), parts.get("tasks", 0)
    if is_number(per_node := values.get("tasks_per_node", values.get("ntasks_per_node"))):
        tasks = tasks or int(per_node) * max(nodes, 1)
    return Size(tasks * (tasks >= nodes), parts.get("cpus", 0), nodes, parts.get("gpus") or None)
