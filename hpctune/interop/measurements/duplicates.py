"""Tells which rows a knowledge base does not hold yet."""

import hashlib
import math
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

from hpctune.interop.measurements.rows import Measurements, Row
from hpctune.knowledge.history import History
from hpctune.knowledge.records import Observation
from hpctune.spec.search_space.conditions import Conditional, applying
from hpctune.spec.values import Value, as_text


def new_rows(found: Measurements, history: History) -> dict[str, Row]:
    """By the id that each is to have: a digest of its content, and which repeat of that it is.

    The knowledge base's own trials count as earlier repeats, so its export brings nothing new.
    """
    conditional = history.plan.summary.conditional if history.latest_plan else {}
    held = Counter(_content(each, conditional) for each in history.all_observations())
    points = _point_contents(history) if found.are_points and history.latest_plan else set()
    seen: Counter[str] = Counter()
    rows: dict[str, Row] = {}
    ids = {observation.id for observation in history.all_observations()}
    for row in found.rows:
        if row.identity:
            rows |= {} if (id := _digest(row.identity)) in ids else {id: row}
            continue
        content = _content(row, conditional)
        seen[content] += 1
        if seen[content] > held[content] and (content in held or content not in points):
            rows[_digest(f"{content}{seen[content]}")] = row
    return rows


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


def _point_contents(history: History) -> set[str]:
    points = history.points()
    contents = set()
    for at in range(len(points)):
        metrics = {n: m for n, m in points.metrics(at).items() if math.isfinite(m["mean"])}
        means, stds = ({name: m[part] for name, m in metrics.items()} for part in ("mean", "std"))
        row = Row(points.configuration(at), points.input[at], means, stds)
        contents.add(_content(row, points.summary.conditional))
    return contents


def _content(row: Row | Observation, conditional: Conditional) -> str:
    """The same however a file orders its columns and spells its numbers."""
    results = ""
    if row.status == "ok":
        # A spreadsheet keeps 15 digits.
        results = ",".join(
            f"{name}={mean:.15g}~{row.std.get(name, 0):.15g}"
            for name, mean in sorted(row.metrics.items())
        )
    knobs = applying(conditional, row.knobs, row.input) if conditional else row.knobs
    return f"{_pairs(knobs)}|{_pairs(row.input)}|{row.status}|{results}|"


def _pairs(values: Mapping[str, Value]) -> str:
    return ",".join(sorted(map(_pair, values, values.values())))


@lru_cache(maxsize=2**16, typed=True)
def _pair(name: str, value: Value) -> str:
    text = f"{value:.15g}" if isinstance(value, float) else as_text(value)
    return f"{name}={text!a}"
