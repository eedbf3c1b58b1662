"""The plan of a knowledge base that holds imports and no campaign."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from hpctune.errors import BadInput, unknown
from hpctune.interop.measurements.absent_knobs import conditions_of
from hpctune.interop.measurements.rows import Measurements, Row
from hpctune.knowledge.records import IMPORTED, Observation, Plan, Summary
from hpctune.spec.goal import Goal, check_goal
from hpctune.spec.schema import Comparison
from hpctune.spec.search_space.conditions import canonical
from hpctune.spec.search_space.space import SpaceDefinition
from hpctune.spec.values import Input, Key, Value, is_number, is_textual, key_of

_log = logging.getLogger(__name__)
# Commands, builds and programs are left behind: they are files of another user.
_CARRIED = ("baseline", "env", "sizing", "states", "reaction")


@dataclass(frozen=True)
class PlanOptions:
    """Settings that a campaign file would give, and a file of measurements cannot."""

    goal: Goal | None = None
    input_keys: Sequence[str] = ()
    comparisons: Mapping[str, Comparison] = field(default_factory=dict)


def widened_plan(
    earlier: Summary | None,
    found: Measurements,
    rows: Sequence[Row | Observation],
    options: PlanOptions,
    name: str,
) -> Plan:
    """For all rows, old and new. It has yet to be given its id and time."""
    knobs = earlier.knobs if earlier else tuple(found.knobs)
    fields = earlier.input_fields if earlier else tuple(found.fields)
    metrics = tuple(dict.fromkeys([*(earlier.metrics if earlier else ()), *found.metrics]))
    if set(found.fields) != set(fields):
        raise BadInput(
            f"the rows' input fields ({', '.join(found.fields) or 'none'}) are not those of the "
            f"earlier imports ({', '.join(fields) or 'none'}); add one with --input, or import "
            "into another knowledge base"
        )
    if not metrics:
        raise BadInput("the file has no metric")

    settings = earlier or found.summary  # a colleague's knowledge base brings its own
    named = [row.knobs | row.input for row in rows]
    conditional = conditions_of(named, knobs, settings.conditional if settings else {})
    named = canonical(conditional, named, {})
    inputs: dict[Key, Input] = {}
    configurations: dict[Key, set[tuple[Value, ...]]] = {}
    for row, own in zip(rows, named, strict=True):
        key = key_of(row.input)
        inputs.setdefault(key, row.input)
        configurations.setdefault(key, set()).add(tuple(map(own.__getitem__, knobs)))
    values = {knob: _distinct(own[knob] for own in named) for knob in knobs}

    for key_name in (key_name for key_name in options.input_keys if key_name not in fields):
        raise unknown("input field", key_name, fields)
    keys = {*options.input_keys, *(settings.input_keys if settings else ())}
    keys |= {n for given in inputs.values() for n, value in given.items() if not is_number(value)}
    features = [n for n in fields if n not in keys]
    for feature in (feature for feature in options.comparisons if feature not in features):
        raise unknown("input feature", feature, features)
    comparisons = {**(settings.input_comparisons if settings else {}), **options.comparisons}

    goal = options.goal or (settings.goal if settings else _first_goal(found))
    baseline = settings.baseline if settings else None
    textual = [knob for knob in knobs if is_textual(values[knob])]
    check_goal(goal, [*metrics, *knobs], fields, textual, has_baseline=baseline is not None)
    summary = Summary(
        name=earlier.name if earlier else found.name or name,
        revision=IMPORTED,
        command="",
        knobs=knobs,
        metrics=metrics,
        goal=goal,
        input_fields=fields,
        input_keys=tuple(n for n in fields if n in keys),
        input_comparisons={n: way for n, way in comparisons.items() if n in features},
        input_distance=settings.input_distance if settings else found.distance,
        conditional=conditional,
    )
    if settings:
        summary = replace(summary, **{name: getattr(settings, name) for name in _CARRIED})
    return Plan(
        id="",
        time=0,
        summary=summary,
        space=SpaceDefinition(knobs=dict(values), conditional=conditional),
        inputs=tuple(inputs.values()),
        planned=tuple(map(len, configurations.values())),
        digests={},
    )


def _first_goal(found: Measurements) -> Goal:
    objective = found.metrics[0]
    if found.is_maximized:
        return Goal(maximize=objective)
    if not found.names_goal and objective != "time":
        _log.warning(
            "the file does not say what is better, so the goal is to minimize %s; import it "
            "again with --minimize or --maximize for another",
            objective,
        )
    return Goal(minimize=objective)


def _distinct(column: Iterable[Value]) -> tuple[Value, ...]:
    values = list(dict.fromkeys(column))
    return tuple(sorted(values) if all(map(is_number, values)) else values)
