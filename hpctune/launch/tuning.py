"""Layers knowledge bases into the values and variables of one job."""

import json
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hpctune import machine
from hpctune.errors import BadInput, HpctuneError
from hpctune.knowledge.records import Verdict
from hpctune.knowledge.selection.own_goal import OwnGoal
from hpctune.knowledge.storage.experts import read_experts
from hpctune.knowledge.storage.points_file import read_points_if_any
from hpctune.knowledge.storage.verdicts import read_verdicts
from hpctune.launch import job_cache
from hpctune.launch.allocation_fit import launch_value, size_here
from hpctune.launch.containers import container_variables, overridden
from hpctune.launch.job_size import idle_nodes
from hpctune.launch.layer import Job, Layer, baseline_values, choose_layer
from hpctune.launch.request import Request
from hpctune.launch.thread_options import ThreadOption, thread_options
from hpctune.launch.threads.policy import plan_threads
from hpctune.learning.threads.models import ThreadModels
from hpctune.shared_storage import fresh
from hpctune.spec.trial.launch_placeholder import launch_variables
from hpctune.spec.trial.placeholders import Placeholders, Template
from hpctune.spec.trial.sizes import Sizing
from hpctune.spec.values import Value, describe, from_text

_log = logging.getLogger(__name__)
_NONE = Template("")


@dataclass
class Tuning:
    values: dict[str, Value] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    stored: set[str] = field(default_factory=set)  # the variables that come from a campaign
    cautions: list[str] = field(default_factory=list)  # warnings that pass --strict
    layers: Sequence[Layer] = ()

    @property
    def campaigns_env(self) -> dict[str, str]:
        return {name: value for name, value in self.env.items() if name in self.stored}

    def start_programs_with(self, threading: Mapping[str, str]) -> list[str]:
        """Adds the thread library's variables, and those for containers. Returns problems."""
        for_program = self.campaigns_env
        preloads = for_program.get("LD_PRELOAD", "")
        for_program |= threading
        self.env |= {**threading, **container_variables(for_program, os.environ, preloads)}
        return overridden(for_program, {**os.environ, **self.env})


def tune(
    request: Request,
    placeholders: Placeholders = _NONE,
    starts_programs: bool = True,
    node_type: Callable[[], str] | None = None,
    command: Sequence[str] = (),
    options: Sequence[ThreadOption] = (),
) -> Tuning:
    """Never fails the job, except under `strict` or for a placeholder with no value.

    Says what it applied in one line, and whatever went wrong in one warning. `node_type` tells
    that of the nodes to be tuned, if this is not one of them. `options` are those of a script.
    """
    kbs = [Path(kb) for kb in dict.fromkeys(request.kbs)]
    job, known = _job(request, placeholders, command), _Knowledge()
    options = [*options, *thread_options(command)] if kbs else ()
    # A strict job is not to fail for an option with which it may well run.
    job = replace(job, thread_options=[o for o in options if o.is_fatal or not request.strict])
    try:
        known.node_type = (node_type or machine.node_type)()
    except BadInput as error:
        known.problems.append(str(error))
    else:
        for kb in kbs:
            known.add(kb, job)
    tuning = known.tuning(job, request.launcher)
    applied, problems = known.applied(tuning), known.problems
    if starts_programs:
        inherited = {**os.environ, **tuning.env}
        plan = plan_threads(request, kbs, known.checks, known.experts, inherited, known.node_type)
        applied += filter(None, [plan.applied])
        problems += plan.problems + tuning.start_programs_with(plan.env)
    expects_knobs = job.all_knobs or placeholders.needed - job.input.keys() - {"launch"}
    if not kbs and (expects_knobs or not starts_programs):
        problems.append("no knowledge base given (--kb or HPCTUNE_KB)")
    elif expects_knobs and not known.layers and not problems:
        problems.append(f"{kbs[0]} holds thread data, but no campaign")

    if problems and request.strict:
        raise HpctuneError("; ".join(problems) + " (--strict)")
    known.tell(
        job, tuning, applied, problems + ["running untuned"] * bool(problems and not applied)
    )
    return tuning


def tune_for_check(kb: Path, request: Request, placeholders: Placeholders) -> Tuning:
    """A check runs the program as a job would: with the winner of the campaign, if there is one."""
    job, known = _job(request, placeholders), _Knowledge(machine.node_type())
    if fresh(kb).exists() and read_points_if_any(kb) is not None:
        known.add(kb, job)
    tuning = known.tuning(job, request.launcher)
    applied = known.applied(tuning)
    known.tell(job, tuning, applied, known.problems + tuning.start_programs_with({}))
    return tuning


@dataclass
class _Knowledge:
    node_type: str = ""
    layers: list[Layer] = field(default_factory=list)
    baselines: dict[str, Value] = field(default_factory=dict)
    checks: dict[Path, list[Verdict] | None] = field(default_factory=dict)  # of those that opened
    experts: dict[str, list[ThreadModels]] = field(default_factory=dict)  # by node type
    sizing: Sizing | None = None  # of the first campaign that has one
    problems: list[str] = field(default_factory=list)

    def add(self, kb: Path, job: Job) -> None:
        try:
            points = read_points_if_any(kb)
            self.checks[kb] = read_verdicts(kb)
            self._add_experts(kb)
            if points is None:
                return
            self.baselines = baseline_values(kb, points, self.node_type) | self.baselines
            self.sizing = self.sizing or points.summary.sizing
            # A configuration is applied whole, so a layer that overlaps is only a fallback.
            if not any(layer.knobs.keys() & set(points.summary.knobs) for layer in self.layers):
                layer = choose_layer(kb, points, job, self.node_type)
                if not any(_conflict(layer, earlier) for earlier in self.layers):
                    self.layers.append(layer)
                    self.problems += layer.doubts
        except BadInput as error:
            self.problems.append(str(error))
        except Exception as error:  # whatever a file holds, the job has to run
            self.problems.append(f"{kb} is unusable: {error!r}")

    def _add_experts(self, kb: Path) -> None:
        """Their damage does not spoil the rest."""
        try:
            if not (stored := read_experts(kb)):
                return
            for node_type, models in stored.items():
                self.experts.setdefault(node_type, []).append(models)
        except BadInput as error:
            self.problems.append(f"{error}; its experts are not used")
        self.checks[kb] = self.checks[kb] or []  # it holds thread data

    def tuning(self, job: Job, launcher: str | None) -> Tuning:
        tuning = Tuning(self.baselines | dict(job.defaults) | dict(job.input), layers=self.layers)
        for layer in reversed(self.layers):
            tuning.values |= layer.values
            tuning.env |= layer.env
        tuning.stored = set(tuning.env)
        if notes := {name: text for layer in self.layers for name, text in layer.notes.items()}:
            tuning.env[job_cache.VARIABLE] = json.dumps(job_cache.inherited_notes() | notes)
        size = next((layer.size for layer in self.layers if layer.size), None)
        if "launch" in job.placeholders and (size or "launch" not in tuning.values):
            if self.sizing and not size:  # as the baseline or the defaults would run
                texts = {name: v for name, v in job.defaults.items() if isinstance(v, str)}
                size = size_here(self.sizing, tuning.values, texts | dict(job.input))
            tuning.values["launch"] = launch_value(launcher, size, tuning.values)
            tuning.env |= launch_variables(size, {**os.environ, **tuning.env}) if size else {}
        tuning.cautions += idle_nodes(size) if job.launches else []
        return tuning

    def applied(self, tuning: Tuning) -> list[str]:
        return [_applied(self.layers, tuning)] if self.layers else []

    def tell(self, job: Job, tuning: Tuning, applied: list[str], problems: list[str]) -> None:
        cautions = [text for layer in self.layers for text in layer.cautions] + tuning.cautions
        missing = set(job.placeholders) - tuning.values.keys()
        if problems and not self.layers and (left := sorted(missing.intersection(job.optional))):
            problems = [*problems, f"{{{left[0]}:...}} stays as written, since it has no --default"]
        if warnings := cautions + problems:
            _log.warning("%s", " ".join("; ".join(warnings).splitlines()))
        for name in sorted(missing.difference(job.optional)):
            raise BadInput(
                f"the placeholder {{{name}}} has no value; give --input {name}=... or "
                f"--default {name}=..., or write {{{{{name}}}}} for literal braces"
            )
        if applied:
            _log.info("%s", "; ".join(applied))


def _job(request: Request, placeholders: Placeholders, command: Sequence[str] = ()) -> Job:
    lists = {name: from_text(text) for name, text in request.defaults.items()}
    defaults = request.defaults | {name: v for name, v in lists.items() if isinstance(v, tuple)}
    launches = "launch" in placeholders.names or request.launcher is not None
    job = Job(request.fields, defaults, placeholders.names, request.all_knobs, launches, command)
    if request.has_goal:
        own = OwnGoal(
            minimize=request.minimize,
            maximize=request.maximize,
            subject_to=request.subject_to or None,
        )
        job = replace(job, goal=own)
    return replace(job, optional=placeholders.names - placeholders.needed)


def _conflict(first: Layer, second: Layer) -> bool:
    return any(second.env.get(variable, value) != value for variable, value in first.env.items())


def _applied(layers: list[Layer], tuning: Tuning) -> str:
    parts = []
    for layer in layers:
        shown = {name: value for name, value in layer.knobs.items() if name not in layer.idle}
        chosen = {name: value for name, value in shown.items() if name not in layer.held}
        parts.append(f"applied {describe(chosen) or 'no knob'} from {layer.kb}")
        if layer.is_predicted:
            parts[-1] += " (predicted, not measured)"
        if layer.is_recalled:
            parts[-1] += ", as chosen earlier in this job"
        parts += map(str, layer.far)
        if layer.wider:
            parts.append(f"so the job keeps its size, with {describe(layer.wider)} not measured")
        elif layer.keeps_size:
            parts.append("so only the largest sizes that fit the job were considered")
        if held := describe({name: shown[name] for name in layer.held if name in shown}):
            parts.append(f"assumed the baseline's {held}, which nothing here passes on")
    replaced: dict[str, Value] = {
        variable: os.environ[variable]
        for variable, value in tuning.env.items()
        if os.environ.get(variable, value) != value and not variable.startswith("HPCTUNE_")
    }
    return "; ".join([*parts, f"replaced {describe(replaced)}"] if replaced else parts)
