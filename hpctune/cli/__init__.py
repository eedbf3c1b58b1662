"""The command line. A command is a module that only parses, calls and prints."""

import atexit
import gc
import logging
import sys
from pathlib import Path
from typing import Any

import click

from hpctune.cli.group import LazyGroup
from hpctune.cli.output.streams import Messages, drop_unwritable_output, flushed_output
from hpctune.errors import HpctuneError
from hpctune.guard.channel import TuningFailed, state
from hpctune.guard.handover import hand_over

_log = logging.getLogger("hpctune")
# Without commas, at which fish would cut a summary short.
_COMMANDS = {
    "tune": "Run short trials of a command and then the command with the winner.",
    "init": "Write a campaign file for a command or a bundled example.",
    "campaign": "Explore a program's knobs.",
    "best": "Select a configuration from a knowledge base.",
    "show": "List trials or print one with its command and output.",
    "scale": "Measure how a program scales in jobs of its own.",
    "advise": "Say what nodes and time and memory to ask Slurm for.",
    "savings": "Show the node-hours that tuning has cost and saved.",
    "run": "Run a command with the best configuration for its input.",
    "env": "Print the tuned environment as shell `export` lines.",
    "render": "Print an input deck with its placeholders filled.",
    "sbatch": "Submit an existing job script tuned.",
    "recipes": "List the programs that hpctune knows how to tune.",
    "report": "Write one HTML page about a knowledge base.",
    "import": "Add measurements from other tools' files.",
    "convert": "Make a campaign file of a mARGOt or T1 description.",
    "predict": "Fit models and store what they predict.",
    "learn": "Learn from what production has recorded.",
    "flags": "Print the compiler flags for hpctune's C library.",
    "export": "Print what a knowledge base holds.",
    "threads": "Check OpenMP regions and learn their team sizes.",
    "doctor": "Say what works on this machine and how to mend the rest.",
    "completion": "Print the script with which a shell completes hpctune.",
}


class _Root(LazyGroup):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with flushed_output():  # of --help and --version
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with flushed_output():
                return super().invoke(ctx)
        except (EOFError, KeyboardInterrupt) as error:  # on which click would end the job
            if state.guard:  # Ctrl-C ends the guard too, so this came from a library
                raise TuningFailed(f"hpctune failed with {error!r}") from None
            raise


@click.group(
    cls=_Root,
    summaries=_COMMANDS,
    hidden=["plugin"],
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
    """Called by the `hpctune` script of release 0.1.0, which an editable install may have."""
    if Path(getattr(sys.modules["__main__"], "__file__", "")).name == "hpctune":
        hand_over()
    run_command_line()


def run_command_line(is_guarded: bool = False) -> None:
    """Under a guard, only an HpctuneError ends the job. The caller gets every other error."""
    # What is imported stays in use, so collecting often, or at the exit, only costs time.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    _log.handlers = [Messages()]
    _log.setLevel(logging.INFO)
    try:
        hpctune(prog_name="hpctune")
    except (HpctuneError, OSError, UnicodeError) as error:
        if is_guarded and (state.has_started or not isinstance(error, HpctuneError)):
            raise
        _log.error("%s", error)
        sys.exit(error.exit_status if isinstance(error, HpctuneError) else 1)
    finally:
        drop_unwritable_output()
