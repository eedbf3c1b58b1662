"""Layers knowledge bases into the values and variables of one job."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hpctune.errors import BadInput, HpctuneError
from hpctune.knowledge.points_file import read_points_if_any
from hpctune.knowledge.records import Verdict
from hpctune.knowledge.verdicts import read_verdicts
from hpctune.launch.layer import Job, Layer, baseline_values, choose_layer
from hpctune.launch.threads import ThreadRequest, plan_threads
from hpctune.spec.values import Value, describe

_log = logging.getLogger(__name__)


@dataclass
class Tuning:
    values: dict[str, Value] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)


def knowledge_bases(named: Sequence[str]) -> list[Path]:
    paths = named or os.environ.get("HPCTUNE_KB", "").split(":")
    return [Path(path) for path in dict.fromkeys(paths) if path]


def tune(
    kbs: Sequence[Path], job: Job, strict: bool, threads: ThreadRequest | None = None
) -> Tuning:
    """Never fails the job, except under `strict` or for a placeholder with no value.

    Says what it applied in one line, and whatever went wrong in one warning. Without `threads`,
    no thread policy is set.
    """
    known = _Knowledge()
    for kb in kbs:
        known.add(kb, job)
    tuning = known.tuning(job)
    applied, problems = known.applied(tuning), known.problems
    if threads:
        plan = plan_threads(threads, kbs, known.checks, {**os.environ, **tuning.env})
        tuning.env |= plan.env
        applied += filter(None, [plan.applied])
        problems += plan.problems
    expects_knobs = job.all_knobs or set(job.placeholders) - job.input.keys()
    if not kbs and (expects_knobs or not threads):
        problems.append("no knowledge base given (--kb or HPCTUNE_KB)")
    elif expects_knobs and not known.layers and not problems:
        problems.append(f"{kbs[0]} holds thread checks, but no campaign")

    if problems and strict:
        raise HpctuneError("; ".join(problems) + " (--strict)")
    if problems:
        warning = "; ".join(problems) + ("" if applied else "; running untuned")
        _log.warning("%s", " ".join(warning.splitlines()))
    _require_values(job, tuning)
    if applied:
        _log.info("%s", "; ".join(applied))
    return tuning


def tune_for_check(kb: Path, job: Job) -> Tuning:
    """A check runs the program as a job would: with the winner of the campaign, if there is one."""
    known = _Knowledge()
    if kb.exists() and read_points_if_any(kb) is not None:
        known.add(kb, job)
    tuning = known.tuning(job)
    if known.problems:
        _log.warning("%s", "; ".join(known.problems))
    _require_values(job, tuning)
    if known.layers:
        _log.info("%s", "; ".join(known.applied(tuning)))
    return tuning


@dataclass
class _Knowledge:
    layers: list[Layer] = field(default_factory=list)
    baselines: dict[str, Value] = field(default_factory=dict)
    checks: dict[Path, list[Verdict] | None] = field(default_factory=dict)  # of those that opened
    problems: list[str] = field(default_factory=list)

    def add(self, kb: Path, job: Job) -> None:
        try:
            points = read_points_if_any(kb)
            self.checks[kb] = read_verdicts(kb)
            if points is None:
                return
            self.baselines = baseline_values(kb, points) | self.baselines
            # A configuration is applied whole, so a layer that overlaps is only a fallback.
            if not any(layer.knobs.keys() & set(points.summary.knobs) for layer in self.layers):
                layer = choose_layer(kb, points, job)
                if not any(_conflict(layer, earlier) for earlier in self.layers):
                    self.layers.append(layer)
                    self.problems += layer.doubts
        except BadInput as error:
            self.problems.append(str(error))
        except Exception as error:  # whatever a file holds, the job has to run
            self.problems.append(f"{kb} is unusable: {error!r}")

    def tuning(self, job: Job) -> Tuning:
        tuning = Tuning(self.baselines | dict(job.defaults) | dict(job.input))
        for layer in reversed(self.layers):
            tuning.values |= layer.values
            tuning.env |= layer.env
        return tuning

    def applied(self, tuning: Tuning) -> list[str]:
        return [_applied(self.layers, tuning)] if self.layers else []


def _require_values(job: Job, tuning: Tuning) -> None:
    for name in sorted(set(job.placeholders) - tuning.values.keys()):
        raise BadInput(
            f"the placeholder {{{name}}} has no value; give --input {name}=... or "
            f"--default {name}=..., or write {{{{{name}}}}} for literal braces"
        )


def _conflict(first: Layer, second: Layer) -> bool:
    return any(second.env.get(variable, value) != value for variable, value in first.env.items())


def _applied(layers: list[Layer], tuning: Tuning) -> str:
    parts = []
    for layer in layers:
        chosen = {name: value for name, value in layer.knobs.items() if name not in layer.held}
        parts.append(f"applied {describe(chosen) or 'no knob'} from {layer.kb}")
        if layer.is_recalled:
            parts[-1] += ", as chosen earlier in this job"
        if layer.held:
            held = describe({name: layer.knobs[name] for name in layer.held})
            parts.append(f"assumed the baseline's {held}, which nothing here passes on")
    replaced: dict[str, Value] = {
        variable: os.environ[variable]
        for variable, value in tuning.env.items()
        if os.environ.get(variable, value) != value and not variable.startswith("HPCTUNE_")
    }
    return "; ".join([*parts, f"replaced {describe(replaced)}"] if replaced else parts)
