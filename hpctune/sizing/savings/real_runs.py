"""The real runs that a knowledge base has recorded, each once and with its length."""

from collections.abc import Iterator, Sequence
from functools import cache

from msgspec.structs import replace

from hpctune.knowledge.history import History
from hpctune.knowledge.production_data.command_groups import FILES_COMMAND
from hpctune.knowledge.production_data.input_groups import input_groups_of
from hpctune.knowledge.records import Observation, Plan, Promise, RealRun
from hpctune.knowledge.selection.promise import promise_of
from hpctune.slurm.accounting import Use, uses_of
from hpctune.slurm.backend import Unanswered
from hpctune.spec.trial.metrics import NODE_HOURS
from hpctune.spec.values import key_of

_LONGEST_START = 3600  # seconds between a job's start and its record, with a prolog and two clocks


def real_runs(history: History) -> tuple[list[RealRun], str]:
    """Also why `sacct` gave no answer, if so. A run whose length stays unknown has no `seconds`."""
    runs = [record for record in history.records if isinstance(record, RealRun)]
    runs, problem = _with_accounting(_without_parts(runs))
    return sorted([*runs, *_of_learning(history)], key=lambda run: run.time), problem


def _without_parts(runs: Sequence[RealRun]) -> list[RealRun]:
    """A job that is recorded whole includes its steps and commands."""
    whole = {(run.cluster, run.job) for run in runs if run.seconds is None and not run.step}
    return [
        run
        for run in runs
        if (run.cluster, run.job) not in whole or (run.seconds is None and not run.step)
    ]


def _with_accounting(runs: Sequence[RealRun]) -> tuple[list[RealRun], str]:
    open_ended, problem = [run for run in runs if run.seconds is None], ""
    uses: dict[str, dict[str, list[Use]]] = {}
    for cluster in {run.cluster for run in open_ended}:
        try:
            uses[cluster] = uses_of((r.job for r in open_ended if r.cluster == cluster), cluster)
        except Unanswered as error:
            problem = str(error)

    def ended(run: RealRun) -> RealRun:
        listed = uses.get(run.cluster, {}).get(f"{run.job}.{run.step}".rstrip("."), [])
        use = min(listed, key=lambda use: abs(use.start - run.time), default=None)
        if not (use and use.has_ended and abs(use.start - run.time) < _LONGEST_START):
            return run
        has_succeeded = use.state == "COMPLETED"
        return replace(run, seconds=use.seconds, nodes=use.nodes, has_succeeded=has_succeeded)

    return [ended(run) if run.seconds is None else run for run in runs], problem


def _of_learning(history: History) -> Iterator[RealRun]:
    """Those of `run --learn` that did not explore. The runs that did are its trials."""
    runs = [o for o in history.all_observations() if o.origin == "run" and o.phase == "exploit"]
    ids, revisions = {o.id for o in runs}, {o.revision for o in runs}
    trials = History(record for record in history.records if record.id not in ids)
    plans = {r.summary.revision: r for r in history.records if isinstance(r, Plan)}
    for revision, plan in plans.items():
        if revision in revisions and not plan.summary.job_kind:  # `tune` has records of its own
            yield from _under(plan, trials, [o for o in runs if o.revision == revision])


def _under(plan: Plan, trials: History, runs: Sequence[Observation]) -> Iterator[RealRun]:
    points, groups = trials.points_of(plan), input_groups_of(plan)
    rows = {
        (
            points.node_type[row],
            groups.of(points.input[row]),
            key_of(points.configuration(row)),
        ): row
        for row in points.measured.nonzero()[0].tolist()
    }

    @cache
    def promised(row: int, nodes: int, is_same_input: bool, is_same: bool) -> Promise | None:
        return promise_of(points, row, nodes, 1 if is_same_input else None, is_same)

    for o in runs:
        seconds, promise = o.elapsed, Promise() if o.knobs != plan.summary.baseline else None
        nodes = max(round(3600 * o.metrics.get(NODE_HOURS, 0) / (o.metrics.get("time") or 1)), 1)
        if (row := rows.get((o.node_type, groups.of(o.input), key_of(o.knobs)))) is not None:
            promise = promised(row, nodes, o.input == points.input[row], o.command == FILES_COMMAND)
        yield RealRun(
            id=o.id,
            time=o.time,
            revision=o.revision,
            knobs=o.knobs,
            promise=promise,
            nodes=nodes,
            seconds=seconds,
            has_succeeded=o.status == "ok",
        )
