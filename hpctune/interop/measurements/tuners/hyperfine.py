"""What hyperfine writes with --export-json. Each of its runs is an observation."""

from typing import Any

from msgspec import Struct

from hpctune.errors import BadInput
from hpctune.interop.measurements.documents import shaped
from hpctune.interop.measurements.names import Names
from hpctune.interop.measurements.rows import Measurements
from hpctune.interop.measurements.tuners.runs import Run, measurements_of
from hpctune.spec.values import from_text


class _Result(Struct):
    command: str
    times: list[Any]
    exit_codes: list[int | None] | None = None  # null after a signal
    parameters: dict[str, str] = {}


class _Export(Struct):
    results: list[_Result]


def read_hyperfine(document: object, names: Names) -> Measurements:
    results = shaped(document, _Export).results
    settings = {tuple(sorted(result.parameters.items())) for result in results}
    needs_command = len(settings) < len(results) or () in settings
    runs = []
    for number, result in enumerate(results):
        where = f"results[{number}]"
        knobs = {name: from_text(text) for name, text in result.parameters.items()}
        knobs |= {"command": result.command} if needs_command else {}
        codes = result.exit_codes or [0] * len(result.times)
        if len(codes) != len(result.times):
            raise BadInput(f"{where}: it has {len(codes)} exit codes for {len(result.times)} times")
        for seconds, code in zip(result.times, codes, strict=True):
            run = Run(where, knobs, {"time": seconds})
            if code != 0:
                how = f"exited with status {code}" if code else "was ended by a signal"
                run.outcome, run.reason = "failed", f"the command {how}"
            runs.append(run)
    return measurements_of("hyperfine", runs, names)
