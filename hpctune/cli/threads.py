import click

from hpctune.cli import LazyGroup


@click.group("threads", cls=LazyGroup, modules={"check": "threads_check"})
def command() -> None:
    """Find out how a program's OpenMP threads may adapt.

    \b
    Example:
      hpctune threads check --kb solver.h5 -- ./solver small.in
    """
