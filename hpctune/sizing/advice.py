"""Answers from a knowledge base what to ask Slurm for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from hpctune.errors import BadInput, HpctuneError, unknown
from hpctune.knowledge.history import History
from hpctune.sizing import EFFICIENCY, wording
from hpctune.sizing.choice import Option, choose
from hpctune.sizing.needs import Needs
from hpctune.sizing.request import request_for
from hpctune.sizing.runs import NODES, Measured, Runs, is_job_history
from hpctune.sizing.scaling import Scaling, growing_fields, scaling_of
from hpctune.slurm.backend import Unanswered
from hpctune.slurm.partitions import Partition, partition_limits
from hpctune.spec.values import Configuration, Input, as_text, is_number

MAX_NODES = 1_000_000
_PARTITION = "partition"  # the input field in which job history has it


@dataclass(frozen=True, kw_only=True)
class Question:
    input: Mapping[str, str] = field(default_factory=dict)
    efficiency: float = EFFICIENCY
    deadline: float | None = None  # seconds that the run may take; it replaces the floor
    nodes: Sequence[int] = ()  # sizes to add to the table
    node_type: str | None = None
    partition: str | None = None
    job_kind: int | None = None  # of `tune`; by default the latest with a successful trial
    weak: bool | None = None  # None to tell by the inputs

    def __post_init__(self) -> None:
        if not 0 < self.efficiency <= 1:
            raise BadInput(f"efficiency is a share such as 0.7, and cannot be {self.efficiency}")
        if self.deadline is not None and not 0 < self.deadline < math.inf:
            raise BadInput("the deadline must be longer than 0")
        for nodes in self.nodes:
            if not (is_number(nodes) and 1 <= nodes <= MAX_NODES and nodes == int(nodes)):
                raise BadInput(f"nodes are whole numbers from 1 to {MAX_NODES:,}, not {nodes!r}")


@dataclass(frozen=True, kw_only=True)
class Advice:
    nodes: int
    sbatch: list[str]
    time_needed: float | None  # seconds that 99 runs in 100 stay under
    memory_needed: float | None  # bytes on a node, likewise
    jobs: int  # more than 1 if the run is longer than the partition allows
    knobs: Configuration  # with which that was measured
    input: Input  # the job's
    scaling: Scaling
    reason: str  # for that size
    notes: list[str]  # what the advice rests on, and what it lacks
    warnings: list[str]  # why the job may not do what was asked

    def fields(self) -> dict[str, Any]:
        """As `advise` prints it in JSON."""
        return vars(self) | {
            "scaling": [row.fields() for row in self.scaling.rows],
            "weak": self.scaling.is_weak,
            "per_unit_of_progress": self.scaling.is_per_unit,
        }

    def __str__(self) -> str:
        needs = wording.needs_text(self.time_needed, self.memory_needed)
        return "\n".join(filter(None, [self.reason, needs, " ".join(self.sbatch), *self.warnings]))


def advise(history: History, question: Question, asks_slurm: bool = True) -> Advice:
    measured = Measured(history, question.node_type, question.job_kind)
    for name in sorted(question.input.keys() - set(measured.fields)):
        raise unknown("input field", name, measured.fields)
    kin, tabled, is_weak = _runs_for(measured, question)
    if not is_weak:
        question = replace(question, input=measured.completed(question.input))
    growing = growing_fields(tabled, in_step=False)
    given = {name: text for name, text in question.input.items() if name not in growing}
    best = measured.best_by_size(tabled, given)
    scaling = scaling_of(best, [int(nodes) for nodes in question.nodes], is_weak)
    candidates = [each.runs for each in best] or [_latest_cut_off(tabled, measured)]
    if is_own_size := bool(question.input.keys() & growing):
        nearest = measured.nearest_input(question.input, candidates)
        candidates = [runs for runs in candidates if runs.input == nearest]
    named = question.partition or as_text(candidates[0].input.get(_PARTITION, ""))
    partition, unchecked = _partition(named, question) if asks_slurm else (None, "")
    options = [_option(runs, kin, scaling, question.input, partition) for runs in candidates]
    chosen, reason, warnings = choose(
        options, scaling, question.efficiency, question.deadline, is_own_size
    )
    notes = [
        *wording.table_notes(scaling, chosen.fields, question.nodes),
        *wording.needs_notes(chosen.time, chosen.memory, scaling, chosen.largest_process),
        *wording.source_notes(measured, chosen.runs, kin, scaling),
        *filter(None, [unchecked]),
    ]
    is_history = is_job_history(chosen.runs.plan)  # its failures are seldom those of a size
    for each in (each for each in best if each.runs is chosen.runs and not is_history):
        warnings += wording.point_warnings(each)
    if (row := chosen.row) and row.projected and chosen.fields == row.input:
        warnings += wording.early_end_warnings(chosen.time, row)
    return Advice(
        nodes=chosen.runs.size.nodes,
        sbatch=[*[f"--partition={named}"] * bool(named), *chosen.request.options()],
        time_needed=chosen.time.amount,
        memory_needed=chosen.memory.amount,
        jobs=chosen.request.jobs,
        knobs=chosen.runs.knobs,
        input=chosen.fields,
        scaling=scaling,
        reason=reason,
        notes=notes,
        warnings=warnings + wording.request_warnings(chosen.request, partition),
    )


def _runs_for(measured: Measured, question: Question) -> tuple[list[Runs], list[Runs], bool]:
    """Those with the job's `input_keys`, those of the table, and whether that is weak scaling."""
    keys = [name for name in measured.summary.input_keys if name != NODES]

    def having(fields: Mapping[str, Any]) -> list[Runs]:
        texts = {name: as_text(fields[name]) for name in keys if name in fields}
        return [r for r in measured.runs if all(as_text(r.input[n]) == texts[n] for n in texts)]

    given = measured.completed(question.input)
    kin = having(given)
    if question.weak is not False and growing_fields(kin, in_step=not question.weak):
        return kin, kin, True
    nearest = measured.nearest_input(given, measured.runs)
    kin = having(nearest)
    return kin, [runs for runs in kin if runs.input == nearest], bool(question.weak)


def _latest_cut_off(tabled: Sequence[Runs], measured: Measured) -> Runs:
    """Where no run has succeeded, one that reached a limit still tells something."""
    ended = [(o.time, at) for at, runs in enumerate(tabled) for o in runs.actual if o.at_least]
    if ended:
        return tabled[max(ended)[1]]
    if not any(runs.has_worked for runs in tabled):
        last = tabled[-1].compared[-1]
        raise HpctuneError(f"no run of this input has succeeded: {last.reason or last.status}")
    raise BadInput(
        "no run has a time for this input: advice needs the metric `time`, in seconds, and the "
        f"knowledge base has {', '.join(measured.summary.metrics)}"
    )


def _partition(name: str, question: Question) -> tuple[Partition | None, str]:
    """Or else why its limits are unknown."""
    try:
        return partition_limits(name or None), ""
    except (Unanswered, BadInput) as error:
        if isinstance(error, BadInput) and question.partition:
            raise
        return None, f"the options were not checked against a partition's limits: {error}"


def _option(
    runs: Runs,
    kin: Sequence[Runs],
    scaling: Scaling,
    given: Mapping[str, str],
    partition: Partition | None,
) -> Option:
    fields = dict(runs.input)
    for name in (name for name in given if given[name] != as_text(fields[name])):
        fields[name] = _number(given[name]) if is_number(fields[name]) else given[name]
    needs = Needs(runs, kin, fields)
    time = needs.time()
    memory = needs.memory(time.amount)
    return Option(
        runs=runs,
        row=next((row for row in scaling.measured if row.nodes == runs.size.nodes), None),
        fields=fields,
        time=time,
        memory=memory,
        largest_process=needs.most("max_rss"),
        request=request_for(runs, time, memory, partition),
    )


def _number(text: str) -> float:
    """Of a feature, which finding the nearest input has checked."""
    number = float(text)
    return int(number) if number.is_integer() else number
