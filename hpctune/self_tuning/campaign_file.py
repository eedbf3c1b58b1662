"""The campaign of a job's trials, as the tables of an ordinary campaign file."""

import math
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hpctune.self_tuning.command import UserCommand
from hpctune.self_tuning.recipes.layouts import Layout
from hpctune.self_tuning.recipes.plan import Plan
from hpctune.self_tuning.studies.study import TOTAL
from hpctune.self_tuning.studies.verdict import memory_constraint
from hpctune.spec.trial.placeholders import escaped
from hpctune.spec.values import Input


def size_of(layout: Layout | None) -> tuple[int, int] | None:
    return (layout.tasks, layout.cpus_per_task) if layout else None


def longest_run(seconds_left: float, own_limit: float | None) -> float:
    return min(seconds_left, own_limit or math.inf)


def campaign_tables(
    name: str, command: UserCommand, plan: Plan, progress: Mapping[str, Any] | None, fields: Input
) -> dict[str, Any]:
    job = command.job
    tables: dict[str, Any] = {"name": name}
    tables |= plan.campaign(lambda each: command.before_program(size_of(each)))
    tables |= {"inputs": [fields], "progress": dict(progress or {})}
    is_timed = TOTAL in fields or not progress
    if progress and is_timed:
        tables["progress"]["total"] = TOTAL
    goal = tables.setdefault("goal", {})
    goal |= {"minimize": "time"} if is_timed else {"maximize": "rate"}
    if job.memory:
        # Rounded up, since a goal that changed with every job would start confirmation again.
        seconds = 2 ** np.ceil(np.log2(max(longest_run(job.seconds_left, plan.own_limit), 1)))
        limit = memory_constraint(job.memory, seconds, 1 if is_timed else None)
        goal["subject_to"] = [*goal.get("subject_to", ()), limit]
    if job.stdin and plan.reads_stdin:
        tables["trial"] = {"stdin": escaped(str(job.stdin))} | tables["trial"]
    return {key: table for key, table in tables.items() if table}


def campaign_text(tables: Mapping[str, Any], words: Sequence[str], notes: Sequence[str]) -> str:
    comments = [f"The trials of: {shlex.join(words)}", "Run them with `hpctune campaign run FILE`."]
    lines = [
        f"# {ascii(text)[1:-1] if not text.isprintable() else text}" for text in (*comments, *notes)
    ]
    return "\n".join([*lines, *_lines(tables, ())]) + "\n"


def _lines(table: Mapping[str, Any], path: tuple[str, ...]) -> Iterator[str]:
    from hpctune.spec.files.toml_writing import toml_line, toml_value

    def is_section(key: str) -> bool:
        is_inline = path in (("knobs",), ("metrics",)) or (not path and key == "baseline")
        return isinstance(table[key], dict) and not is_inline

    def quoted(key: str) -> str:
        return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else toml_value(key)

    plain = [key for key in table if not is_section(key) and (path or key != "inputs")]
    yield from ["", f"[{'.'.join(path)}]"] if path and (plain or not table) else ()
    yield from (toml_line(quoted(key), table[key]) for key in plain)
    for key in (key for key in table if key not in plain):
        if is_section(key):
            yield from _lines(table[key], (*path, key))
            continue
        for fields in table[key]:
            yield from ["", "[[inputs]]", *(toml_line(name, each) for name, each in fields.items())]
