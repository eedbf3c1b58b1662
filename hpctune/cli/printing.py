"""Results, as people and as programs read them."""

from collections.abc import Iterable, Sequence

import click
import msgspec

from hpctune.knowledge.winner import Winner
from hpctune.knowledge.wording import doubts, gain_text, origin_text
from hpctune.knowledge.wording import quantity as quantity
from hpctune.spec.values import describe

_LABEL_WIDTH = 10


def print_json(content: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(content), indent=2))


def print_rows(rows: Iterable[tuple[str, str]]) -> None:
    """Labelled lines. Those with nothing to say are left out."""
    for label, text in rows:
        if text:
            click.echo(f"{label:<{_LABEL_WIDTH}} {text}")


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def winner_rows(winner: Winner) -> list[tuple[str, str]]:
    metrics = ", ".join(f"{name} {quantity(name, **m)}" for name, m in winner.metrics().items())
    return [
        ("best", describe(winner.points.configuration(winner.choice.row))),
        ("metrics", f"{metrics} ({origin_text(winner)})"),
        ("gain", gain_text(winner)),
        *doubts(winner),
    ]
