"""Layers knowledge bases into the values and variables of one job."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hpctune.errors import BadInput, HpctuneError
from hpctune.knowledge.points_file import read_points
from hpctune.launch.layer import Job, Layer, baseline_values, choose_layer
from hpctune.spec.values import Value, describe

_log = logging.getLogger(__name__)


@dataclass
class Tuning:
    values: dict[str, Value] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)


def knowledge_bases(named: Sequence[str]) -> list[Path]:
    paths = named or os.environ.get("HPCTUNE_KB", "").split(":")
    return [Path(path) for path in dict.fromkeys(paths) if path]


def tune(kbs: Sequence[Path], job: Job, strict: bool) -> Tuning:
    """Never fails the job, except under `strict` or for a placeholder with no value.

    Says what it applied in one line, and whatever went wrong in one warning.
    """
    layers: list[Layer] = []
    baselines: dict[str, Value] = {}
    problems = [] if kbs else ["no knowledge base given (--kb or HPCTUNE_KB)"]
    for kb in kbs:
        try:
            points = read_points(kb)
            baselines = baseline_values(kb, points) | baselines
            # A configuration is applied whole, so a layer that overlaps is only a fallback.
            if not any(layer.knobs.keys() & set(points.summary.knobs) for layer in layers):
                layer = choose_layer(kb, points, job)
                if not any(_conflict(layer, earlier) for earlier in layers):
                    layers.append(layer)
                    problems += layer.doubts
        except BadInput as error:
            problems.append(str(error))
        except Exception as error:  # whatever a file holds, the job has to run
            problems.append(f"{kb} is unusable: {error!r}")

    if problems and strict:
        raise HpctuneError("; ".join(problems) + " (--strict)")
    tuning = Tuning(baselines | dict(job.defaults) | dict(job.input))
    for layer in reversed(layers):
        tuning.values |= layer.values
        tuning.env |= layer.env
    if problems:
        warning = "; ".join(problems) + ("" if layers else "; running untuned")
        _log.warning("%s", " ".join(warning.splitlines()))
    for name in sorted(set(job.placeholders) - tuning.values.keys()):
        raise BadInput(
            f"the placeholder {{{name}}} has no value; give --input {name}=... or "
            f"--default {name}=..., or write {{{{{name}}}}} for literal braces"
        )
    if layers:
        _log.info("%s", _applied(layers, tuning))
    return tuning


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
