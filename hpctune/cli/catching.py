"""What `sbatch --tune` and the plugin's helper share."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import msgspec

from hpctune.cli.tune_options import tune_kb_option, tune_options
from hpctune.errors import BadInput
from hpctune.launch.catching.preload import catching
from hpctune.launch.request import TuneRequest
from hpctune.self_tuning.recipes.catalog import catch_patterns
from hpctune.slurm.carried import PREFIX


def tune_words(options: Mapping[str, Any], folder: Path = Path()) -> tuple[str, ...]:
    """TUNE, with paths that hold wherever the script goes."""
    given = {n: value for n, value in options.items() if value is not None and value is not False}
    for name in given.keys() & {"kb", "recipe"}:
        path = (folder / os.path.expanduser(given[name])).absolute()  # noqa: PTH111
        if name == "kb" or "/" in given[name] or path.suffix == ".toml" or path.is_file():
            given[name] = path
    return tuple(
        f"--{name.replace('_', '-')}" + f"={value}" * (value is not True)
        for name, value in given.items()
    )


def catching_variables(request: TuneRequest, env: Mapping[str, str]) -> dict[str, str]:
    """For the batch script whose environment this is."""
    folder = Path(env.get(f"{PREFIX}FOLDER", ""))
    words = tune_words(_parsed(request.options), folder)
    request = msgspec.structs.replace(request, options=words, slurms_copy=env[f"{PREFIX}SCRIPT"])
    return catching(request, catch_patterns(_parsed(words)["recipe"]), env)


@click.command(add_help_option=False)
@tune_kb_option
@tune_options
def _tune(**options: Any) -> None: ...


def _parsed(words: Sequence[str]) -> dict[str, Any]:
    try:
        return _tune.make_context("tune", list(words)).params
    except click.ClickException as error:
        raise BadInput(f"--hpctune-tune: {error.format_message().rstrip('.')}") from None
