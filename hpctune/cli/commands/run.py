from pathlib import Path
from typing import Any

import click

from hpctune.cli.job_answer import answer_for, answer_with_tuning
from hpctune.cli.options import PATH, words_argument
from hpctune.cli.tuning_options import record_option, request_here, tuning_options
from hpctune.guard.channel import UNTUNED, state
from hpctune.launch.exec_command import exec_command
from hpctune.launch.request import Request
from hpctune.launch.untuned import run_baseline, run_untuned
from hpctune.machine import is_first_task


@click.command("run", context_settings={"allow_interspersed_args": False})
@tuning_options
@record_option
@click.option(
    "--learn",
    "file",
    type=PATH,
    metavar="FILE",
    help="Explore this campaign file's knobs, and record the run in the first knowledge base.",
)
@click.option(
    "--explore-share",
    type=click.FloatRange(0, 1),
    metavar="SHARE",
    help="With --learn: the most runs that explore, from 0 to 1.  [default: the file's, or 1]",
)
@words_argument("-- COMMAND...")
def command(
    words: tuple[str, ...],
    record: bool,
    file: Path | None,
    explore_share: float | None,
    **options: Any,
) -> None:
    """Run a command with the best configuration for its input.

    With --learn, runs first share the search for it, and COMMAND defaults to the file's.

    \b
    Example:
      hpctune run --kb solver.h5 --input n=512 -- ./solver -n {n} --block {block}
      hpctune run --learn solver.toml --kb solver.h5 --input n=512
    """
    if file and options["strict"]:
        raise click.UsageError("--strict does not go with --learn, which explores by design")
    if file and Request(**options).has_goal:
        raise click.UsageError("--learn takes its goal from the campaign file")
    if file and state.attempt == UNTUNED:
        run_baseline(file, Request(**options), words)
    if file:
        from hpctune.cli.learning_options import run_learning  # a plain run must start fast

        run_learning(file, words, explore_share, **options)
    if explore_share is not None:
        raise click.UsageError("--explore-share goes with --learn")
    if not words:
        raise click.MissingParameter(param_type="argument", param_hint="'-- COMMAND...'")
    if state.attempt == UNTUNED:
        run_untuned(request_here(**options), words)
    if record and is_first_task():
        from hpctune.production.recorded_run import run_recorded

        run_recorded(request_here(**options), words, *answer_with_tuning(words, **options))
    exec_command(*answer_for(words, **options))
