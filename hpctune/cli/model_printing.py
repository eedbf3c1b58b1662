"""Models and their scores, for people."""

from hpctune.cli.printing import print_rows, quantity
from hpctune.knowledge.model_records import MetricModel
from hpctune.knowledge.records import Models
from hpctune.knowledge.selection import node_type_name
from hpctune.spec.values import describe

_WHY_NOT = {
    "finished": "the budget ended first",
    "max_node_hours": "max_node_hours ended first",
    "predicted": "more measurements are needed",
}


def print_models(record: Models, names_node_type: bool, state: str) -> None:
    targets = f"R² ≥ {record.r2:g} and MAPE ≤ {record.mape:.1%}"
    if record.are_good:
        verdict = f"{targets} are met"
    elif record.metrics:
        verdict = f"{targets} are not met: {_WHY_NOT.get(state, 'not yet')}"
    else:
        verdict = "too few configurations have a result"
    heads = [describe(cluster.input) for cluster in record.clusters if len(cluster.members) > 1]
    merged = f"{len(record.clusters)}; several inputs get the points of " + "; ".join(heads)
    print_rows(
        [
            ("models", f"from {record.configurations:,} samples; {verdict}"),
            ("for", describe(record.keys)),
            ("node type", node_type_name(record.node_type) if names_node_type else ""),
            *((f"  {model.metric}", _described(model)) for model in record.metrics),
            ("clusters", merged if heads else ""),
        ]
    )


def _described(model: MetricModel) -> str:
    scores, weights = model.scores, sorted(model.weights.items(), key=lambda item: -item[1])
    blend = " + ".join(f"{weight:.0%} {name}" for name, weight in weights)
    return (
        f"R² {scores.r2:.3f}, MAPE {scores.mape:.1%}, MAE {quantity(model.metric, scores.mae)} "
        f"by {blend if len(weights) > 1 else model.name}"
        + ("" if model.decides else " (need not meet them)")
    )
