import sys
from typing import Any

import click
import msgspec

from hpctune.cli.catching import tune_words
from hpctune.cli.options import words_argument
from hpctune.cli.tune_options import tune_options
from hpctune.cli.tuning_options import record_option, tuning_options
from hpctune.launch.catching.resubmission import resubmit
from hpctune.launch.request import Request, TuneRequest
from hpctune.launch.wrapper import submit_tuned
from hpctune.self_tuning.recipes.catalog import catch_patterns


@click.command("sbatch", context_settings={"allow_interspersed_args": False})
@tuning_options
@record_option
@click.option(
    "--tune",
    is_flag=True,
    help="Run each line that starts a program with a recipe through `hpctune tune`, with --kb "
    "and the options below.",
)
@tune_options
@click.option("--resubmit", "earlier", hidden=True)  # for the sbatch of a script under --tune
@words_argument("-- SBATCH-ARGUMENTS...")
def command(words: tuple[str, ...], tune: bool, earlier: str | None, **options: Any) -> None:
    """Submit an existing job script, tuned, with no plugin.

    \b
    Example:
      hpctune sbatch --tune -- job.sh
      hpctune sbatch --kb solver.h5 --input n=512 -- --time=1:00:00 job.sh big.in
    """
    if earlier:
        sys.exit(resubmit(msgspec.json.decode(earlier, type=TuneRequest), words))
    tuning = {name: options.pop(name) for name in Request.__struct_fields__ if name in options}
    request = Request(**tuning)
    if not tune:
        if given := tune_words(options):
            raise click.UsageError(f"{given[0].partition('=')[0]} needs --tune")
        sys.exit(submit_tuned(request.with_default_knowledge(), words))
    if request != Request(kbs=request.kbs[:1], record=request.record):  # it records anyway
        raise click.UsageError("--tune takes one --kb, and the options that --help lists below it")
    catch_patterns(options["recipe"])  # a bad recipe is to be refused now, not when the job starts
    given = tune_words({"kb": next(iter(request.kbs), None), **options})
    sys.exit(submit_tuned(Request(tune=TuneRequest(options=given)), words))
