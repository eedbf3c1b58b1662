"""T1, the description of a tuning problem that Kernel Tuner and KTT read."""

import math
from typing import Any

from msgspec import Struct, field

from hpctune.errors import BadInput, blame
from hpctune.interop.descriptions.draft import Draft
from hpctune.interop.descriptions.python_values import python_values
from hpctune.interop.measurements.documents import as_value, shaped
from hpctune.interop.measurements.names import KNOB
from hpctune.spec.schema import MAX_BUDGET
from hpctune.spec.search_space.knobs import Choices, declared_value
from hpctune.spec.values import Configuration, Value, describe, distinct


class _Parameter(Struct, rename="pascal"):
    name: str
    values: str | list[Any]
    default: Any = None


class _Condition(Struct, rename="pascal"):
    expression: str


class _Space(Struct, rename="pascal"):
    tuning_parameters: list[_Parameter]
    conditions: list[_Condition] = []


class _Budget(Struct, rename="pascal"):
    type: str
    budget_value: float


class _General(Struct, rename="pascal"):
    benchmark_name: str = ""


class _T1File(Struct, rename="pascal"):
    configuration_space: _Space
    general: _General = field(default_factory=_General)
    budget: list[_Budget] | _Budget = []


def from_t1(document: object, name: str) -> Draft:
    file = shaped(document, _T1File)
    draft = Draft(file.general.benchmark_name or name, goal={"minimize": "time"})
    defaults: Configuration = {}
    parameters = file.configuration_space.tuning_parameters
    for number, parameter in enumerate(parameters):
        if parameter in parameters[:number]:  # real files repeat one
            continue
        with blame(f"ConfigurationSpace.TuningParameters[{number}] ({parameter.name})"):
            knob = draft.add_name(KNOB, parameter.name)
            values = draft.knobs[knob] = _values(parameter)
            if (default := _default(parameter, values)) is not None:
                defaults[knob] = default
    for condition in file.configuration_space.conditions:
        draft.restrict(condition.expression)
    if any(parameter.default is not None for parameter in parameters):
        _set_baseline(draft, defaults)
    _set_budget(draft, file.budget if isinstance(file.budget, list) else [file.budget])
    others = shaped(document, dict[str, Any]).keys() - {"ConfigurationSpace", "General", "Budget"}
    if others:
        draft.notes.append(
            f"left out {', '.join(sorted(others))}: hpctune has its own search, and times a "
            "command, which has to build and launch the kernel"
        )
    return draft


def _values(parameter: _Parameter) -> tuple[Value, ...]:
    with blame("Values"):
        written = parameter.values
        listed = python_values(written) if isinstance(written, str) else written
        if not listed:
            raise BadInput("a knob needs at least one value")
    return distinct([as_value(item, "Values") for item in listed])


def _default(parameter: _Parameter, values: tuple[Value, ...]) -> Value | None:
    if parameter.default is None:
        return values[0] if len(values) == 1 else None
    default = as_value(parameter.default, "Default")
    if isinstance(default, tuple) and len(default) == 1 and default not in values:
        default = default[0]
    own = declared_value(Choices(values), default)
    return default if own is None else own


def _set_baseline(draft: Draft, defaults: Configuration) -> None:
    space = draft.space()
    if lacking := [knob for knob in draft.knobs if knob not in defaults]:
        draft.notes.append(f"there is no baseline, for lack of a default for {', '.join(lacking)}")
    elif odd := {k: v for k, v in defaults.items() if space.domains[k].index(v) is None}:
        draft.notes.append(f"there is no baseline: the default {describe(odd)} is not in Values")
    elif not space.allows([defaults])[0]:
        draft.notes.append(f"there is no baseline: the conditions forbid {describe(defaults)}")
    else:
        draft.settings["baseline"] = defaults


def _set_budget(draft: Draft, budgets: list[_Budget]) -> None:
    counts = []
    for number, budget in enumerate(budgets):
        if not 0 < budget.budget_value < math.inf:
            raise BadInput(f"Budget[{number}].BudgetValue must be a number above 0")
        if budget.type == "ConfigurationCount":
            counts.append(budget.budget_value)
        elif budget.type == "ConfigurationFraction":
            counts.append(min(budget.budget_value, 1) * min(draft.space().size, 2**1000))
        elif budget.type == "TuningDuration":
            draft.search["max_node_hours"] = budget.budget_value / 3600
        else:
            draft.notes.append(f"left out the budget {budget.type}")
    if counts:
        draft.search["budget"] = max(1, round(min(*counts, MAX_BUDGET)))
