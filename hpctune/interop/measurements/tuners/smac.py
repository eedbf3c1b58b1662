"""SMAC's runhistory.json, of versions 1 and 2."""

from typing import Any

from msgspec import Struct

from hpctune.errors import BadInput
from hpctune.interop.measurements.documents import shaped
from hpctune.interop.measurements.names import Names
from hpctune.interop.measurements.outcomes import Outcome, outcome_of
from hpctune.interop.measurements.rows import Measurements
from hpctune.interop.measurements.tuners.runs import Run, measurements_of

_STATUSES = ("RUNNING", "SUCCESS", "CRASHED", "TIMEOUT", "MEMORYOUT")  # by their numbers


class _Trial(Struct):
    config_id: int
    instance: str | None
    budget: float | None
    cost: Any
    status: Any


class _History(Struct):
    data: list[Any]
    configs: dict[str, dict[str, Any]]


def read_smac(document: object, names: Names) -> Measurements:
    history = shaped(document, _History)
    trials = [_trial(entry, f"data[{number}]") for number, entry in enumerate(history.data)]
    full_budget = max((trial.budget or 0 for trial in trials), default=0)
    runs = []
    for number, trial in enumerate(trials):
        where = f"data[{number}]"
        if (knobs := history.configs.get(str(trial.config_id))) is None:
            raise BadInput(f"{where}: the file has no configuration {trial.config_id}")
        costs = trial.cost if isinstance(trial.cost, list) else [trial.cost]
        metrics = {f"cost_{at}" if len(costs) > 1 else "cost": c for at, c in enumerate(costs)}
        fields = {} if trial.instance is None else {"instance": trial.instance}
        run = Run(where, knobs, metrics, fields)
        run.outcome, run.reason = _outcome(trial.status, where)
        if run.outcome == "ok" and (trial.budget or 0) < full_budget:
            run.outcome, run.reason = "pruned", "it ran with a part of the budget"
        runs.append(run)
    found = measurements_of("smac", runs, names)
    found.names_goal = True
    return found


def _trial(entry: object, where: str) -> _Trial:
    match entry:
        case [[config_id, instance, _, budget], [cost, _, status, *_]] | [
            config_id,
            instance,
            _,
            budget,
            cost,
            *_,
            status,
            _,
            _,
            _,
        ]:
            values = (config_id, instance, budget, cost, status)
            entry = dict(zip(_Trial.__struct_fields__, values, strict=True))
    return shaped(entry, _Trial, where)


def _outcome(status: object, where: str) -> tuple[Outcome, str]:
    match status:
        case {"__enum__": str(name)}:
            word = name.rpartition(".")[2]
        case int() if 0 <= status < len(_STATUSES):
            word = _STATUSES[status]
        case _:
            raise BadInput(f"{where}: the status is not one that SMAC writes")
    outcome = "ok" if word == "DONOTADVANCE" else outcome_of(word) or "failed"
    return outcome, "" if outcome == "ok" else f"the file says {word!a}"
