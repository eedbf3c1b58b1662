"""Another knowledge base: the observations behind its operating points, and its settings."""

import logging
from collections import Counter
from pathlib import Path

from hpctune.errors import BadInput, unknown
from hpctune.interop.measurements.names import FIELD, KNOB, METRIC, Names
from hpctune.interop.measurements.rows import Measurements, Row
from hpctune.knowledge.history import load_history
from hpctune.knowledge.records import ANY_NODE_TYPE, Observation, Plan
from hpctune.machine import node_type as own_node_type

_log = logging.getLogger(__name__)


def read_knowledge_base(path: Path, node_type: str | None, names: Names) -> Measurements:
    if names.roles.metrics:
        raise BadInput("a knowledge base's metrics keep their names, since its goal uses them")
    history = load_history(path)
    points = history.points()
    summary = points.summary  # of the revision that serves its owner's jobs
    plan = next(
        r for r in reversed(history.records) if isinstance(r, Plan) and r.summary == summary
    )
    studies = history.studies(plan).values()
    counting = [o for study in studies for runs in study.values() for o in runs]
    node_type = _chosen(counting, node_type)

    found = Measurements("hdf5", [*summary.knobs], [*summary.input_fields], [*summary.metrics], [])
    found.name, found.summary, found.is_own = summary.name, summary, True
    for role, texts in ((KNOB, found.knobs), (FIELD, found.fields), (METRIC, found.metrics)):
        names.reserve(role, texts)
    for o in sorted(counting, key=lambda o: o.time):
        if o.node_type not in (node_type, ANY_NODE_TYPE):
            found.skipped["of another node type"] += 1
            continue
        metrics = o.metrics if o.status == "ok" else {}
        row = Row({**o.knobs}, {**o.input}, metrics, o.std, o.status, o.reason, o.host)
        row.source = o
        found.rows.append(row)
    if aside := history.count_set_aside(counting):
        found.skipped["set aside"] = aside
    if predicted := int((~points.measured).sum()):
        found.skipped["predicted"] = predicted
    return found


def _chosen(observations: list[Observation], wanted: str | None) -> str:
    """Imports have no node type, so those of two types would be averaged."""
    counts = Counter(o.node_type for o in observations if o.node_type != ANY_NODE_TYPE)
    if wanted is not None:
        if wanted not in counts:
            raise unknown("node type", wanted, counts)
        return wanted
    if len(counts) < 2:
        return next(iter(counts), ANY_NODE_TYPE)
    chosen = own_node_type() if own_node_type() in counts else counts.most_common(1)[0][0]
    others = ", ".join(kind for kind in counts if kind != chosen)
    _log.warning("took the node type %s; --node-type chooses another: %s", chosen, others)
    return chosen
