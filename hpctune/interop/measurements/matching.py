"""Matches imported rows to a campaign, whose plan they do not change."""

import logging
from collections.abc import Iterable, Mapping
from functools import lru_cache

from hpctune.errors import BadInput
from hpctune.interop.measurements.rows import ABSENT, Measurements, Row
from hpctune.knowledge.records import Plan
from hpctune.spec.search_space.conditions import canonical
from hpctune.spec.search_space.knobs import Choices, Domain, declared_value, domain_of
from hpctune.spec.search_space.space import Space
from hpctune.spec.values import Configuration, Key, Value, describe, is_number, key_of

_log = logging.getLogger(__name__)


def declared_domains(plan: Plan) -> dict[str, Domain]:
    """Of the knobs and the input fields."""
    fields = {name: Choices([f[name] for f in plan.inputs]) for name in plan.summary.input_fields}
    return {name: domain_of(knob) for name, knob in plan.space.knobs.items()} | fields


def check_knobs(found: Measurements, plan: Plan) -> None:
    """A file needs no column for a knob that never applied."""
    if unnamed := [name for name in plan.summary.conditional if name not in found.knobs]:
        absent = dict.fromkeys(unnamed, ABSENT)
        shown = (plan.summary.applying(row.knobs | absent, row.input) for row in found.rows)
        if all(absent.keys().isdisjoint(knobs) for knobs in shown):
            found.knobs += unnamed
            for row in found.rows:
                row.knobs |= absent
    if set(found.knobs) != set(plan.summary.knobs):
        raise BadInput(
            f"the file's knobs are {', '.join(found.knobs)}, but the knowledge base's are "
            f"{', '.join(plan.summary.knobs)}; import it into another one"
        )


def take_declared_values(found: Measurements, plan: Plan) -> None:
    domains = declared_domains(plan)
    numeric = {n for n, value in plan.inputs[0].items() if is_number(value)}
    features = numeric - set(plan.summary.input_keys)

    @lru_cache(maxsize=None, typed=True)
    def declared(name: str, value: Value) -> Value:
        own = declared_value(domains[name], value) if name in domains else None
        if own is None and name in features and not is_number(value):
            raise BadInput(f"the campaign's input feature {name} is a number, and {value!r} is not")
        return value if own is None else own

    for row in found.rows:
        row.knobs = {name: declared(name, row.knobs[name]) for name in plan.summary.knobs}
        row.input = {name: declared(name, value) for name, value in row.input.items()}
        (row.knobs,) = canonical(plan.summary.conditional, [row.knobs], row.input)


def warn_of_misfits(found: Measurements, rows: Mapping[str, Row], plan: Plan) -> int:
    """The number of rows that give no operating point, since the campaign would not run them."""
    summary = plan.summary
    consequence = "They are stored for the search to start from, but give no operating points"
    if set(found.fields) != set(summary.input_fields):
        _log.warning(
            "the rows' input fields (%s) are not the campaign's (%s). %s; --input adds a field",
            ", ".join(found.fields) or "none",
            ", ".join(summary.input_fields) or "none",
            consequence,
        )
        return len(rows)
    for name in sorted(summary.goal.names() & set(summary.metrics) - set(found.metrics)):
        _log.warning("the file has no %s, which the campaign's goal needs", name)
    if others := [name for name in found.metrics if name not in summary.metrics]:
        _log.warning("operating points leave out what the campaign lacks: %s", ", ".join(others))
    if outside := _outside(rows.values(), plan):
        _log.warning(
            "%d row(s) lie outside the campaign's space, such as %s. %s",
            len(outside),
            describe(outside[0]),
            consequence,
        )
    return len(outside)


def _outside(rows: Iterable[Row], plan: Plan) -> list[Configuration]:
    by_input: dict[Key, list[Configuration]] = {}
    for row in rows:
        by_input.setdefault(key_of(row.input), []).append(row.knobs)
    outside = []
    for fields, configurations in by_input.items():
        inside = Space(plan.space, dict(fields)).contains(configurations).tolist()
        pairs = zip(configurations, inside, strict=True)
        outside += [knobs for knobs, is_inside in pairs if not is_inside]
    return [knobs for knobs in outside if knobs != plan.summary.baseline]
