"""What a file says was measured, whatever its format."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field

from msgspec import Struct

from hpctune.knowledge.records import Observation, Status, Summary
from hpctune.spec.files.numbers import printed_number
from hpctune.spec.schema import Distance
from hpctune.spec.values import Configuration, Input

ABSENT = ""  # the value of a knob that does not apply

_NO_NUMBER = re.compile(r"|#?n/?a|null|none|-+", re.IGNORECASE)


class Row(Struct, gc=False):
    knobs: Configuration
    input: Input
    metrics: dict[str, float]  # finite, and none unless the status is ok
    std: dict[str, float]
    status: Status = "ok"
    reason: str = ""
    host: str = ""
    source: Observation | None = None  # in another knowledge base
    identity: str = ""  # if the file names each run, so that equal results are no duplicates
    at_least: dict[str, float] = {}  # the metrics at whose limit the run was ended


@dataclass
class Measurements:
    """All rows have the same knobs and input fields."""

    format: str
    knobs: list[str]
    fields: list[str]
    metrics: list[str]  # the first is the one to minimise
    rows: list[Row]
    name: str | None = None
    names_goal: bool = False  # else minimising the first metric is a guess
    are_points: bool = False  # means, rather than single runs
    distance: Distance = "log"
    skipped: Counter[str] = field(default_factory=Counter)  # by why they are no measurements
    has_projections: bool = False
    is_maximized: bool = False  # the first metric
    is_own: bool = False  # written by hpctune, so its statuses are the whole truth
    summary: Summary | None = None  # of another knowledge base


def measured_number(text: str) -> float | None:
    """NaN where the text says that there is no number, and None if it says something else."""
    return math.nan if _NO_NUMBER.fullmatch(text.strip()) else printed_number(text)


def cleaned(row: Row, is_said_ok: bool = False) -> Row:
    """Drop numbers that are not finite. That fails the row, unless the file says it worked."""
    if row.status == "ok" and not (row.metrics and all(map(math.isfinite, row.metrics.values()))):
        finite = {name: mean for name, mean in row.metrics.items() if math.isfinite(mean)}
        if not (finite and is_said_ok):
            lacking = next((name for name in row.metrics if name not in finite), "any metric")
            row.status, row.reason = "failed", f"the file has no finite number for {lacking}"
        row.metrics = finite
    if row.status != "ok":
        row.metrics, row.reason = {}, row.reason or f"the file says {row.status}"
    if row.std:
        row.std = {n: std for n, std in row.std.items() if n in row.metrics and math.isfinite(std)}
    return row


def deviation(samples: list[float]) -> float:
    mean = sum(samples) / len(samples)
    return math.dist(samples, [mean] * len(samples)) / math.sqrt(len(samples) - 1)


def skip_early_failures(found: Measurements) -> None:
    """A tuner's trial may fail before it has asked for all its knobs. It has no configuration."""

    def absent(row: Row) -> tuple[str, ...]:
        return tuple(name for name, value in row.knobs.items() if value == ABSENT)

    possible = {absent(row) for row in found.rows if row.status == "ok"} | {()}
    whole = [row for row in found.rows if absent(row) in possible]
    if len(whole) < len(found.rows):
        found.skipped["incomplete"] += len(found.rows) - len(whole)
        found.rows = whole
