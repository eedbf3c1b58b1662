import click

from hpctune.cli import LazyGroup


@click.group(
    "campaign",
    cls=LazyGroup,
    modules={name: f"campaign_{name}" for name in ("check", "run", "submit", "status")},
)
def command() -> None:
    """Explore a program's knobs.

    \b
    Example:
      hpctune campaign run campaign.toml
    """
