"""Kernel Tuner's cache file."""

import logging
import re
from typing import Any

from msgspec import Struct

from hpctune.errors import BadInput
from hpctune.interop.measurements.documents import as_number, shaped
from hpctune.interop.measurements.names import Names
from hpctune.interop.measurements.rows import Measurements, deviation
from hpctune.interop.measurements.tuners.runs import Run, measurements_of
from hpctune.spec.values import is_number

_log = logging.getLogger(__name__)
_OVERHEADS = {
    f"{part}_time" for part in ("compile", "verification", "benchmark", "strategy", "framework")
}
_RATE = re.compile(r"flop|/[sw]$|throughput|fitness", re.IGNORECASE)
_OLD_FAILURE = 1e20  # the time that early versions gave one


class _Cache(Struct):
    tune_params_keys: list[str]
    cache: dict[str, dict[str, Any]]
    objective: str | None = "time"


def closed_cache(text: str) -> str | None:
    """Kernel Tuner writes the last two braces only when it ends by itself."""
    text = text.rstrip()
    is_open = text.endswith((",", "{")) and '"tune_params_keys"' in text[:4096]
    return text.removesuffix(",") + "}}" if is_open else None


def read_kernel_tuner(document: object, names: Names) -> Measurements:
    file = shaped(document, _Cache)
    objective = file.objective or "time"
    runs = [_run(key, entry, file.tune_params_keys, objective) for key, entry in file.cache.items()]
    if any("time" in run.metrics for run in runs):
        _log.info("converted time from ms to seconds")
    found = measurements_of("kernel-tuner", runs, names)
    found.is_maximized = bool(_RATE.search(objective))
    return found


def _run(key: str, entry: dict[str, Any], knobs: list[str], objective: str) -> Run:
    where = f"cache[{key[:60]!a}]"
    for name in (name for name in knobs if name not in entry):
        raise BadInput(f"{where}: it has no value for {name!a} of tune_params_keys")
    results = {name: value for name, value in entry.items() if name not in knobs}
    metrics = {objective: results.get(objective)} | {
        name: value
        for name, value in results.items()
        if is_number(value) and name not in _OVERHEADS
    }
    run = Run(where, {name: entry.get(name) for name in knobs}, metrics)
    errors = [v for v in results.values() if isinstance(v, str) and v.endswith("Config")]
    if errors or "__error__" in results or results.get("time") == _OLD_FAILURE:
        run.outcome, run.reason = "failed", f"the file says {errors[0]!a}" if errors else ""
    elif "time" in metrics:
        metrics["time"] = as_number(metrics["time"], f"{where}.time") / 1e3
        if isinstance(times := results.get("times"), list) and len(times) > 1:
            run.std = {"time": deviation([as_number(t, f"{where}.times") for t in times]) / 1e3}
    return run
