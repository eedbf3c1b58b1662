"""The verdicts of `threads check`, for people and as JSON."""

import logging
import shlex
from collections import Counter
from pathlib import Path
from typing import Any

import click

from hpctune.cli.output.printing import print_json, table
from hpctune.threads.recording import Report

_log = logging.getLogger(__name__)
_MOST_FILES = 5
_VERDICTS = {True: "permitted", False: "refused", None: "unchecked"}


def print_verdicts(report: Report, kb: Path, as_json: bool) -> None:
    if as_json:
        print_json({"runs": report.runs, "regions": _rows(report)})
    else:
        _print_table(report, kb)
    if report.uncompared and any(finding.permitted for finding, _ in report.rows):
        _log.warning(
            "the check did not compare %s, which changed while the command ran. A permit says "
            "nothing of results in there: check again with --file",
            shlex.join(report.uncompared[:_MOST_FILES])
            + " and others" * (len(report.uncompared) > _MOST_FILES),
        )


def _rows(report: Report) -> list[dict[str, Any]]:
    return [
        {
            "region": finding.region.region,
            "source": source,
            "threads": finding.region.ceiling,
            "verdict": _VERDICTS[finding.permitted],
            "reason": finding.reason,
            "build_id": finding.region.build_id,
        }
        for finding, source in report.rows
    ]


def _print_table(report: Report, kb: Path) -> None:
    rows = _rows(report)
    columns = [
        c for c in ("region", "source", "threads", "verdict", "reason") if any(r[c] for r in rows)
    ]
    click.echo(table([columns, *([str(row[column]) for column in columns] for row in rows)]))
    counts = Counter(row["verdict"] for row in rows)
    summary = ", ".join(f"{counts[name]} {name}" for name in _VERDICTS.values() if counts[name])
    click.echo(f"\n{summary}, after {report.runs} runs; recorded in {kb}.")
    if any(" became " in row["reason"] for row in rows):
        click.echo(
            "If a refusal quotes only a timing or rounding, check again with --replace and "
            "--ignore or --tolerance."
        )
    if any(row["verdict"] == "permitted" and row["threads"] == 2 for row in rows):
        click.echo(
            "A region checked with two threads will get one thread or all. "
            "Check with more to permit the sizes between."
        )
