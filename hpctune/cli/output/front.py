"""The trade-off between several objectives, for people."""

from collections.abc import Sequence

import click

from hpctune.cli.output.printing import print_rows, table
from hpctune.knowledge.selection.front_table import front_notes, front_table
from hpctune.knowledge.selection.gain import Winner
from hpctune.spec.values import describe


def print_front(front: Sequence[Winner], winner: Winner) -> None:
    print_rows([("input", describe(winner.points.input[winner.choice.row]))])
    click.echo(table(front_table(front, winner)))
    print_rows(("note", text) for text in front_notes(front, winner))
