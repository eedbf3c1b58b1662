"""The time and the memory that 99 runs in 100 of a job stay under."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hpctune.knowledge.records import IMPORTED, Observation
from hpctune.knowledge.short_trials import is_short
from hpctune.learning.sizing.upper_bound import SHARE, upper_bound
from hpctune.sizing.runs import OTHER_WORK, Runs, is_of_tune
from hpctune.spec.trial.metrics import MEMORY_GROWTH, NODE_MEMORY
from hpctune.spec.values import Input, is_number

_TOTAL = "total"  # the input field in which `tune` keeps a job's whole work
_BEYOND_LIMIT = 1.25  # what a run that was ended at its limit is taken to have needed
_WIDER = 2.326 / 1.645  # from the upper end of a 90% interval to the 99th percentile
_FAR_FACTOR = 2  # beyond the measured inputs, which takes three sizes of input to predict
_LEAST_INPUTS = 3


@dataclass(frozen=True)
class Need:
    amount: float | None = None  # None if it was not measured
    runs: int = 0  # that it rests on
    cut_off: int = 0  # runs that were ended at their limit
    at_least: float = 0.0  # the highest of those limits
    most: float = 0.0  # that a run has used
    is_projected: bool = False  # from short trials
    is_extrapolated: bool = False  # the job's input lies outside the measured ones
    is_too_far: bool = False  # and so far that nothing can be said
    is_erratic: bool = False  # runs differ widely, and their inputs do not explain that


class Needs:
    """Of one configuration at one size, from its runs on all inputs of the same kind."""

    def __init__(self, chosen: Runs, every: Sequence[Runs], fields: Input) -> None:
        """`fields` are the job's own input."""
        self._fields = fields
        self._runs = [o for runs in every if _is_alike(runs, chosen) for o in runs.actual]
        self._runs = list({o.id: o for o in self._runs}.values())
        self._good = [o for o in self._runs if o.status == "ok"]
        self._has_total = is_of_tune(chosen.plan) and _TOTAL in fields
        keys = {*chosen.plan.summary.input_keys, *[_TOTAL] * self._has_total}
        self._features = [
            name
            for name, value in fields.items()
            if name not in keys
            and all(map(is_number, values := {value, *(o.input[name] for o in self._runs)}))
            and len(values) > 1
        ]

    def time(self) -> Need:
        whole = {o.id: self._for_job(o, o.metrics["time"]) for o in self._with("time", False)}
        if whole:
            return self._need("time", whole)
        projected = {}
        for o in self._with("time", True):
            if o.stretch and o.stretch.time_interval:
                seconds, high = o.metrics["time"], o.stretch.time_interval[1]
                projected[o.id] = self._for_job(o, seconds * (high / seconds) ** _WIDER)
        return self._need("time", projected, is_projected=True)

    def memory(self, seconds: float | None) -> Need:
        """Memory that still grew when a short trial ended goes on growing for these `seconds`."""
        if whole := {o.id: o.metrics[NODE_MEMORY] for o in self._with(NODE_MEMORY, False)}:
            return self._need(NODE_MEMORY, whole)
        projected = {
            o.id: o.metrics[NODE_MEMORY] + o.metrics.get(MEMORY_GROWTH, 0) * (seconds or 0)
            for o in self._with(NODE_MEMORY, True)
        }
        return self._need(NODE_MEMORY, projected, is_projected=True)

    def most(self, metric: str) -> float:
        return max((o.metrics.get(metric, 0.0) for o in self._good), default=0.0)

    def _with(self, metric: str, short: bool) -> list[Observation]:
        return [o for o in self._good if o.metrics.get(metric, 0) > 0 and is_short(o) == short]

    def _for_job(self, run: Observation, seconds: float) -> float:
        own, wanted = run.input.get(_TOTAL), self._fields.get(_TOTAL)
        if not (self._has_total and is_number(own) and is_number(wanted)):
            return seconds
        startups = [o.stretch.startup for o in self._good if o.stretch]
        # Of the start-ups seen, that which makes the job longer.
        startup = min((min if wanted > own else max)(startups, default=0.0), seconds)
        return startup + (seconds - startup) * wanted / own

    def _need(self, metric: str, amounts: Mapping[str, float], is_projected: bool = False) -> Need:
        limits = {o.id: limit for o in self._runs if (limit := _limit_reached(o, metric)) > 0}
        inputs = {o.id: o.input for o in self._runs}
        cut_off, at_least = len(limits), max(limits.values(), default=0.0)
        if not amounts:
            return Need(cut_off=cut_off, at_least=at_least)
        table = self._sizes([*(inputs[id] for id in (*amounts, *limits)), self._fields])
        sizes, at_limits, wanted = np.split(table, [len(amounts), len(table) - 1])
        used, reached = np.array(list(amounts.values())), np.array(list(limits.values()))
        beyond = (wanted / sizes.max(axis=0))[0]
        is_outside = bool((beyond > 1).any() or (wanted < sizes.min(axis=0)).any())
        facts = (len(used), cut_off, at_least, float(used.max()), is_projected, is_outside)
        for column, factor in zip(sizes.T, beyond.tolist(), strict=True):
            if factor > _FAR_FACTOR and len(set(column.tolist())) < _LEAST_INPUTS:
                return Need(None, *facts, is_too_far=True)
        bound, *at_own_inputs = upper_bound(sizes, used, np.r_[wanted, at_limits]).tolist()
        excess = np.r_[np.ones(len(used)), reached * _BEYOND_LIMIT / at_own_inputs]
        bound *= max(float(np.quantile(excess, SHARE, method="higher")), 1)
        is_erratic = not np.ptp(sizes, axis=0).any() and used.max() > OTHER_WORK * used.min()
        return Need(bound, *facts, is_erratic=bool(is_erratic))

    def _sizes(self, inputs: Sequence[Input]) -> np.ndarray:
        """A feature that is not always positive is moved to between 1 and 2."""
        rows = [[fields[name] for name in self._features] for fields in inputs]
        table = np.array(rows, dtype=float).reshape(len(inputs), len(self._features))
        for column in table.T:
            if column.min() <= 0:
                column[:] = 1 + (column - column.min()) / (np.ptp(column) or math.inf)
        return table


def _limit_reached(run: Observation, metric: str) -> float:
    if metric == "time" and run.status == "timeout" and not run.at_least:
        return run.timeout or 0.0
    return run.at_least.get(metric, 0.0)


def _is_alike(runs: Runs, chosen: Runs) -> bool:
    """A job that was ended before its srun has all its CPUs in one task, and still tells of those
    that got further."""
    if runs.size.nodes != chosen.size.nodes or runs.plan is not chosen.plan:
        return False
    if runs.knobs == chosen.knobs:
        return runs.size == chosen.size or not (runs.size.tasks and chosen.size.tasks)
    differing = {name for name, value in runs.knobs.items() if chosen.knobs[name] != value}
    cpus = {each.size.tasks * each.size.cpus for each in (runs, chosen)}
    is_imported = runs.compared[0].revision == IMPORTED
    return is_imported and not runs.has_worked and differing <= {"tasks", "cpus"} and len(cpus) == 1
