from pathlib import Path

import click

from hpctune.cli.options import PATH, json_option
from hpctune.cli.output.trials import print_trial, print_trials
from hpctune.knowledge.history import load_history
from hpctune.knowledge.trial_list import find_trial, list_trials


@click.command("show")
@click.argument("kb", type=PATH)
@click.argument("trial", required=False)
@click.option("--failed", is_flag=True, help="List only the failures.")
@click.option("--all", "set_aside", is_flag=True, help="Include the trials that were set aside.")
@json_option
def command(kb: Path, trial: str | None, failed: bool, set_aside: bool, as_json: bool) -> None:
    """List the trials, or print one with its command, variables and output.

    TRIAL is its number in the list, or the start of its id.

    \b
    Example:
      hpctune show solver.h5 --failed
      hpctune show solver.h5 7
    """
    if trial is not None and failed:
        raise click.UsageError("--failed goes with the list, and not with one trial")
    history = load_history(kb)
    trials = list_trials(history)
    if trial is not None:
        print_trial(find_trial(trials, trial), as_json)
        return
    trials = [each for each in trials if each.observation.has_failed or not failed]
    print_trials(trials, history.plan.summary, set_aside, as_json)
