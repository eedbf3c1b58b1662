import logging
import math
import os
import shlex
import stat
from pathlib import Path
from typing import Any

import click

from hpctune.campaign.jobs.job_list import STOPPED, read_job_list
from hpctune.campaign.jobs.stopping import stop_command
from hpctune.campaign.trial_jobs.starting import start
from hpctune.campaign.trial_jobs.submission import first_partition
from hpctune.campaign.trial_jobs.waiting import wait_for_end
from hpctune.campaign.trial_jobs.worker import work
from hpctune.cli.options import (
    PATH,
    as_job_option,
    input_option,
    json_option,
    node_counts,
    words_argument,
)
from hpctune.cli.output.printing import print_json
from hpctune.cli.tune_options import program_options
from hpctune.errors import BadInput, HpctuneError, blame
from hpctune.knowledge.history import load_history
from hpctune.scaling.line import LineOptions
from hpctune.scaling.request import Prepared, ScaleRequest, prepare
from hpctune.sizing import EFFICIENCY
from hpctune.slurm.time_limits import format_time, parse_time

_log = logging.getLogger(__name__)


class _Scale(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """What follows `--` is a command, even if it is one word."""
        ctx.meta["line"] = args[args.index("--") + 1 :] if "--" in args else []
        return super().parse_args(ctx, args)


@click.command("scale", cls=_Scale)
@click.option(
    "--max-nodes",
    type=click.IntRange(min=1),
    required=True,
    metavar="N",
    help="The largest size.",
)
@click.option(
    "--efficiency",
    type=float,
    default=EFFICIENCY,
    metavar="SHARE",
    help=f"Stop at the first size below this parallel efficiency.  [default: {EFFICIENCY}]",
)
@click.option(
    "--nodes",
    multiple=True,
    metavar="N,N",
    callback=node_counts,
    help="The sizes.  [default: 1,2,4,...]",
)
@click.option("--time", metavar="TIME", help="The most that one size may take.  [default: 1h]")
@click.option("--kb", type=PATH, help="The knowledge base.  [default: NAME-scaling.h5]")
@click.option("--weak", "is_weak", is_flag=True, help="The work grows with {nodes}.")
@input_option
@program_options
@click.option(
    "--sbatch",
    multiple=True,
    metavar="OPTIONS",
    help="For each job, as in --sbatch='--account=chem --ntasks-per-node=128'.",
)
@click.option("--dry-run", is_flag=True, help="Say what it may cost, and submit nothing.")
@click.option("--wait", is_flag=True, help="Wait for the jobs, and print the advice.")
@json_option
@click.option("--stdin", type=PATH, hidden=True)
@as_job_option
@words_argument("(FILE | -- COMMAND)")
@click.pass_context
def command(
    ctx: click.Context, /, as_job: bool, dry_run: bool, wait: bool, as_json: bool, **options: Any
) -> None:
    """Measure how a program scales, in Slurm jobs of their own.

    It starts at the smallest size that fits, and stops at the first that is too inefficient.

    \b
    Example:
      hpctune scale --max-nodes 64 --wait -- srun --ntasks-per-node=128 ./solver in.dat
      hpctune scale --max-nodes 64 solver.toml
    """
    prepared = prepare(_request(ctx.meta["line"], as_job, **options), as_job)
    submission = prepared.submission
    if as_job:
        work(submission)
        if (queue := read_job_list(submission.kb).queue) and queue.ending:
            _log.info("the study has ended: %s", queue.ending)
        return
    _announce(prepared)
    if dry_run:
        return
    queue = start(submission)
    if queue.jobs and not wait:
        _log.info("`hpctune advise %s` has the result so far", shlex.quote(str(submission.kb)))
        ids = [job.id for job in queue.jobs]
        print_json({"jobs": ids, "kb": str(submission.kb)}) if as_json else click.echo(ids[0])
        return
    try:
        queue = wait_for_end(submission)
    except KeyboardInterrupt:
        _log.info("the jobs go on; %s ends them", stop_command(submission.kb))
        raise SystemExit(130) from None
    _conclude(prepared, queue.ending, queue.has_failed or queue.ending == STOPPED, as_json)


def _request(
    line: list[str],
    as_job: bool,
    words: tuple[str, ...],
    time: str | None,
    sbatch: tuple[str, ...],
    **options: Any,
) -> ScaleRequest:
    if len(words) - len(line) != (not line):
        raise click.UsageError("Give either one campaign file, or -- and a command.")
    own = {name: options.pop(name) for name in ("recipe", "progress", "total", "stdin")}
    for name in (name for name, value in own.items() if value is not None and not line):
        raise click.UsageError(f"--{name} is for a command; a campaign file has its own keys.")
    if line and options["fields"]:
        raise click.UsageError("--input chooses among the inputs of a campaign file.")
    if 0 in options["nodes"]:
        raise click.UsageError("--nodes are whole numbers from 1.")
    if line and not as_job:
        own["stdin"] = _redirected_input()
    with blame("--time"):
        if (seconds := None if time is None else parse_time(time)) == 0:
            raise BadInput("it must be longer than 0")
    try:
        split = [word for text in sbatch for word in shlex.split(text)]
    except ValueError as error:
        raise BadInput(f"--sbatch: {error}") from None
    file = None if line else Path(words[0])
    return ScaleRequest(
        file=file, words=line, seconds=seconds, sbatch=split, line=LineOptions(**own), **options
    )


def _redirected_input() -> Path | None:
    """As in `-- srun lmp < in.melt`."""
    path = Path("/proc/self/fd/0")
    is_file = path.exists() and stat.S_ISREG(os.fstat(0).st_mode) and path.readlink().exists()
    return path.readlink() if is_file else None


def _announce(prepared: Prepared) -> None:
    study = prepared.study
    for text in prepared.notes:
        _log.info("%s", text)
    _log.info(
        "%s scaling on %s node(s), for up to %s each: at most %s node-hours",
        "weak" if study.program.is_weak else "strong",
        ", ".join(map(str, study.sizes)),
        format_time(study.seconds),
        f"{math.ceil(prepared.most_node_hours * 100) / 100:,.10g}",
    )


def _conclude(prepared: Prepared, ending: str, has_failed: bool, as_json: bool) -> None:
    from hpctune.cli.output.advice import print_advice
    from hpctune.sizing.advice import Question, advise

    if has_failed:
        raise HpctuneError(ending)
    _log.info("the study has ended: %s", ending)
    question = Question(
        input=prepared.input,
        efficiency=prepared.study.floor,
        partition=first_partition(prepared.submission.options),
        weak=prepared.study.program.is_weak,
    )
    advice = advise(load_history(prepared.submission.kb), question)
    print_json(advice.fields()) if as_json else print_advice(advice)
