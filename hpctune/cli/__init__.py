"""The command line. Each command is a module, imported only when it is called."""

import importlib
import logging
import sys
from typing import Any

import click

from hpctune.errors import HpctuneError, unknown

_log = logging.getLogger("hpctune")
_COMMANDS = (
    *("init", "campaign", "best", "run", "env", "render", "sbatch"),
    *("import", "convert", "predict", "learn", "flags", "export", "threads", "doctor", "plugin"),
)


class LazyGroup(click.Group):
    def __init__(self, *args: Any, modules: dict[str, str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._modules = modules

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._modules:
            if ctx.resilient_parsing or cmd_name.startswith("-"):
                return None
            ctx.fail(str(unknown("command", cmd_name, self._modules)))
        module = importlib.import_module(f"hpctune.cli.{self._modules[cmd_name]}")
        command: click.Command = module.command
        return command


class _Messages(logging.Handler):
    """Looks stderr up for each message, since the progress bar stands in for it."""

    def emit(self, record: logging.LogRecord) -> None:
        kind = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        try:
            sys.stderr.write(f"hpctune: {kind}{record.getMessage()}\n")
        except (OSError, AttributeError):
            return  # a full or closed log must not fail the job


@click.group(
    cls=LazyGroup,
    modules={name: name for name in _COMMANDS} | {"import": "importing"},
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="hpctune")
def hpctune() -> None:
    """Make Slurm jobs faster without touching their source.

    \b
    Example:
      hpctune init -- ./solver --block {block}
      hpctune campaign run campaign.toml
      hpctune run --kb solver.h5 -- ./solver --block {block}
    """


def main() -> None:
    _log.addHandler(_Messages())
    _log.setLevel(logging.INFO)
    try:
        hpctune(prog_name="hpctune")
    except (HpctuneError, OSError, UnicodeError) as error:
        _log.error("%s", error)
        sys.exit(error.exit_status if isinstance(error, HpctuneError) else 1)
