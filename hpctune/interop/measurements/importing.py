"""Adds a file's measurements to a knowledge base, once all of it is known to be sound."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from hpctune.errors import BadInput, HpctuneError, blame
from hpctune.interop.measurements import matching
from hpctune.interop.measurements.duplicates import new_rows
from hpctune.interop.measurements.formats import Reading, read_measurements
from hpctune.interop.measurements.import_plan import PlanOptions, widened_plan
from hpctune.interop.measurements.names import FIELD, Names, Roles
from hpctune.interop.measurements.rows import Measurements, Row
from hpctune.knowledge.history import History, has_unpublished, load_history
from hpctune.knowledge.records import ANY_NODE_TYPE, IMPORTED, Observation, Plan, Stop, Summary
from hpctune.knowledge.storage.journal import journal_sizes
from hpctune.knowledge.storage.paths import journal_folder
from hpctune.knowledge.storage.store import Store
from hpctune.shared_storage import fresh
from hpctune.spec.values import from_text

_log = logging.getLogger(__name__)
# Of an observation in another knowledge base. Its folders and its cost stay with its owner.
_CARRIED = (
    "phase",
    "series",
    "workers",
    "exit_status",
    "timeout",
    "log",
    "transcript",
    "nodes",
    "stretch",
    "at_least",
    "size",
)


@dataclass(frozen=True)
class ImportRequest:
    file: Path
    kb: Path
    form: str | None = None
    block: str | None = None
    fields: Mapping[str, str] = field(default_factory=dict)  # for every row
    options: PlanOptions = field(default_factory=PlanOptions)
    roles: Roles = field(default_factory=Roles)
    node_type: str | None = None  # of another knowledge base


@dataclass(frozen=True)
class Imported:
    form: str
    summary: Summary
    added: Counter[str]  # by status
    known: int
    skipped: Counter[str]
    outside: int  # added, but with no operating point in this campaign


def import_file(request: ImportRequest) -> Imported:
    kb = request.kb
    is_new = not fresh(kb).exists() and not journal_sizes(journal_folder(kb.resolve()))
    if is_new and not kb.resolve().parent.is_dir():
        raise BadInput(f"the folder for the knowledge base {kb} does not exist")
    if request.file.resolve() == kb.resolve():
        raise BadInput(f"{kb} cannot be imported into itself")
    history = History() if is_new else load_history(kb)
    if (earlier := history.latest_plan) and not earlier.trials_compete:
        raise BadInput(f"the knowledge base holds {earlier.purpose}; import into another")
    campaign = earlier if earlier and earlier.summary.revision != IMPORTED else None
    if campaign and request.options != PlanOptions():
        raise BadInput(
            f"{kb} belongs to a campaign, whose file sets the goal, input_keys and "
            "input_comparisons; leave out those options"
        )
    with blame(str(request.file)):
        found = _read(request, earlier, campaign)
        rows = new_rows(found, history)
        plan = campaign or widened_plan(
            earlier.summary if earlier else None,
            found,
            [*(history.observations() if earlier else ()), *rows.values()],
            request.options,
            kb.stem,
        )
    outside = matching.warn_of_misfits(found, rows, campaign) if campaign and rows else 0
    if found.summary and earlier and found.summary.goal != plan.summary.goal:
        _log.warning("%s has another goal, and %s keeps its own", request.file, kb)
    if found.has_projections:
        _log.warning("the file's times are projected from short trials, and lose that mark here")
    if rows and all(row.status != "ok" for row in found.rows):
        _log.warning("no row has succeeded: %s", found.rows[0].reason)

    is_same_plan = earlier == replace(plan, id=earlier.id, time=earlier.time) if earlier else False
    if rows or not is_same_plan or not kb.exists() or has_unpublished(kb):
        with Store(kb) as store:
            if len(store.history.records) != len(history.records):
                raise HpctuneError(f"{kb} changed during the import; run it again")
            _write(store, None if is_same_plan else plan, rows)
    added = Counter[str](row.status for row in rows.values())
    known = len(found.rows) - len(rows)
    return Imported(found.format, plan.summary, added, known, found.skipped, outside)


def _read(request: ImportRequest, earlier: Plan | None, campaign: Plan | None) -> Measurements:
    names = Names(earlier.summary if earlier else None, request.roles)
    domains = matching.declared_domains(campaign) if campaign else {}
    reading = Reading(request.form, request.block, request.node_type)
    found = read_measurements(request.file, reading, names, domains)
    if not found.rows and not earlier:
        raise BadInput("the file holds no measurement" + (" that counts" if found.skipped else ""))
    if not found.rows and earlier:
        found.knobs, found.fields = [*earlier.summary.knobs], [*earlier.summary.input_fields]
        return found
    if not found.knobs:
        raise BadInput("the file has no knob")
    for text, written in request.fields.items():
        with blame(f"--input {text}={written}"):
            found.fields.append(name := names.add(FIELD, text))
        spelled = domains[name].spelled(written) if name in domains else None
        value = from_text(written) if spelled is None else spelled
        for row in found.rows:
            row.input[name] = value
    if earlier:
        matching.check_knobs(found, earlier)
        for name in sorted(set(found.metrics) & set(earlier.summary.input_fields)):
            raise BadInput(f"the metric {name} is an input field in the knowledge base")
    if campaign:
        matching.take_declared_values(found, campaign)
    return found


def _write(store: Store, plan: Plan | None, rows: Mapping[str, Row]) -> None:
    if plan:
        store.append(replace(plan, **store.stamp()))
    start = store.stamp()["time"]
    for number, (id, row) in enumerate(rows.items()):
        observation = Observation(
            id=id,
            time=start + number * 1e-6,
            revision=IMPORTED,
            knobs=row.knobs,
            input=row.input,
            metrics=row.metrics,
            std=row.std,
            status=row.status,
            reason=row.reason,
            phase="explore",
            host=row.host,
            node_type=ANY_NODE_TYPE,
            node_seconds=0,
            at_least=row.at_least,
        )
        if row.source:
            observation = replace(observation, **{n: getattr(row.source, n) for n in _CARRIED})
        store.append(observation)
    if store.history.plan.summary.revision == IMPORTED:
        store.append(Stop(**store.stamp(), revision=IMPORTED, reason="finished", node_seconds=0))
    store.publish()
