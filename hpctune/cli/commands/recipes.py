import logging

import click

from hpctune.errors import BadInput
from hpctune.self_tuning.recipes.catalog import SHIPPED, locate, recipe_files
from hpctune.self_tuning.recipes.loading import load_recipe
from hpctune.spec.files.reading import read_text

_log = logging.getLogger(__name__)


@click.command("recipes")
@click.argument("name", required=False)
def command(name: str | None) -> None:
    """List the recipes of `hpctune tune`, or check and print the one with this NAME or file.

    \b
    Example:
      hpctune recipes
      hpctune recipes gromacs > mine.toml
    """
    if name is not None:
        load_recipe(file := locate(name))
        click.echo(read_text(file.path), nl=False)
        return
    files = sorted(recipe_files())
    width = max(len(file.name) for file in files)
    for file in files:
        try:
            recipe = load_recipe(file)
        except BadInput as error:
            _log.warning("%s", error)
            continue
        programs = f"({', '.join(recipe.programs)})" if recipe.programs else ""
        origin = "" if file.path.parent == SHIPPED else f"from {file.path}"
        click.echo(
            " ".join(
                filter(None, [file.name.ljust(width + 1), recipe.description, programs, origin])
            )
        )
