import math
import re
import signal
import sys
from pathlib import Path
from typing import Any

import click

from hpctune.cli.options import PATH, WORD, input_option, json_option, words_argument
from hpctune.cli.output.verdicts import print_verdicts
from hpctune.cli.tuning_options import all_knobs_option, default_option
from hpctune.launch.request import Request
from hpctune.launch.tuning import tune_for_check
from hpctune.machine import inherited_environment
from hpctune.spec.trial.commands import Words
from hpctune.threads.comparison import Rules
from hpctune.threads.recording import check_program
from hpctune.threads.runs import Program


def _patterns(
    _: click.Context, __: click.Parameter, texts: tuple[str, ...]
) -> tuple[re.Pattern[str], ...]:
    try:
        patterns = tuple(map(re.compile, texts))
    except re.error as error:
        raise click.BadParameter(f"{error.pattern!r}: {error}") from None
    for pattern in patterns:
        if pattern.search("") and pattern.search("\0"):
            raise click.BadParameter(f"{pattern.pattern!r} matches every line")
    return patterns


def _finite(_: click.Context, __: click.Parameter, number: float | None) -> float | None:
    if number is not None and not math.isfinite(number):
        raise click.BadParameter(f"{number} is not a finite number")
    return number


@click.command("check", context_settings={"allow_interspersed_args": False})
@click.option("--kb", type=PATH, required=True, help="The knowledge base; made if it is new.")
@click.option(
    "--file",
    "files",
    type=WORD,
    multiple=True,
    metavar="PATH",
    help="A result file, folder or pattern to compare too. May be repeated.",
)
@click.option(
    "--ignore",
    multiple=True,
    metavar="REGEX",
    callback=_patterns,
    help="Leave out lines that match, such as timings. May be repeated.",
)
@click.option(
    "--tolerance",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.0,
    metavar="FRACTION",
    callback=_finite,
    help="The relative difference allowed between numbers.  [default: none]",
)
@click.option(
    "--abs-tolerance",
    type=click.FloatRange(0),
    default=0.0,
    metavar="AMOUNT",
    callback=_finite,
    help="The absolute difference allowed, for numbers near zero.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    callback=_finite,
    help="When a run counts as hung.  [default: from the first run's time]",
)
@click.option(
    "--stdin",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A file that each run reads as its input.",
)
@click.option("--replace", is_flag=True, help="Forget earlier verdicts on these regions.")
@input_option
@default_option
@all_knobs_option
@json_option
@words_argument("-- COMMAND...", required=True)
def command(
    kb: Path,
    words: tuple[str, ...],
    files: tuple[str, ...],
    ignore: tuple[re.Pattern[str], ...],
    tolerance: float,
    abs_tolerance: float,
    timeout: float | None,
    stdin: Path | None,
    replace: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Find which OpenMP regions may run with fewer threads, and record that.

    The command runs many times, so give it a small input.

    \b
    Example:
      hpctune threads check --kb solver.h5 --ignore 'Elapsed' --tolerance 1e-9 -- ./solver small.in
    """
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that the run and its copies are cleared up
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    template = Words(words)
    tuning = tune_for_check(kb, Request(**options), template)
    env = inherited_environment() | tuning.env
    if not stdin and Path("/dev/stdin").resolve().is_file():
        stdin = Path("/dev/stdin").resolve()
    program = Program(template.arguments(tuning.values), env, stdin, files)
    report = check_program(kb, program, Rules(ignore, tolerance, abs_tolerance), timeout, replace)
    print_verdicts(report, kb, as_json)
