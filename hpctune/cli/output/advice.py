"""Prints what to ask Slurm for."""

import click

from hpctune.cli.output.printing import print_rows, table
from hpctune.sizing.advice import Advice
from hpctune.sizing.wording import needs_text, table_cells
from hpctune.spec.values import describe


def print_advice(advice: Advice) -> None:
    if cells := table_cells(advice.scaling):
        click.echo(table(cells) + "\n")
    print_rows(
        [
            ("advice", advice.reason),
            ("input", describe(advice.input)),
            ("knobs", describe({n: value for n, value in advice.knobs.items() if n != "nodes"})),
            ("needs", needs_text(advice.time_needed, advice.memory_needed)),
            *(("warning", text) for text in advice.warnings),
            *(("note", text) for text in advice.notes),
        ]
    )
    click.echo()
    print_sbatch_lines(advice)


def print_sbatch_lines(advice: Advice) -> None:
    for option in advice.sbatch:
        click.echo(f"#SBATCH {option}")
