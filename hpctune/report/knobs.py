"""Which knobs matter, and how."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from hpctune.report import charts
from hpctune.report.blocks import Block, Chart, Text, counted, distinctly_shortened, shortened
from hpctune.report.results import ShownStudy
from hpctune.report.surface import FEWEST, Surface
from hpctune.spec.search_space.intervals import Interval
from hpctune.spec.search_space.knobs import Domain
from hpctune.spec.values import as_text

_MOST_BARS, _MOST_PANELS, _MOST_TICKS = 12, 6, 7
_TRUSTED_R2 = 0.5


def knobs(study: ShownStudy, surface: Surface) -> Iterator[Block]:
    objective, columns = study.summary.goal.objective, surface.samples.rows.T
    pairs = zip(surface.space.domains, columns, strict=True)
    varied = [name for name, column in pairs if len(set(column[surface.applies(name)])) > 1]
    if not varied:
        return
    if not surface.has_model:
        yield Text(f"Ranking the knobs takes {FEWEST} configurations whose results differ.", "note")
    else:
        shares = {name: share for name, share in surface.shares.items() if name in varied}
        varied, r2 = list(shares), surface.fit.scores.r2
        if r2 < _TRUSTED_R2:
            yield Text(
                f"The knobs' model explains little of what was measured (R² {r2:.2f}), so "
                "take its shares and lines as hints. More trials would help.",
                "caution",
            )
        elif len(shares) > 1:
            yield Text(f"{objective} depends most on {varied[0]}.")
        if len(shares) > 1:
            yield _bars(shares, objective, surface)
    grid = charts.panels(
        min(len(varied), _MOST_PANELS), 2 if len(varied) == 4 else 3, 2.5, sharey=True
    )
    for axes, name in zip(grid, varied, strict=False):
        _effect(axes, name, study, surface)
        charts.measure(axes.yaxis, objective, surface.values)
        axes.yaxis.label.set_visible(axes.get_subplotspec().is_first_col())  # type: ignore[union-attr]
    if any(axes.get_xticklabels()[0].get_rotation() for axes in grid):
        charts.heighten(grid, 0.8)
    caption = "Each configuration, by the value of one knob."
    if surface.has_model:
        caption += (
            " The line is the model's mean with that value, and the others as they were tried."
        )
    yield charts.chart(grid, caption)


def _bars(shares: dict[str, float], objective: str, surface: Surface) -> Chart:
    names = list(shares)[:_MOST_BARS][::-1]
    grid = charts.panels(1, height=0.26 * len(names))
    axes = grid[0]
    bars = axes.barh(range(len(names)), [shares[name] for name in names], 0.7, color=charts.BLUE)
    axes.bar_label(bars, [f"{shares[name]:.0%}" for name in names], padding=4)
    axes.set_yticks(range(len(names)), distinctly_shortened(names, 30))
    axes.set_xticks([])
    axes.grid(False)
    axes.spines["bottom"].set_visible(False)
    axes.margins(x=0.08)
    sampled = f" of {surface.total:,}" if surface.total > len(surface.values) else ""
    return charts.chart(
        grid,
        f"Each knob's share of the variation in {objective}, alone and with others, by a model of "
        f"{counted(len(surface.values), 'configuration')}{sampled}. Constraints play no part.",
    )


def _effect(axes: Axes, name: str, study: ShownStudy, surface: Surface) -> None:
    """Listed values stand evenly apart, in their order. Others stand on their scale."""
    domain, applies = surface.space.domains[name], surface.applies(name)
    indices = surface.samples.rows[applies, list(surface.space.domains).index(name)]
    values, is_pruned = surface.values[applies], surface.is_pruned[applies]
    place_of = domain.column if isinstance(domain, Interval) else np.asarray
    places = place_of(indices)
    if isinstance(domain, Interval):
        charts.knob_scale(axes, domain.is_log, domain.column(np.array([0, domain.size - 1])))
    else:
        places = places + np.random.default_rng(0).uniform(-0.18, 0.18, len(indices))
        _label_values(axes, domain)
    charts.dots(axes, places[~is_pruned], values[~is_pruned], charts.BLUE, "measured")
    label = "pruned: at least this"
    charts.dots(axes, places[is_pruned], values[is_pruned], charts.GREY, label, "^")
    if surface.has_model:
        at, means = surface.effect(name)
        marker = "" if isinstance(domain, Interval) else "_"
        axes.plot(place_of(at), means, color=charts.INK, marker=marker, label="model")
    row = study.winner.choice.row
    winner = study.points.applying(row)
    if name in winner and (index := domain.index(winner[name])) is not None:
        objective = study.point_values(study.summary.goal.objective)[row]
        charts.star(axes, place_of(np.array([index]))[0], objective)
    axes.set_xlabel(shortened(name, 30) + ", where it applies" * (not applies.all()))


def _label_values(axes: Axes, domain: Domain) -> None:
    most = 2 * _MOST_TICKS if domain.is_text else _MOST_TICKS
    ticks = range(0, domain.size, -(-domain.size // most))
    texts = [" ".join(as_text(domain.value(at)).split()) or "(none)" for at in ticks]
    labels = distinctly_shortened(texts, 20)
    if len(labels) * max(map(len, labels)) > 30:
        axes.set_xticks(ticks, labels, rotation=30, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(ticks, labels)
