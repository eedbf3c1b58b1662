"""Prints what tuning has cost and saved."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from hpctune.cli.output.printing import print_rows, table
from hpctune.learning.comparison import CONFIDENCE
from hpctune.sizing.savings.balance import Amount, Balance, Speed
from hpctune.sizing.wording import rounded

_SUMMED = ("jobs", "runs", "tuned_runs", "trials", "node_hours_used", "node_hours_spent")


def savings_fields(balances: Mapping[Path, Balance]) -> dict[str, Any]:
    each = [
        {"kb": str(kb), **asdict(balance), "net": balance.net, "notes": list(_notes(balance))}
        for kb, balance in balances.items()
    ]
    return _totals(balances.values()) | {"knowledge_bases": each}


def print_savings(balances: Mapping[Path, Balance]) -> None:
    if is_many := len(balances) > 1:
        head = ["knowledge base", "jobs", "node-hours used", "spent", "saved (projected)", "speed"]
        click.echo(table([head, *(_cells(kb, b) for kb, b in balances.items())]) + "\n")
    total = _totals(balances.values())
    jobs = (
        f"{total['jobs']:,}, with {total['runs']:,} run(s), {total['tuned_runs']:,} of them tuned"
    )
    spent = f"{_number(total['node_hours_spent'])} node-hours on {total['trials']:,} trial(s)"
    saved, net = total["node_hours_saved"], total["net"]
    rows = [("jobs", jobs)]
    if total["runs"]:
        rows += [("used", f"{_number(total['node_hours_used'])} node-hours in those, measured")]
    rows += [("spent", f"{spent}, measured")]
    if saved.high or saved.low:
        basis = f"projected from the trials' gain at {CONFIDENCE:.0%} confidence"
        rows += [("saved", f"{_amount(saved, ' node-hours')}, {basis}")]
        rows += [("net", f"{_amount(net, ' node-hours')}: {_verdict(net)}")]
    else:
        rows += [("saved", "nothing that is known")]
    for kb, balance in balances.items():
        if not is_many and balance.tuned_runs:
            rows += [("speed", _speed_text(balance.speed))]
        rows += [("note", f"{kb}: " * is_many + text) for text in _notes(balance)]
    print_rows(rows)


def _totals(balances: Collection[Balance]) -> dict[str, Any]:
    totals = {name: sum(getattr(each, name) for each in balances) for name in _SUMMED}
    saved = sum((each.node_hours_saved for each in balances), Amount())
    return totals | {"node_hours_saved": saved, "net": sum((b.net for b in balances), Amount())}


def _cells(kb: Path, balance: Balance) -> list[str]:
    speed = "unknown"
    if balance.speed:
        slower = f"{balance.speed.ratio - 1:.0%} slower than promised"
        speed = "as promised" if balance.speed.is_as_promised else slower
    measured = map(_number, (balance.node_hours_used, balance.node_hours_spent))
    return [str(kb), f"{balance.jobs:,}", *measured, _amount(balance.node_hours_saved), speed]


def _number(value: float) -> str:
    return "-" * (value < 0) + rounded(abs(value))


def _amount(amount: Amount, unit: str = "") -> str:
    return f"{_number(amount.mean)}{unit} ({_number(amount.low)} to {_number(amount.high)})"


def _verdict(net: Amount) -> str:
    if net.low > 0:
        return "the trials are repaid"
    return "the trials are not repaid yet" if net.high < 0 else "the trials may be repaid"


def _speed_text(speed: Speed | None) -> str:
    if not speed:
        return "unknown, since no tuned run has finished the same work as the trials"
    fact = f"the latest {speed.runs} tuned run(s) took {speed.ratio:.0%} of the promised time"
    if speed.is_as_promised:
        return f"as fast as promised: {fact}, measured"
    return f"slower than promised: {fact}, measured. If the work is the same, tune it again"


def _notes(balance: Balance) -> Iterator[str]:
    if not balance.runs:
        yield "no run is recorded; give --record to `run` or `sbatch`, or use `tune`"
    unknown = "have not ended, or sacct no longer lists them"
    if balance.accounting_error:
        unknown = f"have no known length, which needs sacct ({balance.accounting_error})"
    for count, text in (
        (balance.from_short_trials, "have a gain from short trials, which saw only a run's start"),
        (
            balance.of_other_work,
            "did other work than the trials, and are assumed to gain the same fraction",
        ),
        (balance.unfinished, "failed or were stopped, and count as saving nothing"),
        (balance.of_unknown_gain, "have no confirmed gain in time, and count as saving nothing"),
        (balance.of_unknown_length, f"{unknown}; their node-hours are left out"),
    ):
        if count:
            yield f"{count:,} run(s) {text}"
