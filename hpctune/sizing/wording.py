"""Advice in words, for the terminal and the report alike."""

from collections.abc import Callable, Collection, Iterator, Sequence

from hpctune.knowledge.selection.wording import cautions
from hpctune.learning.sizing.scaling_law import LEAST_SIZES
from hpctune.sizing.needs import Need
from hpctune.sizing.request import MIB, JobRequest, rounded_up
from hpctune.sizing.runs import Best, Measured, Runs, is_job_history, is_of_tune
from hpctune.sizing.scaling import Scaling, ScalingRow
from hpctune.slurm.partitions import Partition
from hpctune.slurm.time_limits import format_time
from hpctune.spec.values import Input, describe

_FEW_RUNS = 5


def rounded(value: float, digits: int = 3) -> str:
    value = float(f"{value:.{digits}g}")
    return (
        f"{value:,.0f}" if value >= 1000 else f"{value:.{digits}g}" if value < 100 else f"{value:g}"
    )


def duration(seconds: float, number: Callable[[float], str] = rounded) -> str:
    unit, scale = _unit_for(seconds)
    return f"{number(seconds / scale)} {unit}"


def amount_of_memory(size: float, number: Callable[[float], str] = rounded) -> str:
    return f"{number(size / 2**30)} GiB" if size >= 2**30 else f"{number(size / MIB)} MiB"


def nodes_text(nodes: int) -> str:
    return f"{nodes:,} node{'s' * (nodes != 1)}"


def table_cells(scaling: Scaling) -> list[list[str]]:
    """The header, and then the rows. A prediction has two digits."""
    if not scaling.rows:
        return []
    unit, scale = _unit_for(min(row.time.mean for row in scaling.measured))
    per_unit = " per unit" * scaling.is_per_unit
    header = ["nodes", f"time{per_unit} ({unit})", "90% interval"]
    header += ["scaled speed-up" if scaling.is_weak else "speed-up", "efficiency"]
    cells = [[*header, f"node-hours{per_unit}", "from"]]
    for row in scaling.rows:
        digits = 3 if row.measured else 2
        mean, low, high = (rounded(each / scale, digits) for each in vars(row.time).values())
        shares = [rounded(row.speedup, digits), f"{row.efficiency:.0%}"]
        cost, source = rounded(row.node_hours, digits), _source(row, scaling)
        cells.append([str(row.nodes), mean, f"{low} to {high}", *shares, cost, source])
    settings = [describe(_varying(row, scaling)) for row in scaling.rows]
    if any(settings):
        cells = [[*row, text] for row, text in zip(cells, ["with", *settings], strict=True)]
    return cells


def needs_text(seconds: float | None, memory: float | None) -> str:
    parts = [duration(seconds, _bound)] if seconds else []
    parts += [f"{amount_of_memory(memory, _bound)} a node"] if memory else []
    return f"99 runs in 100 stay under {' and '.join(parts)}" if parts else ""


def table_notes(scaling: Scaling, fields: Input, wanted: Collection[int]) -> Iterator[str]:
    count = len(scaling.measured)
    if count == 1:
        yield "one size tells nothing of how the program scales; `hpctune scale` measures that"
    if 0 < count < LEAST_SIZES and (count > 1 or wanted):
        yield f"other sizes are not predicted: that takes {LEAST_SIZES} measured sizes"
    if any(row.runs == 1 and not row.projected for row in scaling.measured):
        yield "the interval of a single run is assumed, from a usual spread between runs"
    if scaling.is_weak:
        yield "this is weak scaling: the work grows with the nodes, so the ideal time is constant"
    if other := {name: value for name, value in scaling.input.items() if fields[name] != value}:
        yield f"the table is for the nearest measured input, {describe(other)}"


def needs_notes(time: Need, memory: Need, scaling: Scaling, process: float) -> Iterator[str]:
    if scaling.is_per_unit and not time.amount:
        yield "the job's time is unknown: its short trials had no total, which --total gives"
    if not (scaling.rows or time.cut_off):
        yield "no run has finished, so nothing says how much time the job needs"
    if not (memory.runs or memory.cut_off):
        text = "node_memory was not measured, so nothing says how much memory the job needs"
        yield text + f"; its largest process held {amount_of_memory(process)}" * bool(process)
    remarks: dict[str, list[str]] = {}
    for name, need in (("time", time), ("memory", memory)):
        for remark in _remarks(need):
            remarks.setdefault(remark, []).append(name)
    yield from (f"{' and '.join(names)}: {remark}" for remark, names in remarks.items())
    for name, need, amount in (("time", time, duration), ("memory", memory, amount_of_memory)):
        if need.cut_off:
            text = f"{need.cut_off} run(s) ran out of {name}, at up to {amount(need.at_least)}"
            guess = "a quarter more" if need.amount else "twice that"
            yield f"{text}. They are taken to have needed {guess}, which is a guess"


def source_notes(
    measured: Measured, chosen: Runs, kin: Sequence[Runs], scaling: Scaling
) -> Iterator[str]:
    """Which of the knowledge base's runs count, and what the job must do to be like them."""
    if others := [name for name in measured.node_types if name != measured.node_type]:
        text = f"this is for the node type '{measured.node_type}'"
        yield f"{text}; --node-type also takes {', '.join(others)}"
    shown = {row.nodes for row in scaling.measured} | {chosen.size.nodes}
    if lacking := sorted({runs.size.nodes for runs in kin} - shown):
        sizes = ", ".join(map(str, lacking))
        other = "were far too brief" if is_job_history(chosen.plan) else "had other inputs"
        yield f"runs on {sizes} node(s) are not in the table: they failed, or {other}"
    kinds, count = measured.job_kinds
    if len(kinds) < count:
        text = f"this is from job kind {', '.join(map(str, kinds))} of {count}"
        yield f"{text}; `hpctune campaign status` lists them, and --job-kind chooses another"
    if is_job_history(chosen.plan):
        yield from _history_notes(chosen, scaling)
    elif is_of_tune(chosen.plan) and chosen.knobs != chosen.plan.summary.baseline:
        yield "the time is that of the tuned run, so keep `hpctune tune` in the script"


def _history_notes(chosen: Runs, scaling: Scaling) -> Iterator[str]:
    if len(scaling.measured) > 1:
        yield "the sizes compare only if all jobs of this name did the same work"
    if failed := sum(o.status != "ok" and not o.at_least for o in chosen.actual):
        yield f"{failed} job(s) failed or were cancelled, and do not count"
    if chosen.size.tasks == chosen.size.nodes and chosen.size.cpus != 1:
        yield "sacct knows only the tasks that srun starts; if your script asks for more, keep that"


def point_warnings(best: Best) -> list[str]:
    missed = [f"at this size {text}" for text in best.choice.misses()]
    return missed + cautions(best.points, best.choice.row)


def early_end_warnings(time: Need, row: ScalingRow) -> list[str]:
    """A program may converge, or stop at a limit of its own, before it has done its total."""
    if not time.amount or time.amount >= row.time.low:
        return []
    return [
        f"the time is that of real runs, which ended sooner than the {duration(row.time.mean)} "
        "that trials project for the whole work"
    ]


def request_warnings(request: JobRequest, partition: Partition | None) -> list[str]:
    warnings = [f"Slurm will not run this job: {request.refusal}"] * bool(request.refusal)
    if partition and request.jobs > 1:
        warnings.append(
            f"the run needs a chain of {request.jobs} jobs, since the partition {partition.name} "
            f"ends a job after {format_time(partition.max_seconds)}. The program must resume from "
            f"checkpoints; submit it {request.jobs} times with --dependency=singleton"
        )
    if partition and request.memory_is_capped:
        warnings.append(
            f"--mem is the most that the partition {partition.name} gives, which leaves less than "
            "the usual margin"
        )
    return warnings


def _bound(value: float) -> str:
    return rounded(rounded_up(value))


def _remarks(need: Need) -> Iterator[str]:
    if need.is_too_far:
        yield "unknown, since this input is far larger than the few that were measured"
    if not need.amount:
        return
    if need.is_extrapolated:
        yield "predicted for an input outside the measured ones"
    if need.is_erratic:
        yield "rough, since the runs differ too widely to have done the same work"
    if need.is_projected:
        yield "projected from short trials, which miss whatever comes later in a run"
    elif need.runs < _FEW_RUNS:
        yield f"from only {need.runs} run(s), so the margin for slower or larger runs is assumed"


def _source(row: ScalingRow, scaling: Scaling) -> str:
    noun = "short trial" if row.projected or scaling.is_per_unit else "run"
    return f"{row.runs} {noun}{'s' * (row.runs != 1)}" if row.measured else "predicted"


def _varying(row: ScalingRow, scaling: Scaling) -> Input:
    """Its knobs and fields that differ between the sizes."""
    every = [other.input | other.knobs for other in scaling.measured]
    return {
        name: value
        for name, value in (row.input | row.knobs).items()
        if name != "nodes" and any(other.get(name) != value for other in every)
    }


def _unit_for(seconds: float) -> tuple[str, int]:
    return ("s", 1) if seconds < 600 else ("min", 60) if seconds < 3 * 3600 else ("h", 3600)
