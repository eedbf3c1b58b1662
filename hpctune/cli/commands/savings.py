from pathlib import Path

import click

from hpctune.cli.options import PATH, json_option
from hpctune.cli.output.printing import print_json


@click.command("savings")
@click.argument("kbs", type=PATH, nargs=-1, required=True, metavar="KB...")
@json_option
def command(kbs: tuple[Path, ...], as_json: bool) -> None:
    """Show the node-hours that tuning has cost and saved.

    It counts the real runs of `tune` and `run --learn`, and jobs that had --record.

    \b
    Example:
      hpctune savings ~/.local/share/hpctune/*.h5
    """
    from hpctune.cli.output.savings import print_savings, savings_fields
    from hpctune.knowledge.history import load_history
    from hpctune.sizing.savings.balance import balance_of

    distinct = {kb.resolve(): kb for kb in kbs}.values()
    balances = {kb: balance_of(load_history(kb)) for kb in distinct}
    if as_json:
        print_json(savings_fields(balances))
    else:
        print_savings(balances)
