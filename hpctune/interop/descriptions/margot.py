"""mARGOt's description of an application."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from msgspec import Struct, field

from hpctune.errors import BadInput, blame, unknown
from hpctune.interop.descriptions.agora import Pairs, set_agora
from hpctune.interop.descriptions.draft import Draft
from hpctune.interop.descriptions.requirements import State, set_goal
from hpctune.interop.measurements.documents import as_value, shaped
from hpctune.interop.measurements.names import FIELD, KNOB, METRIC
from hpctune.interop.measurements.point_lists import chosen_block
from hpctune.spec.search_space.knobs import Knob, Range
from hpctune.spec.trial.metrics import BUILT_IN_METRICS
from hpctune.spec.values import Value, as_text, distinct, from_text, is_number


class _Knob(Struct):
    name: str
    type: str = ""
    values: list[Any] = []
    range: list[Any] | None = None


class _Metric(Struct):
    name: str
    reactive_inertia: int = 0
    prediction_plugin: str = ""
    prediction_parameters: Pairs = []


class _Feature(Struct):
    name: str
    comparison: str = "-"


class _Block(Struct):
    name: str
    knobs: list[_Knob] = []
    metrics: list[_Metric] = []
    features: list[_Feature] = []
    feature_distance: str = "euclidean"
    agora: dict[str, Any] | None = None
    states: list[State] = field(default_factory=list, name="extra-functional_requirements")


class _File(Struct):
    blocks: list[_Block]
    name: str = ""
    application: str = ""  # the name, in older files


def from_margot(
    document: object, block_name: str | None, state: str | None, fields: Mapping[str, str]
) -> Draft:
    file = shaped(document, _File)
    names = [block.name for block in file.blocks]
    number = names.index(chosen_block(names, block_name))
    block, application = file.blocks[number], file.name or file.application
    draft = Draft(application if application and len(names) == 1 else block.name)
    with blame(f"blocks[{number}]"):
        for at, knob in enumerate(block.knobs):
            with blame(f"knobs[{at}] ({knob.name})"):
                draft.knobs[draft.add_name(KNOB, knob.name)] = _knob(knob)
        _set_input(draft, block, fields)
        _set_metrics(draft, block.metrics)
        set_goal(draft, block.states, state)
        if block.agora is not None:
            set_agora(
                draft, block.agora, [metric.prediction_parameters for metric in block.metrics]
            )
    return draft


def _knob(knob: _Knob) -> Knob:
    if knob.values:
        return distinct([_typed(value, knob.type, "values") for value in knob.values])
    if knob.range is None:
        raise BadInput("give the knob values or a range")
    bounds = [_typed(bound, knob.type, "range") for bound in knob.range]
    if len(bounds) not in (2, 3) or not all(map(is_number, bounds)):
        raise BadInput("a range is [min, max] or [min, max, step], in numbers")
    low, high, step = (Fraction(str(bound)) for bound in [*bounds, 1][:3])
    if step <= 0 or high <= low:
        raise BadInput("the range is empty: it leaves out its max, and its step must be above 0")
    last = low + (math.ceil((high - low) / step) - 1) * step
    kind = int if all(isinstance(bound, int) for bound in bounds) else float
    return Range(
        min=kind(low), max=kind(last), step=None if step == 1 and kind is int else kind(step)
    )


def _typed(content: object, declared: str, key: str) -> Value:
    """mARGOt reads every value as text, and then as its knob's C++ type."""
    value = as_value(content, key)
    if not declared or "string" in declared:
        return as_text(value) if declared else value
    value = from_text(value) if isinstance(value, str) else value
    if declared in ("bool", "char"):
        return value
    if not is_number(value) or ("int" in declared and value != int(value)):
        raise BadInput(f"{key}: {content!r} is no {declared}")
    if declared.endswith(("float", "double")):
        return float(value)
    return int(value) if value == int(value) else value


def _set_input(draft: Draft, block: _Block, given: Mapping[str, str]) -> None:
    features = [feature.name for feature in block.features]
    for name in sorted(given.keys() - set(features)):
        raise unknown("feature", name, features)
    comparisons = {}
    for feature in block.features:
        name = draft.add_name(FIELD, feature.name)
        draft.input[name] = from_text(given.get(feature.name, "1"))
        if (way := feature.comparison.lower()) in ("le", "ge"):
            comparisons[name] = way
        elif way not in ("-", ""):
            raise BadInput(f"features ({name}): {unknown('comparison', way, ('le', 'ge', '-'))}")
    if comparisons:
        draft.settings["input_comparisons"] = comparisons
    if features:
        distances = ("euclidean", "normalized")
        if (distance := block.feature_distance.lower() or "euclidean") not in distances:
            raise unknown("feature_distance", distance, distances)
        draft.settings["input_distance"] = distance
    if made_up := [name for name in features if name not in given]:
        draft.notes.append(
            f"the file gives no values for {', '.join(made_up)}; replace the 1 under [[inputs]], "
            "and add such a table for each input to measure"
        )


def _set_metrics(draft: Draft, metrics: list[_Metric]) -> None:
    for metric in metrics:
        name = draft.add_name(METRIC, metric.name)
        if name in BUILT_IN_METRICS:
            unit = "bytes" if name == "max_rss" else "seconds"
            draft.notes.append(f"hpctune measures {name} itself, for the whole command, in {unit}")
        else:
            draft.metrics[name] = rf"\b{name}\s*[=:]\s*(\S+)"
    if draft.metrics:
        draft.notes.append(
            "there are no monitors: have the program print lines such as "
            f"'{next(iter(draft.metrics))} = 1.5', or change the patterns under [metrics]"
        )
    if reactive := [metric.name for metric in metrics if metric.reactive_inertia]:
        draft.notes.append(f"left out the reactive_inertia of {', '.join(reactive)}")
    if plugins := sorted({metric.prediction_plugin for metric in metrics} - {""}):
        draft.notes.append(
            f"left out the prediction_plugin {', '.join(plugins)}; each metric's model is chosen "
            "by cross-validation"
        )
