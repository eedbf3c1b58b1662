import click

from hpctune.cli import LazyGroup


@click.group("threads", cls=LazyGroup, modules={"check": "threads_check", "train": "threads_train"})
def command() -> None:
    """Find out which OpenMP regions may be resized, and learn their sizes.

    \b
    Example:
      hpctune threads check --kb solver.h5 -- ./solver small.in
    """
