"""Team sizes over time, from what HPCTUNE_TRACE recorded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from matplotlib.axes import Axes

from hpctune.errors import BadInput
from hpctune.report import charts
from hpctune.report.blocks import Block, Text, counted, shortened
from hpctune.threads.trace import Line, read_lines

_MOST_PROCESSES, _MOST_REGIONS, _MOST_SHAPES = 4, 6, 500


def read(folder: Path) -> list[Line]:
    if not (lines := read_lines(folder, Line)):
        raise BadInput(
            f"{folder} holds no trace; run an OpenMP program with HPCTUNE_TRACE set to it"
        )
    return lines


def team_sizes(lines: Sequence[Line]) -> Iterator[Block]:
    processes = defaultdict(list)
    for line in lines:
        processes[line.host, line.pid].append(line)
    shown = sorted(processes.values(), key=len, reverse=True)[:_MOST_PROCESSES]
    start = min(own[0].time for own in shown)
    # A process that was killed, or still runs, has no end of its own.
    end = 1.05 * (max(own[-1].time for own in shown) - start) or 1.0
    grid = charts.panels(len(shown), height=2.3, sharex=True)
    for axes, own in zip(grid, shown, strict=True):
        _process(axes, own, start, own[-1].time - start if own[-1].end else end)
    grid[-1].set_xlabel("seconds")
    regions = counted(len({line.region for line in lines}), "region")
    decisions = counted(sum(not line.end for line in lines), "decision")
    yield Text(f"The trace has {decisions} on {regions}.")
    caption = "Each region's team. Where it is shaded, waiting threads slept rather than spun."
    if not all(own[-1].end for own in shown):
        caption += " A process with no recorded end is drawn to the right edge."
    if len(shown) < len(processes):
        caption += f" These {len(shown)} of {len(processes):,} processes changed most."
    if any(len({line.region for line in own}) > _MOST_REGIONS for own in shown):
        caption += f" Each shows the {_MOST_REGIONS} regions that changed most."
    yield charts.chart(grid, caption)


def _process(axes: Axes, lines: Sequence[Line], start: float, end: float) -> None:
    regions: dict[str, list[Line]] = defaultdict(list)
    for line in lines:
        regions[line.region].append(line)
    shown = sorted(regions.values(), key=len, reverse=True)[:_MOST_REGIONS]
    is_many = len(lines) > _MOST_SHAPES
    for at, own in enumerate(shown):
        # Each line is thinner than the last, so that equal teams stay visible.
        axes.step(
            [*(line.time - start for line in own), end],
            [line.threads for line in (*own, own[-1])],
            where="post",
            color=charts.SERIES[at],
            linewidth=1.2 * (1 if is_many else len(shown) - at),
            rasterized=is_many,
        )
    labels = [shortened(own[0].region, 32) for own in shown]
    axes.legend(axes.lines, labels, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8.5)
    top = 1.15 * max(max(line.threads for line in lines), 1)
    axes.fill_between(
        [*(line.time - start for line in lines), end],
        [top * (line.waiting == "sleep") for line in (*lines, lines[-1])],
        step="post",
        color=charts.GREY,
        alpha=0.25,
        linewidth=0,
        rasterized=is_many,
    )
    axes.set_title(f"{shortened(lines[0].host, 40)}, process {lines[0].pid}", loc="left")
    axes.set(ylabel="threads", ylim=(0, top))
    charts.whole_numbers(axes.yaxis)
