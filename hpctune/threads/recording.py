"""A whole `threads check`: from a program to verdicts in a knowledge base."""

import os
import shlex
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from hpctune.execution.processes.commands import Processes
from hpctune.knowledge.records import Check, Verdict
from hpctune.knowledge.storage.store import Store
from hpctune.knowledge.storage.verdicts import standing_verdicts
from hpctune.machine import host_name, node_type
from hpctune.threads.check import Checker, RegionResult
from hpctune.threads.comparison import Rules
from hpctune.threads.runs import Program, Runner
from hpctune.threads.symbols import sources_of


@dataclass(frozen=True)
class Report:
    rows: list[tuple[RegionResult, str]]  # each with its place in the source
    runs: int
    uncompared: Sequence[str] = ()  # files of the current folder that changed in the first run


def check_program(
    kb: Path, program: Program, rules: Rules, timeout: float | None, replaces: bool
) -> Report:
    # Opened first, so that a knowledge base that cannot be written costs no runs.
    with (
        Store(kb) as store,
        tempfile.TemporaryDirectory(prefix="hpctune-check-") as scratch,
        closing(Processes()) as processes,
    ):
        runner = Runner(program, processes, Path(scratch))
        checker = Checker(runner, rules, program.files, timeout)
        findings = checker.findings()
        sources = sources_of(finding.region for finding in findings)
        rows = [(finding, sources.get(finding.region.identity, "")) for finding in findings]
        store.append(
            Check(
                **store.stamp(),
                command=_storable(shlex.join(program.arguments)),
                host=host_name(),
                ignored=tuple(_storable(pattern.pattern) for pattern in rules.ignored),
                files=tuple(map(_storable, program.files)),
                tolerances=(rules.relative, rules.absolute),
                replaces=replaces,
                verdicts=tuple(_verdict(*row) for row in rows if row[0].was_tried),
            )
        )
        store.publish()
    standing = standing_verdicts(store.history.records)
    refusals = {v.identity: v.reason for v in standing if not v.permitted}
    for number, (finding, source) in enumerate(rows):
        if finding.permitted is not False and (reason := refusals.get(finding.region.identity)):
            reason = f"by an earlier check, which --replace forgets: {reason}"
            rows[number] = replace(finding, permitted=False, reason=reason), source
    return Report(rows, runner.count, checker.uncompared)


def _verdict(finding: RegionResult, source: str) -> Verdict:
    region = finding.region
    return Verdict(
        program_id=region.program_id,
        build_id=region.build_id,
        offset=region.offset,
        region=region.region,
        source=source,
        permitted=bool(finding.permitted),
        reason=_storable(finding.reason),
        threads=region.ceiling,
        node_type=node_type(),
    )


def _storable(text: str) -> str:
    return os.fsencode(text).decode(errors="replace")
