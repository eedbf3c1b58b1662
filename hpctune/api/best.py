"""A selected configuration, as plain values."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from hpctune.interop.measurements.export import with_std_apart
from hpctune.knowledge.selection.query import Answer
from hpctune.knowledge.selection.wording import doubts, gain_text, origin_text, projection_text
from hpctune.spec.values import Configuration, Input, describe


@dataclass(frozen=True)
class Gain:
    objective: str
    best: float
    baseline: float
    fraction: float | None  # of the baseline's objective; None where that is 0
    margin: float | None  # None unless both were measured again
    confidence: float | None
    within_noise: bool
    predicted: bool
    ratio: float | None = None  # `best` over `baseline`; None unless both are positive
    low: float | None = None  # the ends of its interval; None if `margin` is
    high: float | None = None
    projected: bool = False  # from short trials


@dataclass(frozen=True, kw_only=True)
class Best:
    """The fields of `hpctune best --json`, with the metrics' means apart from their spread."""

    knobs: Configuration
    input: Input  # the measured one that was nearest
    metrics: dict[str, float]
    std: dict[str, float]
    gain: Gain | None  # None without a baseline's result
    measured: bool  # else predicted
    confirmed: bool
    runs: int
    failures: int
    reliable: bool
    node_type: str
    relaxed: list[str]  # the constraints that nothing meets
    outside: list[str]  # the input's features that lie far outside what was measured
    build_dir: str | None = None
    sbatch: list[str] = field(default_factory=list)
    projected: bool = False  # `time` and `node_hours`, from short trials
    settled: bool = True  # the rate in those trials
    time_low: float | None = None  # the ends of the projections' 90% intervals
    time_high: float | None = None
    node_hours_low: float | None = None
    node_hours_high: float | None = None
    all_knobs: Configuration = field(default_factory=dict)  # also those that do not apply
    _words: str = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self._words


def best_of(answer: Answer, kb: Path) -> Best:
    winner, fields = answer.winner, answer.fields(kb)
    gained = gain_text(winner)
    lines = [describe(fields["knobs"]), f"gain: {gained}" if gained else ""]
    lines += [origin_text(winner)] * (not fields["measured"] and not gained)
    if projection := projection_text(winner.points, winner.choice.row):
        lines.append(f"projected: {projection}")
    lines += (text for _, text in doubts(winner))
    gain, fields["relaxed"] = fields.pop("gain"), list(fields["relaxed"])
    return Best(
        **with_std_apart(fields),
        gain=msgspec.convert(gain, Gain) if gain else None,
        all_knobs=winner.points.configuration(winner.choice.row),
        _words="\n".join(filter(None, [*lines, *map(str, answer.far)])),
    )
