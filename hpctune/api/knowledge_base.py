"""A knowledge base, for reading."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from hpctune.api.best import Best, best_of
from hpctune.api.keys import StrPath, path_of
from hpctune.campaign.status import read_status
from hpctune.errors import BadInput
from hpctune.interop.measurements.export import observation_row, point_rows, with_std_apart
from hpctune.knowledge.history import load_history
from hpctune.knowledge.selection.nearest_input import InputNeeded
from hpctune.knowledge.selection.query import Answer, Query, ask
from hpctune.knowledge.short_trials import PROJECTION_COLUMNS
from hpctune.knowledge.storage.versions import check_format
from hpctune.spec.files.table import OBSERVATION_COLUMNS, POINT_COLUMNS
from hpctune.spec.goal import objectives_of
from hpctune.spec.values import Value, as_text

Row: TypeAlias = dict[str, Any]
_OF_A_TRIAL = (*OBSERVATION_COLUMNS, "finished")


class KnowledgeBase:
    """Keeps nothing open, and changes nothing: each call reads the file as it is by then."""

    def __init__(self, path: StrPath) -> None:
        self.path = path_of(path).absolute()
        check_format(self.path)
        if not self.path.exists():
            load_history(self.path)  # which raises, unless a journal stands in for it

    def __repr__(self) -> str:
        return f"KnowledgeBase({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    def best(
        self,
        input: Mapping[str, Value] | None = None,
        *,
        minimize: str | Sequence[str] | None = None,
        maximize: str | Sequence[str] | None = None,
        subject_to: str | Sequence[str] | None = None,
        confidence: float | None = None,
        compare: Mapping[str, str] | None = None,
        node_type: str | None = None,
    ) -> Best:
        """What `hpctune best` selects. A new objective drops the stored constraints too."""
        answer = self._ask(input, minimize, maximize, subject_to, confidence, compare, node_type)
        return best_of(answer, self.path)

    def front(
        self,
        input: Mapping[str, Value] | None = None,
        *,
        minimize: str | Sequence[str] | None = None,
        maximize: str | Sequence[str] | None = None,
        subject_to: str | Sequence[str] | None = None,
        confidence: float | None = None,
        compare: Mapping[str, str] | None = None,
        node_type: str | None = None,
    ) -> list[Best]:
        """What `hpctune best --front` lists: the trade-off between several objectives."""
        answer = self._ask(input, minimize, maximize, subject_to, confidence, compare, node_type)
        return [best_of(each, self.path) for each in answer.front()]

    def _ask(
        self,
        input: Mapping[str, Value] | None,
        minimize: str | Sequence[str] | None,
        maximize: str | Sequence[str] | None,
        subject_to: str | Sequence[str] | None,
        confidence: float | None,
        compare: Mapping[str, str] | None,
        node_type: str | None,
    ) -> Answer:
        if confidence is not None and not confidence >= 0:
            raise BadInput(f"confidence counts standard deviations, and cannot be {confidence}")
        query = Query(
            input=_texts(input),
            compare=compare or {},
            minimize=objectives_of(minimize),
            maximize=objectives_of(maximize),
            subject_to=[subject_to] if isinstance(subject_to, str) else subject_to,
            confidence=confidence,
            node_type=node_type,
        )
        try:
            return ask(self.path, query)
        except InputNeeded as needed:
            raise BadInput(needed.asking_for(f"input={{{needed.name!r}: ...}}")) from None

    def observations(self, *, set_aside: bool = False) -> list[Row]:
        """A row for each trial, as `pandas.DataFrame` takes it. Only a success has metrics."""
        history = load_history(self.path)
        trials = history.as_shown(history.with_steps(set_aside))
        return _flat(list(map(observation_row, trials)), _OF_A_TRIAL)

    def points(self) -> list[Row]:
        """A row for each configuration, input and node type, measured or predicted."""
        points = point_rows(load_history(self.path).points())
        return _flat(list(map(with_std_apart, points)), POINT_COLUMNS)

    def status(self) -> dict[str, Any]:
        """What `hpctune campaign status --json` prints."""
        return msgspec.json.decode(msgspec.json.encode(read_status(self.path).fields()), type=dict)

    def report(
        self,
        output: StrPath | None = None,
        *,
        input: Mapping[str, Value] | None = None,
        node_type: str | None = None,
        trace: StrPath | None = None,
        metrics: str | Iterable[str] = (),
    ) -> Path:
        """Write the page of `hpctune report`, and return where it is."""
        from hpctune.report.page import Page, check_output  # matplotlib is slow to import

        path = path_of(output or f"{self.path.stem}.html")
        check_output(path)
        picked = [metrics] if isinstance(metrics, str) else list(map(str, metrics))
        folder = path_of(trace) if trace else None
        Page(self.path, _texts(input), node_type, folder, metrics=picked).write(path)
        return path


def _texts(fields: Mapping[str, Value] | None) -> dict[str, str]:
    if fields is None:
        return {}
    if not hasattr(fields, "items"):  # as a row of a DataFrame has, which is no Mapping
        raise BadInput(f"input is a dict such as {{'n': 512}}, not {fields!r}")
    return {
        name: as_text(tuple(value) if isinstance(value, list) else value)
        for name, value in fields.items()
    }


def _flat(rows: Sequence[Row], others: Iterable[str]) -> list[Row]:
    """All with the same keys. A name of the user's wins over one of `others`."""
    columns: dict[str, tuple[str, str, object]] = {}
    for group in ("knobs", "input", "metrics", "std"):
        prefix, gap = "std:" * (group == "std"), math.nan if group in ("metrics", "std") else None
        for name in dict.fromkeys(name for row in rows for name in row[group]):
            column = f"{group}:{name}" if prefix + name in columns else prefix + name
            columns[column] = group, name, gap
    others = (*others, *PROJECTION_COLUMNS * any("projected" in row for row in rows))
    own = {f"trial:{name}" if name in columns else name: name for name in others}
    return [
        {column: row[group].get(name, gap) for column, (group, name, gap) in columns.items()}
        | {column: row.get(name) for column, name in own.items()}
        for row in rows
    ]
