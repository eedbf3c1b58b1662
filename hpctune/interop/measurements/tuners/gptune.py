"""GPTune's history database. Its task parameters are the input."""

from typing import Any

from msgspec import Struct

from hpctune.interop.measurements.documents import shaped
from hpctune.interop.measurements.names import Names
from hpctune.interop.measurements.rows import Measurements
from hpctune.interop.measurements.tuners.runs import Run, measurements_of


class _Evaluation(Struct):
    tuning_parameter: dict[str, Any]
    task_parameter: dict[str, Any] = {}
    evaluation_result: dict[str, Any] = {}
    output: dict[str, Any] = {}  # its name in early versions
    machine_configuration: dict[str, Any] = {}


class _History(Struct):
    func_eval: list[_Evaluation]


def read_gptune(document: object, names: Names) -> Measurements:
    evaluations = shaped(document, _History).func_eval
    machines = [str(each.machine_configuration.get("machine_name", "")) for each in evaluations]
    has_several = len(set(machines)) > 1
    runs = []
    for number, (each, machine) in enumerate(zip(evaluations, machines, strict=True)):
        results = each.evaluation_result or each.output
        fields = each.task_parameter | ({"machine": machine} if has_several else {})
        run = Run(f"func_eval[{number}]", each.tuning_parameter, results, fields)
        if all(value is None for value in results.values()):  # proposed, and not yet run
            run.outcome = "unfinished"
        runs.append(run)
    found = measurements_of("gptune", runs, names)
    found.names_goal = True
    return found
