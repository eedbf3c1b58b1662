"""Programs that were measured in every configuration, read from a folder of CSV tables.

Knob columns come first, the first `metric:` column is the one to minimise, an empty cell is a
failure, and a `feature:` column tells machines apart.
"""

import csv
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from hpctune.spec.search_space.columns import Indices, Numbers
from hpctune.spec.search_space.space import Space, SpaceDefinition
from hpctune.spec.values import Value, from_text

# The machine that stands for its program in published figures. Any other table has its first.
_USUAL = {"convolution": "A100", "dedispersion": "MI250X", "gemm": "RTX_3090", "pnpoly": "RTX_3090"}


@dataclass(frozen=True)
class Measured:
    """One program on one machine."""

    program: str
    machine: str
    knobs: dict[str, tuple[Value, ...]]
    rows: Indices
    values: Numbers  # NaN for a failure
    metrics: dict[str, Numbers] = field(default_factory=dict)  # all, of which `values` is the first

    @cached_property
    def space(self) -> Space:
        listed = dict(zip(self.knobs, self.rows.T.tolist(), strict=True))
        return Space(SpaceDefinition(knobs=dict(self.knobs), listed=listed), {})

    @cached_property
    def value_of(self) -> dict[tuple[int, ...], float]:
        return dict(zip(map(tuple, self.rows.tolist()), self.values.tolist(), strict=True))

    @cached_property
    def optimum(self) -> float:
        return float(np.nanmin(self.values))


def read_programs(folder: Path) -> list[list[Measured]]:
    """For each table its machines, the usual one first."""
    if not (paths := sorted(folder.glob("*.csv"))):
        raise SystemExit(f"{folder} has no CSV tables")
    return [read_table(path) for path in paths]


def geometric_mean(ratios: Iterable[float]) -> float:
    return float(np.exp(np.log(list(ratios)).mean()))


def read_table(path: Path) -> list[Measured]:
    with path.open(newline="") as file:
        header, *lines = csv.reader(file)
    width = next(at for at, name in enumerate(header) if name.startswith("metric:"))
    features = [at for at, name in enumerate(header) if name.startswith("feature:")]
    knobs, columns = {}, []
    for at, name in enumerate(header[:width]):
        texts = sorted({line[at] for line in lines}, key=_in_order)
        knobs[name] = tuple(map(from_text, texts))
        positions = {text: position for position, text in enumerate(texts)}
        columns.append([positions[line[at]] for line in lines])
    metrics = {
        name.removeprefix("metric:"): np.array([float(line[at] or "nan") for line in lines])
        for at, name in enumerate(header)
        if name.startswith("metric:")
    }
    rows, values = np.column_stack(columns), next(iter(metrics.values()))
    machines = np.array([" ".join(line[at] for at in features) for line in lines])
    names = sorted(dict.fromkeys(machines.tolist()), key=lambda name: name != _USUAL.get(path.stem))
    return [
        Measured(
            path.stem, name, knobs, rows[own], values[own], {n: c[own] for n, c in metrics.items()}
        )
        for name, own in ((name, machines == name) for name in names)
    ]


def _in_order(text: str) -> tuple[float, str]:
    value = from_text(text)
    return (value, "") if isinstance(value, int | float) else (np.inf, text)
