"""A winner and its gain, for people."""

from hpctune.knowledge.selection.gain import Winner
from hpctune.knowledge.selection.wording import (
    doubts,
    gain_text,
    metric_name,
    origin_text,
    projection_text,
    quantity,
    trade_off_text,
)
from hpctune.spec.values import describe


def winner_rows(winner: Winner) -> list[tuple[str, str]]:
    points, row = winner.points, winner.choice.row
    metrics = ", ".join(
        f"{metric_name(points, row, name)} {quantity(name, **m)}"
        for name, m in winner.metrics().items()
    )
    return [
        ("best", describe(points.applying(row))),
        ("metrics", f"{metrics} ({origin_text(winner)})"),
        ("projected", projection_text(points, row)),
        ("gain", gain_text(winner)),
        ("trade-off", trade_off_text(winner)),
        *doubts(winner),
    ]
