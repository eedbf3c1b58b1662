"""Tells a file's format by its content, and reads it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from hpctune.errors import BadInput, unknown
from hpctune.interop.measurements.documents import parse_json, read_unpacked
from hpctune.interop.measurements.knowledge_base import read_knowledge_base
from hpctune.interop.measurements.names import Names
from hpctune.interop.measurements.outcomes import fail_marked_rows
from hpctune.interop.measurements.point_lists import read_export, read_margot
from hpctune.interop.measurements.rows import Measurements, skip_early_failures
from hpctune.interop.measurements.sacct.lines import is_sacct
from hpctune.interop.measurements.sacct.reading import read_sacct
from hpctune.interop.measurements.tables.dialects import DIALECTS
from hpctune.interop.measurements.tables.reading import read_table
from hpctune.interop.measurements.tuners.gptune import read_gptune
from hpctune.interop.measurements.tuners.hyperfine import read_hyperfine
from hpctune.interop.measurements.tuners.kernel_tuner import closed_cache, read_kernel_tuner
from hpctune.interop.measurements.tuners.smac import read_smac
from hpctune.interop.measurements.tuners.t4 import read_t4
from hpctune.interop.measurements.unread import refuse_unread
from hpctune.spec.files.reading import text_of
from hpctune.spec.search_space.knobs import Domain

_JSON_READERS: dict[str, Callable[[object, Names], Measurements]] = {
    "t4": read_t4,
    "json": read_export,
    "kernel-tuner": read_kernel_tuner,
    "gptune": read_gptune,
    "smac": read_smac,
    "hyperfine": read_hyperfine,
}
_TABLES = ("csv", *(dialect.name for dialect in DIALECTS))
FORMATS = tuple(dict.fromkeys(("csv", "margot", *_JSON_READERS, *_TABLES, "sacct", "hdf5")))

_HDF5 = b"\x89HDF\r\n\x1a\n"
# JSON below a comment is refused as JSON, rather than as a table with an odd header.
_JSON = re.compile(r"(\s*+(//|/\*|#|```).*+)*+\s*+(\{|\[\s*[{\]])")


@dataclass(frozen=True)
class Reading:
    """What the user says of a file."""

    form: str | None = None
    block: str | None = None
    node_type: str | None = None


def read_measurements(
    path: Path, reading: Reading, names: Names, domains: Mapping[str, Domain]
) -> Measurements:
    found = _read(path, reading, names, domains)
    for option, given, formats, what in (
        ("--block is", reading.block is not None, ["margot"], "mARGOt's files"),
        ("--node-type is", reading.node_type is not None, ["hdf5"], "knowledge bases"),
        ("--knob and --feature are", names.roles.knobs or names.roles.features, _TABLES, "tables"),
    ):
        if given and found.format not in formats:
            raise BadInput(f"{option} for {what}, and this one is read as {found.format}")
    for choice in (choice for choice in names.roles.metrics if choice not in names.chosen):
        raise unknown("metric", choice, found.metrics)
    ordered = list(
        dict.fromkeys([*map(names.chosen.__getitem__, names.roles.metrics), *found.metrics])
    )
    if ordered[:1] != found.metrics[:1] and found.format != "csv":
        found.names_goal = found.is_maximized = False
    found.metrics = ordered
    fail_marked_rows(found)
    if found.format not in ("csv", "json", "hdf5"):
        skip_early_failures(found)
    return found


def _read(
    path: Path, reading: Reading, names: Names, domains: Mapping[str, Domain]
) -> Measurements:
    form, content = reading.form, read_unpacked(path)
    if form == "hdf5" or content.startswith(_HDF5):
        return read_knowledge_base(path, reading.node_type, names)
    if not form:
        refuse_unread(content)
    text = text_of(content)
    if form == "sacct" or (not (form or names.roles.knobs) and is_sacct(text)):
        return read_sacct(text, names)
    if form in _TABLES and form not in _JSON_READERS:
        return read_table(text, names, domains, form)
    if form in (None, *_TABLES) and not _JSON.match(text):
        return read_table(text, names, domains, form)
    document = parse_json(closed_cache(text) or text)
    if (form := form or _json_format(document)) == "margot":
        return read_margot(document, names, reading.block)
    return _JSON_READERS[form](document, names)


def _json_format(document: object) -> str:
    match document:
        case [{"params": _, "state": _}, *_]:
            raise BadInput(
                "this is a list of Optuna's trials; write study.trials_dataframe().to_csv("
                "'trials.csv') in Python, and import that"
            )
        case list():
            return "json"
        case {"ConfigurationSpace": _} | {"blocks": [{"name": _}, *_]}:
            raise BadInput(
                "this describes what to tune and holds no measurement; `hpctune convert` makes a "
                "campaign file of it"
            )
        case {"results": [{"knobs": _}, *_]}:
            return "margot"
        case {"results": [{"command": _}, *_]}:
            return "hyperfine"
        case {"results": _}:
            return "t4"
        case {"cache": _, "tune_params_keys": _}:
            return "kernel-tuner"
        case {"func_eval": _}:
            return "gptune"
        case {"data": _, "configs": _}:
            return "smac"
        case {"Metadata": _, "Results": _}:
            raise BadInput("this is KTT's own format; have KTT save its results as T4")
        case dict() if any(isinstance(block, list) for block in document.values()):
            return "margot"
    raise BadInput(
        "this JSON is neither T4 results nor another tuner's that hpctune reads; write its "
        "results as CSV, with a column for each knob and one such as metric:time"
    )
