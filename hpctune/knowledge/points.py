"""Operating points: what is known of each configuration, for each input and node type."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile
from typing import Any, Generic, TypeAlias, TypeVar

import msgspec
import numpy as np

from hpctune.knowledge.adjustment import Samples
from hpctune.knowledge.records import ANY_NODE_TYPE, IMPORTED, Observation, Summary
from hpctune.knowledge.short_trials import ShortTrials, is_short, short_trials_of
from hpctune.spec.search_space.columns import Column, Indices, Mask, Numbers, column_of
from hpctune.spec.trial.resources import NodeResources
from hpctune.spec.values import Configuration, Input, Key, Value, key_of

CONFIRMING_RUNS = 3
SUCCESSES_PER_FAILURE = 20
IMPLAUSIBLE_SPEED_UP = 5

StudyKey: TypeAlias = tuple[str, Key]  # a node type and an input
Histories: TypeAlias = dict[Key, list[Observation]]  # by configuration
_T = TypeVar("_T")
_CODED = ("input", "node_type", "build", "resources", "reruns", "short")
_PLAIN = (
    "runs",
    "failures",
    "reliable",
    "confirmed",
    "measured",
    "superseded",
    "exact_only",
    "rough",
    "stale",
    "implausible",
)


@dataclass(frozen=True)
class Coded(Generic[_T]):
    """A column as its distinct values and, for each row, the position of its own."""

    values: Sequence[_T]
    codes: Indices

    @classmethod
    def of(cls, cells: Sequence[_T]) -> "Coded[_T]":
        # By their JSON, since Python takes 1, 1.0 and true for equal.
        texts = list(map(msgspec.json.Encoder().encode, cells))
        distinct = dict(zip(texts, cells, strict=True))
        positions = {text: position for position, text in enumerate(distinct)}
        codes = np.fromiter(map(positions.__getitem__, texts), np.int64, len(texts))
        return cls(list(distinct.values()), codes)

    @classmethod
    def joined(cls, parts: Sequence["Coded[_T]"]) -> "Coded[_T]":
        every = cls.of([value for part in parts for value in part.values])
        starts = np.cumsum([0, *(len(part.values) for part in parts)])
        codes = [every.codes[start + p.codes] for start, p in zip(starts, parts, strict=False)]
        return cls(every.values, np.concatenate(codes))

    def take(self, rows: Mask) -> "Coded[_T]":
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Coded([self.values[code] for code in used.tolist()], codes)

    def __getitem__(self, row: int) -> _T:
        return self.values[int(self.codes[row])]

    def equals(self, wanted: _T) -> Mask:
        return np.array([value == wanted for value in self.values], dtype=bool)[self.codes]

    def cells(self) -> list[_T]:
        return [self.values[code] for code in self.codes.tolist()]


class Run(msgspec.Struct, frozen=True, omit_defaults=True):
    """One of the runs behind a point, with its metrics adjusted for the node and for drift."""

    host: str
    series: int
    turn: int  # among the trials of its study
    metrics: dict[str, float]
    is_outlier: bool = False


@dataclass(frozen=True)
class Points:
    summary: Summary
    knobs: dict[str, Coded[Value]]
    input: Coded[Input]
    node_type: Coded[str]
    build: Coded[str]
    resources: Coded[NodeResources | None]  # those of its latest trial
    reruns: Coded[tuple[Run, ...]]  # all its runs that count, if one of them was to confirm it
    short: Coded[ShortTrials | None]  # None if its trials ran to their end
    mean: dict[str, Numbers]
    std: dict[str, Numbers]
    runs: Indices  # that the mean is taken over
    failures: Indices  # of a configuration that had worked
    reliable: Mask
    confirmed: Mask
    measured: Mask  # else predicted, with no runs
    superseded: Mask  # imported, and a campaign has since measured its input
    exact_only: Mask  # not its cluster's representative, so it serves only its own input
    rough: Mask  # predicted by models that missed their targets
    stale: Mask  # not run since a drift, and only scaled by it
    implausible: Mask  # ran far faster than the baseline, and printed something else
    pruned: int = 0  # configurations, which have no point

    @classmethod
    def joined(cls, parts: Sequence["Points"]) -> "Points":
        first = parts[0]
        columns: dict[str, Any] = {
            **{name: Coded.joined([getattr(part, name) for part in parts]) for name in _CODED},
            **{name: np.concatenate([getattr(part, name) for part in parts]) for name in _PLAIN},
        }
        return cls(
            summary=first.summary,
            pruned=first.pruned,
            knobs={name: Coded.joined([p.knobs[name] for p in parts]) for name in first.knobs},
            mean={name: np.concatenate([p.mean[name] for p in parts]) for name in first.mean},
            std={name: np.concatenate([p.std[name] for p in parts]) for name in first.std},
            **columns,
        )

    def take(self, rows: Mask) -> "Points":
        return Points(
            summary=self.summary,
            pruned=self.pruned,
            knobs={name: column.take(rows) for name, column in self.knobs.items()},
            mean={name: column[rows] for name, column in self.mean.items()},
            std={name: column[rows] for name, column in self.std.items()},
            **{name: getattr(self, name).take(rows) for name in _CODED},
            **{name: getattr(self, name)[rows] for name in _PLAIN},
        )

    def __len__(self) -> int:
        return len(self.runs)

    def configuration(self, row: int) -> Configuration:
        return {name: column[row] for name, column in self.knobs.items()}

    def applying(self, row: int) -> Configuration:
        """As it is shown: without the knobs that do not apply."""
        return self.summary.applying(self.configuration(row), self.input[row])

    def metrics(self, row: int) -> dict[str, dict[str, float]]:
        return {
            name: {"mean": float(self.mean[name][row]), "std": float(self.std[name][row])}
            for name in self.mean
        }

    def means(self, row: int) -> dict[str, float]:
        return {name: float(column[row]) for name, column in self.mean.items()}

    def intervals(self, row: int) -> dict[str, dict[str, float]]:
        """Of its projected metrics."""
        return short.intervals(self.means(row)) if (short := self.short[row]) else {}

    def fields(self, row: int) -> dict[str, Any]:
        """The point as `export` and `best` print it."""
        short = self.short[row] or (ShortTrials() if any(self.short.values) else None)
        return {
            "knobs": self.applying(row),
            "input": self.input[row],
            "metrics": self.metrics(row),
            "measured": bool(self.measured[row]),
            "confirmed": bool(self.confirmed[row]),
            "runs": int(self.runs[row]),
            "failures": int(self.failures[row]),
            "reliable": bool(self.reliable[row]),
            "node_type": self.node_type[row],
            **(short.fields(self.means(row)) if short else {}),
        }

    def at_baseline(self, knobs: Collection[str]) -> Mask:
        """The rows in which these knobs have the baseline's values."""
        baseline = self.summary.baseline
        rows = np.full(len(self), baseline is not None)
        for name in knobs if baseline else ():
            rows &= self.knobs[name].equals((baseline or {})[name])
        return rows

    @cached_property
    def is_baseline(self) -> Mask:
        return self.at_baseline(self.knobs)

    @cached_property
    def study(self) -> Indices:
        """A number for each pair of input and node type."""
        return _study(self.input, self.node_type)

    @cached_property
    def baseline_row(self) -> Indices:
        """For each row, the baseline's row for the same input and node type, or -1.

        Imported rows with no baseline of their own take one that was measured for their input.
        """
        by_study = np.full(len(self.input.values) * len(self.node_type.values), -1)
        by_study[self.study[self.is_baseline]] = np.flatnonzero(self.is_baseline)
        by_input = np.full(len(self.input.values), -1)
        measured = np.flatnonzero(self.is_baseline & self.measured)
        by_input[self.input.codes[measured]] = measured
        own = by_study[self.study]
        borrows = (own < 0) & self.node_type.equals(ANY_NODE_TYPE)
        return np.where(borrows, by_input[self.input.codes], own)

    def columns(self, names: Iterable[str]) -> dict[str, Column]:
        """For expressions over metrics, knobs, input fields and `baseline.` names."""
        return {name: self._column(name) for name in names}

    def _column(self, name: str) -> Column:
        if name in self.mean:
            return self.mean[name]
        if name in self.knobs:
            return column_of(self.knobs[name].values)[self.knobs[name].codes]
        if not name.startswith("baseline."):
            return column_of([fields[name] for fields in self.input.values])[self.input.codes]
        name = name.removeprefix("baseline.")
        if name in self.mean:
            return np.append(self.mean[name], np.nan)[self.baseline_row]
        return column_of([(self.summary.baseline or {})[name]])


def summarise(
    summary: Summary, histories: Iterable[Sequence[Observation]], adjusts: bool = True
) -> Points:
    """A point for each history, the observations of one configuration, that has a success.

    If it `adjusts`, the means allow for slow nodes, drift and outliers.
    """
    every: list[Observation] = []
    counted: list[int] = []  # positions in `every`
    latest, sizes, runs, failures, confirmed, reliable = [], [], [], [], [], []
    pruned = 0
    for history in histories:
        good = [observation for observation in history if observation.status == "ok"]
        if not good:
            pruned += any(observation.status == "pruned" for observation in history)
            continue
        if any(o.stretch and is_short(o) and o.phase != "stale" for o in good):
            # A whole run includes what the projections of its rivals omit.
            good = [observation for observation in good if observation.phase != "exploit"]
        # Prefer the confirming runs: the first result is biased, since it was picked as good.
        again = _last_full_series(good)
        confirmed.append(bool(again))
        counted += (len(every) + at for at in again or range(len(good)))
        every += good
        sizes.append(len(good))
        runs.append(len(again or good))
        lapsed = [observation.status for observation in lapses(history)]
        failures.append(len(lapsed))
        # One crash may be the machine's fault. A wrong answer is the configuration's.
        allowed = 1 if all(o.origin == "campaign" for o in lapses(history)) else 0
        reliable.append("invalid" not in lapsed and (len(lapsed) <= allowed or is_proven(history)))
        latest.append(good[-1])
    counts = np.array(runs, dtype=np.int64)
    inputs = Coded.of([{name: o.input[name] for name in summary.input_fields} for o in latest])
    node_types = Coded.of([o.node_type for o in latest])
    rows = np.repeat(np.arange(len(counts)), sizes)
    samples = Samples(summary, every, rows)
    if adjusts:
        samples.adjust(_study(inputs, node_types)[rows])
    stated = [every[at].std for at in counted]
    mean, std = {}, {}
    for name in summary.metrics:
        within = np.array([each.get(name, 0.0) for each in stated])
        mean[name] = _moments(samples.for_mean(name)[counted], within, counts)[0]
        std[name] = _moments(samples.measured[name][counted], within, counts)[1]  # as jobs see it
    points = Points(
        summary=summary,
        knobs={name: Coded.of([o.knobs[name] for o in latest]) for name in summary.knobs},
        input=inputs,
        node_type=node_types,
        build=Coded.of([o.build for o in latest]),
        resources=Coded.of([o.resources for o in latest]),
        reruns=_reruns(every, samples, counted, counts),
        short=_short(every, counted, counts),
        mean=mean,
        std=std,
        runs=counts,
        failures=np.array(failures, dtype=np.int64),
        reliable=np.array(reliable, dtype=bool),
        confirmed=np.array(confirmed, dtype=bool),
        measured=np.ones(len(counts), dtype=bool),
        superseded=_superseded(latest),
        exact_only=np.zeros(len(counts), dtype=bool),
        rough=np.zeros(len(counts), dtype=bool),
        stale=np.array([o.phase == "stale" for o in latest], dtype=bool),
        implausible=np.zeros(len(counts), dtype=bool),
        pruned=pruned,
    )
    if "time" in mean:
        points.implausible[_implausible_rows(points, every, rows, samples.measured["time"])] = True
    return points


def has_worked(history: Sequence[Observation]) -> bool:
    return any(observation.status == "ok" for observation in history)


def lapses(history: Sequence[Observation]) -> list[Observation]:
    """A configuration's failures after its first success."""
    return [o for o in dropwhile(lambda o: o.status != "ok", history) if o.has_failed]


def is_proven(history: Sequence[Observation]) -> bool:
    """Whether its failures are rare enough to be blamed on their inputs."""
    successes = sum(o.successes_before + (o.status == "ok") for o in history)
    return successes >= SUCCESSES_PER_FAILURE * sum(o.has_failed for o in history)


def _study(inputs: Coded[Input], node_types: Coded[str]) -> Indices:
    return inputs.codes * len(node_types.values) + node_types.codes


def _implausible_rows(
    points: Points, every: Sequence[Observation], rows: Indices, seconds: Numbers
) -> list[int]:
    """A program can give up at once and still exit with 0, as after Fortran's STOP."""
    baselines = points.baseline_row[rows]
    is_quick = seconds * IMPLAUSIBLE_SPEED_UP < np.append(points.mean["time"], np.nan)[baselines]
    is_quick &= points.short.equals(None)[rows]  # otherwise its progress shows its work
    usual: dict[int, set[str]] = {}
    for at in np.flatnonzero(baselines == rows).tolist():
        if words := every[at].output_words:
            usual.setdefault(rows.item(at), set()).add(words)
    return [
        rows.item(at)
        for at in np.flatnonzero(is_quick).tolist()
        if (words := every[at].output_words) and words not in usual.get(baselines.item(at), [words])
    ]


def _last_full_series(good: Sequence[Observation]) -> list[int]:
    by_series: dict[int, list[int]] = {}
    for at, observation in enumerate(good):
        if observation.phase == "confirm":
            by_series.setdefault(observation.series, []).append(at)
    return next((s for s in reversed(by_series.values()) if len(s) >= CONFIRMING_RUNS), [])


def _reruns(
    every: Sequence[Observation], samples: Samples, counted: Sequence[int], counts: Indices
) -> Coded[tuple[Run, ...]]:
    def run(at: int) -> Run:
        o, columns = every[at], samples.adjusted.items()
        metrics = {name: column.item(at) for name, column in columns if name in o.metrics}
        return Run(o.host, o.series, samples.turn.item(at), metrics, samples.is_outlier.item(at))

    rows, ends = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts)
    confirms = np.array([every[at].phase == "confirm" for at in counted], dtype=bool)
    values: list[tuple[Run, ...]] = [()]
    codes = np.zeros(len(counts), dtype=np.int64)
    for row in np.unique(rows[confirms]).tolist():
        own = counted[ends[row] - counts[row] : ends[row]]
        codes[row] = len(values)
        values.append(tuple(run(at) for at in own if every[at].phase in ("explore", "confirm")))
    return Coded(values, codes)


def _short(
    every: Sequence[Observation], counted: Sequence[int], counts: Indices
) -> Coded[ShortTrials | None]:
    if not any(observation.stretch for observation in every):
        return Coded([None], np.zeros(len(counts), dtype=np.int64))
    groups = np.split(np.array(counted), np.cumsum(counts)[:-1])
    return Coded.of([short_trials_of([every[at] for at in group]) for group in groups])


def _superseded(latest: Sequence[Observation]) -> Mask:
    """Imported points whose input a campaign has since measured. They must not outrank those."""
    imported = {at: o for at, o in enumerate(latest) if o.revision == IMPORTED}
    own = sorted((o for o in latest if imported and o.revision != IMPORTED), key=lambda o: o.time)
    measured_at = {key_of(o.input): o.time for o in own}
    superseded = np.zeros(len(latest), dtype=bool)
    superseded[
        [at for at, o in imported.items() if o.time < measured_at.get(key_of(o.input), 0)]
    ] = True
    return superseded


def _moments(samples: Numbers, stated: Numbers, counts: Indices) -> tuple[Numbers, Numbers]:
    """Mean and standard deviation of consecutive groups. Equal samples give exactly themselves.

    A step need not record every metric, so NaN is left out.
    """
    known, size = ~np.isnan(samples), len(counts)
    samples, group = samples[known], np.repeat(np.arange(size), counts)[known]
    counts = np.bincount(group, minlength=size)
    first = np.append(samples, np.nan)[np.cumsum(counts) - counts]
    with np.errstate(all="ignore"):
        mean = first + np.bincount(group, samples - first[group], size) / counts
        squares = np.bincount(group, (samples - mean[group]) ** 2, size)
        within = np.bincount(group, stated[known] ** 2, size) / counts
        return mean, np.sqrt(squares / np.maximum(counts - 1, 1) + within)
