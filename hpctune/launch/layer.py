"""What one knowledge base contributes to a job."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hpctune.errors import BadInput, blame, unknown
from hpctune.knowledge.points import Points
from hpctune.knowledge.programs import program_cautions
from hpctune.knowledge.selection.nearest_input import FarFeature, far_features
from hpctune.knowledge.selection.own_goal import OwnGoal, pruning_cautions
from hpctune.knowledge.selection.ranking import Ranking
from hpctune.knowledge.selection.select import candidates, select
from hpctune.knowledge.selection.wording import cautions
from hpctune.knowledge.storage.paths import find_build
from hpctune.launch.allocation_fit import guessed_tasks, knobs_set_by_job, size_here, suiting_rows
from hpctune.launch.choices import JobChoice
from hpctune.launch.job_size import launchable_rows, widened
from hpctune.launch.thread_options import VARIABLE as THREADS
from hpctune.launch.thread_options import ThreadOption
from hpctune.slurm.allocation import current_allocation
from hpctune.spec.search_space.columns import Mask
from hpctune.spec.trial.placeholders import Template
from hpctune.spec.trial.resources import Size
from hpctune.spec.values import Configuration, Value, describe, knob_variables


@dataclass(frozen=True)
class Job:
    """What a job says about itself."""

    input: Mapping[str, str]
    defaults: Mapping[str, Value]
    placeholders: Collection[str]  # of the command or template at hand
    all_knobs: bool
    launches: bool  # with {launch}, now or in another of its commands
    command: Sequence[str] = ()
    thread_options: Sequence[ThreadOption] = ()
    optional: Collection[str] = ()  # the placeholders that may be the program's own text
    goal: OwnGoal | None = None


@dataclass(frozen=True)
class Layer:
    kb: Path
    knobs: Configuration
    idle: set[str]  # the knobs that do not apply
    held: list[str]  # at the baseline, since nothing passes them on to the program
    values: dict[str, Value]  # for placeholders
    env: dict[str, str]
    doubts: list[str]
    cautions: list[str]  # warnings that pass --strict
    is_recalled: bool  # chosen by an earlier command of this job
    size: Size | None  # for {launch}
    notes: dict[str, str]  # of the choice, for later commands
    is_predicted: bool
    far: list[FarFeature]  # worth a note, but no doubt: the nearest input is what was asked for
    keeps_size: bool  # of the job, since its input is far
    wider: Configuration  # the knobs that were raised for that, beyond what was measured
    points: Points
    row: int


def choose_layer(kb: Path, points: Points, job: Job, node_type: str) -> Layer:
    """Raises BadInput if the knowledge does not serve this job."""
    summary = points.summary
    with blame(str(kb)):
        env = _job_variables(points, job)
        used = {*job.placeholders, *(name for value in env.values() for name in value.names)}
        needs_build = "build_dir" in used and summary.build_knobs is not None
        delivered = summary.passed_on_by(used)
        if summary.sizing:
            delivered |= summary.sizing.names if job.launches else knobs_set_by_job(summary.sizing)
        undelivered = [k for k in summary.knobs if k not in delivered and not job.all_knobs]
        held = undelivered if summary.baseline else []
        goal = job.goal.checked_goal(points) if job.goal else summary.goal
        ranking = Ranking(points, goal)
        remembered = JobChoice(kb, points, job.input, node_type)
        considered = candidates(ranking, node_type)
        if needs_build and not (considered := considered & _has_build(points)).any():
            raise BadInput(
                f"{{build_dir}} needs a build, and none was made on the node type '{node_type}'"
            )
        is_recalled = (settled := remembered.recall()) is not None
        if settled is None:
            runnable = partial(_runnable, points, considered, job, held)
            choice = select(ranking, considered, job.input, narrow=runnable).choice
            settled = remembered.settle(choice.row, held, job.launches)
        if settled is not None:
            if needs_build and not (settled & _has_build(points)).any():
                raise BadInput("the configuration that this job chose earlier was never built")
            choice = select(ranking, _built_if_any(points, settled)).choice

        row = choice.row
        far = far_features(points, considered, row, job.input)
        keeps_size = bool(far and remembered.launches and summary.sizing and current_allocation())
        wider = widened(points, row, job.input) if keeps_size else {}
        knobs = points.configuration(row) | wider
        values: dict[str, Value] = dict(knobs)
        variables = knob_variables(knobs)
        if build := find_build(kb, points, row):
            values["build_dir"] = variables["HPCTUNE_BUILD_DIR"] = str(build)
        elif needs_build:
            raise BadInput(f"the winner's build is no longer in {summary.builds}")
        for variable, value in env.items():
            variables[variable] = value.fill({**job.defaults, **job.input, **values})
        if THREADS in variables and (option := _contradicting(job, variables[THREADS])):
            raise BadInput(
                f"{option.written}, and this job's choice has {THREADS}={variables[THREADS]}"
            )
        sizing, measured = summary.sizing, points.input[row] | knobs
        size = size_here(sizing, measured, job.input) if sizing else None
        if sizing and not size and "launch" in job.placeholders:
            raise BadInput("the configuration that this job chose earlier does not fit here")
        if any("\0" in value for value in variables.values()):
            raise BadInput("a stored value has a NUL character")

    doubts: list[str] = []
    warnings = [
        f"{kb}: {text}" for text in (*cautions(points, row), *pruning_cautions(points, goal))
    ]
    warnings += (f"{kb}: {t}" for t in program_cautions(summary.programs, node_type, job.command))
    if job.thread_options and THREADS in env and env[THREADS].names:
        warnings.append(
            f"{kb}: {job.thread_options[0].written}, so only configurations with that {THREADS} "
            f"were considered (to tune it, write ${THREADS} there, and do not set it)"
        )
    misses = (f"{kb}: {text}; using the closest" for text in choice.misses())
    (warnings if choice.avoids_failures or keeps_size else doubts).extend(misses)
    if held and points.is_baseline[row] and not is_recalled:
        fitting = partial(launchable_rows, points, considered, job.input)
        best = select(ranking, considered, job.input, narrow=fitting).choice.row
        warnings += [f"{kb}: {text}" for text in _missed_gain(points, best, held)]
    idle = knobs.keys() - points.applying(row).keys()
    if not held and (lost := [name for name in undelivered if name not in idle]):
        doubts.append(
            f"{kb}: nothing here passes on {', '.join(lost)}, and there is no baseline to "
            "assume for that (add --all-knobs if your script does it)"
        )
    if late := [name for name in remembered.held if name not in undelivered]:
        doubts.append(
            f"{kb}: the job's first choice held {', '.join(late)} at the baseline, since nothing "
            "passed it on then; give that --all-knobs, or --hpctune-all-knobs"
        )
    if sizing and not (job.launches or is_recalled) and (tasks := guessed_tasks(sizing)):
        doubts.append(f"{kb}: the job names no --ntasks, so this choice is for {tasks} task(s)")
    missing = set(summary.input_fields) - job.input.keys()
    for name in sorted(job.input.keys() - {*summary.input_fields, *used}) if missing else ():
        doubts.append(f"{kb}: {unknown('input field', name, summary.input_fields)}")
    # An earlier command of the job may have passed on what this one does not.
    held = [name for name in held if name in remembered.held]
    return Layer(
        kb=kb,
        knobs=knobs,
        idle=idle,
        held=held,
        values=values,
        env=variables,
        doubts=doubts,
        cautions=warnings,
        is_recalled=is_recalled,
        size=size,
        notes=remembered.to_pass_on(row),
        is_predicted=not points.measured[row],
        far=far,
        keeps_size=keeps_size,
        wider=wider,
        points=points,
        row=row,
    )


def baseline_values(kb: Path, points: Points, node_type: str) -> dict[str, Value]:
    """What an untuned job may fill its placeholders with."""
    values: dict[str, Value] = dict(points.summary.baseline or {})
    # A build from another node type may use instructions that this one lacks.
    built_here = points.node_type.equals(node_type) & _has_build(points)
    rows = (points.is_baseline & built_here).nonzero()[0].tolist()
    is_for_any_input = len({points.build[row] for row in rows}) == 1
    if is_for_any_input and (build := find_build(kb, points, rows[0])):
        values["build_dir"] = str(build)
    return values


def _job_variables(points: Points, job: Job) -> dict[str, Template]:
    """The entries of [env] that mean something outside a trial."""
    ours = {*points.summary.knobs, "build_dir"}
    variables = {}
    for variable, text in points.summary.env.items():
        value = Template(text)
        missing = value.needed - ours - job.input.keys() - job.defaults.keys()
        if not missing:
            variables[variable] = value
        elif value.names & ours:
            name = min(missing)
            option = "--default" if name == "trial_dir" else "--input"
            raise BadInput(f"the variable {variable} needs {option} {name}=...")
    return variables


def _missed_gain(points: Points, best: int, held: list[str]) -> list[str]:
    """What a job that gets the baseline would have to pass on to get the winner."""
    summary, winner = points.summary, points.applying(best)
    baseline = summary.baseline or {}
    if not (missing := [n for n in held if n in winner and winner[n] != baseline[n]]):
        return []
    means = dict.fromkeys(summary.sizing.names if summary.sizing else (), "{launch}")
    means |= dict.fromkeys(summary.build_knobs or (), "{build_dir}")
    placeholders = " ".join(dict.fromkeys(means.get(name, f"{{{name}}}") for name in missing))
    variables = " ".join(f"$HPCTUNE_KNOB_{name}" for name in missing)
    return [
        f"this job gets only the baseline, since nothing here passes on {', '.join(missing)}, and "
        f"the winner is {describe(winner)}. To get it, write {placeholders} in the command of "
        f"`hpctune run` or in a deck for `hpctune render`, or use {variables} in the script and "
        "give --all-knobs (to the plugin, --hpctune-all-knobs)"
    ]


def _runnable(points: Points, considered: Mask, job: Job, held: list[str], rows: Mask) -> Mask:
    rows = suiting_rows(points, rows, job.input, job.launches)
    if held and not (rows := rows & points.at_baseline(held)).any():
        raise BadInput(
            f"nothing here passes on {', '.join(held)}, and no trial succeeded with the "
            "baseline's value for that (add --all-knobs if your script does it)"
        )
    if job.thread_options and THREADS in points.summary.env:
        rows = _agreeing(points, job, rows)
    if job.launches:
        rows = launchable_rows(points, considered, job.input, rows)
    # Such a script may use $HPCTUNE_BUILD_DIR, or {build_dir} in a later command.
    return _built_if_any(points, rows) if job.all_knobs else rows


def _agreeing(points: Points, job: Job, rows: Mask) -> Mask:
    """The rows whose OMP_NUM_THREADS is what the program's own options ask for."""
    template, agreeing = Template(points.summary.env[THREADS]), rows.copy()
    given = {**dict.fromkeys(template.names, ""), **job.defaults, **job.input}
    for row in rows.nonzero()[0].tolist():
        if option := _contradicting(job, template.fill(given | points.configuration(row))):
            agreeing[row], last = False, option
    if rows.any() and not agreeing.any():
        raise BadInput(
            f"{last.written}, and no configuration is known to have that {THREADS} "
            f"(write ${THREADS} there, and do not set it)"
        )
    return agreeing


def _contradicting(job: Job, threads: str) -> ThreadOption | None:
    return next((option for option in job.thread_options if threads not in option.counts), None)


def _has_build(points: Points) -> Mask:
    """Imported points have none, and predicted ones only that of a measured point."""
    return ~points.build.equals("")


def _built_if_any(points: Points, rows: Mask) -> Mask:
    built = rows & _has_build(points)
    return built if built.any() else rows
