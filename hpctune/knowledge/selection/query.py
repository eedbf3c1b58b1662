"""Answers "which configuration is best?", for `hpctune best` and for Python."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast, get_args

from hpctune.errors import BadInput, HpctuneError, unknown
from hpctune.knowledge.history import has_unpublished_results, load_history
from hpctune.knowledge.job_kinds import job_kind, shown_kind
from hpctune.knowledge.points import Points
from hpctune.knowledge.records import ANY_NODE_TYPE
from hpctune.knowledge.selection.gain import Winner
from hpctune.knowledge.selection.nearest_input import FarFeature, far_features
from hpctune.knowledge.selection.own_goal import OwnGoal, pruning_cautions
from hpctune.knowledge.selection.ranking import ANY_NODE_TYPE_NAME, Ranking, rows_for_node_type
from hpctune.knowledge.selection.select import candidates, select, select_front
from hpctune.knowledge.storage.points_file import read_points
from hpctune.spec.schema import Comparison
from hpctune.spec.values import is_number

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Query(OwnGoal):
    input: Mapping[str, str] = field(default_factory=dict)
    compare: Mapping[str, str] = field(default_factory=dict)
    node_type: str | None = None
    job_kind: int = 1


@dataclass(frozen=True)
class Answer:
    winner: Winner
    far: list[FarFeature]
    front: Callable[[], list["Answer"]]  # the trade-off between the goal's objectives

    def fields(self, kb: Path) -> dict[str, Any]:
        """As `best` prints it in JSON."""
        fields = self.winner.fields(kb) | {"outside": [feature.name for feature in self.far]}
        if options := self.winner.sbatch_options():
            fields["sbatch"] = options
        return fields


def ask(kb: Path, query: Query) -> Answer:
    points = read_points(kb)
    if points.summary.job_kind or query.job_kind > 1:
        history = load_history(kb)
        points = job_kind(history, query.job_kind).points()
        if shown := shown_kind(history, query.job_kind):
            _log.info("%s", shown)
    elif has_unpublished_results(kb):
        _log.warning("the journal has newer results, which `hpctune campaign status` shows")
    if not len(points):
        raise HpctuneError(f"{kb} has no successful trial yet; see `hpctune campaign status`")
    return ask_points(points, query)


def ask_points(points: Points, query: Query) -> Answer:
    summary, goal = points.summary, query.checked_goal(points)
    for name in sorted(query.input.keys() - set(summary.input_fields)):
        raise unknown("input field", name, summary.input_fields)
    comparisons = _comparisons(points, query.compare)

    for caution in pruning_cautions(points, goal):
        _log.warning("%s", caution)
    if query.node_type is not None:
        _check_node_type(points, query.node_type)
    ranking = Ranking(points, goal)
    among = candidates(ranking, query.node_type)
    winner = select(ranking, among, query.input, comparisons)
    far = far_features(points, among, winner.choice.row, query.input)

    def front() -> list[Answer]:
        if not goal.has_several:
            _log.warning(
                "the goal has one objective, so its front is one point; for a trade-off, name "
                "several to minimize"
            )
        return [
            Answer(each, far, front)
            for each in select_front(ranking, among, query.input, comparisons)
        ]

    return Answer(winner, far, front)


def _comparisons(points: Points, texts: Mapping[str, str]) -> Mapping[str, Comparison]:
    features = {
        name for fields in points.input.values for name in fields if is_number(fields[name])
    } - set(points.summary.input_keys)
    for name, text in texts.items():
        if name not in features:
            raise unknown("input feature", name, features)
        if text not in get_args(Comparison):
            raise BadInput(f"the comparison for {name} must be le or ge, not {text!r}")
    return cast("Mapping[str, Comparison]", texts)


def _check_node_type(points: Points, node_type: str) -> None:
    measured = set(points.node_type.values) - {ANY_NODE_TYPE}
    if not rows_for_node_type(points, node_type).any():
        raise unknown("node type", node_type, measured)
    if measured and node_type not in {*measured, ANY_NODE_TYPE_NAME}:
        _log.warning("using only imported points: %s", unknown("node type", node_type, measured))
