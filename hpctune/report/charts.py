"""Draws with matplotlib, into SVG that stands inside the page."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from hpctune.knowledge.selection.wording import number, unit_of
from hpctune.learning.models import scale
from hpctune.report.blocks import Chart, shortened
from hpctune.spec.search_space.columns import Numbers

# Safe for colour-blind readers. Marker shapes separate the series in greyscale.
BLUE, ORANGE, GREEN, RED, GREY, INK = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#9aa3ad",
    "#1c2430",
)
SERIES = (BLUE, ORANGE, GREEN, RED, "#cc79a7", "#56b4e9", INK, GREY)
IMAGE_KINDS = ("svg", "pdf", "png")
_WIDTH = 9.0  # inches, which the page scales to its column
_MOST_SHAPES = 600  # more dots than this become one image
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "hpctune",
    "text.parse_math": False,  # a knob's value may have dollar signs
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8ebef",
    "legend.frameon": False,
}


@contextmanager
def drawing() -> Iterator[None]:
    """Without the user's own settings. Missing glyphs do not matter: the browser has its own."""
    style = matplotlib.style.context(["default", _STYLE])
    with style, np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


def panels(count: int, columns: int = 1, height: float = 3.2, **shared: Any) -> list[Axes]:
    """The axes of a new figure. `height` is per row."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure((_WIDTH, rows * height + 0.3), layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for unused in grid[count:]:
        unused.remove()
    return grid[:count]


def heighten(grid: list[Axes], inches: float) -> None:
    figure = _figure(grid)
    figure.set_figheight(figure.get_figheight() + inches)


def dots(axes: Axes, x: Any, y: Any, color: str, label: str, marker: str = "o") -> None:
    if count := len(x):
        is_many = count > _MOST_SHAPES
        axes.plot(
            bounded(x),
            bounded(y),
            marker,
            color=color,
            label=label,
            markersize=2 if is_many else 4.5,
            alpha=0.35 if is_many else 0.8,
            markeredgewidth=1.2 if marker in "x|" else 0,
            rasterized=is_many,
        )


def star(axes: Axes, x: float, y: float, label: str = "winner") -> None:
    style: dict[str, Any] = {"markersize": 15, "markeredgecolor": INK, "markeredgewidth": 0.8}
    style |= {"clip_on": False, "in_layout": False}  # a winner lies at the edge
    axes.plot(bounded(x), bounded(y), "*", color=ORANGE, label=label, zorder=5, **style)


def diamond(axes: Axes, x: float, y: float) -> None:
    style: dict[str, Any] = {"markersize": 7, "markeredgecolor": INK, "markeredgewidth": 1.4}
    axes.plot(bounded(x), bounded(y), "D", color="white", label="baseline", zorder=4, **style)


def bounded(values: Any) -> Numbers:
    return scale.bounded(np.asarray(values, dtype=float))


def measure(axis: Axis, name: str, values: Any, prefix: str = "") -> None:
    """Label an axis for a metric or expression; logarithmic if the values spread widely."""
    unit, size = unit_of(name)
    axis.set_label_text(prefix + shortened(name, 40) + (f" ({unit})" if unit else ""))
    known = bounded(values)[np.isfinite(values)]
    if len(known) and 0 < 8 * known.min() < known.max():
        (axis.axes.set_xscale if axis is axis.axes.xaxis else axis.axes.set_yscale)("log")
        is_wide = known.max() > 200 * known.min()
        locator: ticker.Locator = ticker.LogLocator(subs=(1,) if is_wide else (1, 2, 5), numticks=7)
        axis.set_minor_locator(ticker.NullLocator())
    else:
        locator = ticker.MaxNLocator(5, steps=[1, 2, 5, 10])
    axis.set_major_locator(_InUnits(locator, size))
    axis.set_major_formatter(DistinctNumbers(size))


def knob_scale(axes: Axes, is_log: bool, ends: Numbers) -> None:
    """For the x axis of a small panel. Matplotlib's own labels for powers of ten need TeX."""
    locator: ticker.Locator = ticker.MaxNLocator(4, steps=[1, 2, 5, 10])
    if is_log:
        axes.set_xscale("log")
        if ends[1] >= 8 * ends[0]:
            is_wide = ends[1] > 50 * ends[0]
            locator = ticker.LogLocator(subs=(1,) if is_wide else (1, 2, 5), numticks=5)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_minor_locator(ticker.NullLocator())
    axes.xaxis.set_major_formatter(DistinctNumbers())


def whole_numbers(axis: Axis) -> None:
    axis.set_major_locator(ticker.MaxNLocator(6, integer=True, min_n_ticks=1))
    axis.set_major_formatter(DistinctNumbers())


def chart(grid: list[Axes], caption: str) -> Chart:
    figure = _with_legend(grid)
    output = io.StringIO()
    figure.savefig(output, format="svg", dpi=130, metadata={"Date": None})
    text, (width, height) = output.getvalue(), 72 * figure.get_size_inches()
    # Several charts share a page, where the names of groups would no longer be unique.
    body = re.sub(r'<g id="[^"]*"', "<g", text[text.index("</metadata>") + len("</metadata>") :])
    return Chart(f'<svg role="img" viewBox="0 0 {width:g} {height:g}">{body}', caption)


def image(grid: list[Axes], kind: str) -> bytes:
    """A file of one of the `IMAGE_KINDS`. Its text becomes shapes, which need no font."""
    output = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "path", "pdf.fonttype": 42}):
        _with_legend(grid).savefig(output, format=kind, dpi=300)
    return output.getvalue()


def _with_legend(grid: list[Axes]) -> Figure:
    figure = _figure(grid)
    entries = {
        label: handle
        for axes in grid
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries and not any(axes.get_legend() for axes in grid):
        columns = 6 if len("".join(entries)) < 80 else 4
        legend = figure.legend(entries.values(), entries, loc="outside upper left", ncols=columns)
        for handle in filter(None, legend.legend_handles):
            handle.set(alpha=None, rasterized=False)
    return figure


def _figure(grid: list[Axes]) -> Figure:
    figure = grid[0].get_figure()
    assert isinstance(figure, Figure)
    return figure


class _InUnits(ticker.Locator):
    """Ticks at round numbers of a unit, such as MiB for bytes."""

    def __init__(self, locator: ticker.Locator, size: int) -> None:
        self._locator, self._size = locator, size

    def __call__(self) -> Any:
        assert self.axis
        low, high = np.divide(self.axis.get_view_interval(), self._size)
        return np.multiply(self._locator.tick_values(low, high), self._size)


class DistinctNumbers(ticker.Formatter):
    """Labels in a unit, with as many digits as tell the ticks apart."""

    def __init__(self, size: int = 1) -> None:
        self._size = size

    def __call__(self, x: float, pos: int | None = None) -> str:
        return number(x / self._size)

    def format_ticks(self, values: list[float]) -> list[str]:
        labels = [self(value) for value in values]
        for digits in range(5, 18):
            if len(set(labels)) == len(set(values)):
                break
            labels = [f"{value / self._size:,.{digits}g}" for value in values]
        return labels
