"""How a program scales, and what to ask Slurm for. The section can go into a proposal."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from hpctune.errors import BadInput, HpctuneError
from hpctune.knowledge.history import History
from hpctune.knowledge.records import IMPORTED
from hpctune.report import charts
from hpctune.report.blocks import Block, Card, Cards, Chart, Code, Heading, Rows, Text, sentence
from hpctune.sizing import wording
from hpctune.sizing.advice import Advice, Question, advise
from hpctune.sizing.runs import NODES
from hpctune.sizing.scaling import ScalingRow
from hpctune.spec.values import describe

_MOST_TICKS = 7
_HEADROOM = 1.05
_WIDE = 8  # sizes that span this factor get logarithmic axes


class ScalingSection:
    def __init__(self, advice: Advice, question: Question, is_the_question: bool) -> None:
        self.advice, self._question, self.is_the_question = advice, question, is_the_question
        self._rows = advice.scaling.rows
        self._chosen = next(at for at, row in enumerate(self._rows) if row.nodes == advice.nodes)

    @classmethod
    def of(
        cls, history: History, question: Question, size_goal: Mapping[str, Any]
    ) -> "ScalingSection | None":
        """None unless two sizes were measured. With a `size_goal`, that is an error."""
        summary, study, is_asked = history.plan.summary, history.size_goal, bool(size_goal)
        if study:
            asked = {"efficiency": study.efficiency, "weak": study.is_weak}
            size_goal = asked | {"input": study.input | dict(question.input)} | dict(size_goal)
        question = replace(question, **size_goal)
        has_sizes = summary.sizing or NODES in (*summary.knobs, *summary.input_fields)
        try:
            if not (is_asked or study or has_sizes or summary.job_kind):
                return None
            advice = advise(history, question, asks_slurm=False)
            if len(advice.scaling.measured) < 2:
                raise BadInput("only one size was measured; `hpctune scale` measures more")
        except HpctuneError:
            if is_asked:
                raise
            return None
        # No goal was written for an imported table, and a winner has no say in its input's nodes.
        is_sweep = summary.revision == IMPORTED and summary.knobs == (NODES,)
        return cls(
            advice, question, is_asked or bool(study) or is_sweep or NODES in summary.input_fields
        )

    def answer(self) -> Iterator[Block]:
        advice, row, first = self.advice, self._rows[self._chosen], _first_size(self.advice)
        yield Text(sentence(f"ask for {advice.reason}"), "lead")
        knobs = describe({name: value for name, value in advice.knobs.items() if name != NODES})
        if setting := ", with ".join(filter(None, [describe(advice.input), knobs])):
            yield Text(f"{'For' if advice.input else 'With'} {setting}.", "note")
        unit = "a unit of progress" if advice.scaling.is_per_unit else "a run"
        how = "projected from short trials" if row.projected else "measured"
        speedup = f"{self._speedup_name} of {wording.rounded(row.speedup)}"
        cost = f"{wording.rounded(row.node_hours)} node-hours"
        yield Cards(
            [
                Card(f"Time of {unit}", wording.duration(row.time.mean), how),
                Card("Efficiency", f"{row.efficiency:.0%}", f"a {speedup} over {first}"),
                Card(f"Cost of {unit}", cost, f"on {wording.nodes_text(row.nodes)}"),
            ]
        )
        yield from (Text(sentence(text), "caution") for text in advice.warnings)
        yield Heading("In the job script")
        yield Code("\n".join(f"#SBATCH {option}" for option in advice.sbatch), "sbatch-lines")
        needs = wording.needs_text(advice.time_needed, advice.memory_needed)
        checked = "only hpctune advise checks these lines against a partition's limits"
        yield Text(" ".join(map(sentence, filter(None, [needs, checked]))), "note")

    def blocks(self, chart: Chart) -> Iterator[Block]:
        yield from () if self.is_the_question else self.answer()
        yield chart
        head, *cells = wording.table_cells(self.advice.scaling)
        yield Rows(head, cells, frozenset({self._chosen}))
        yield from (Text(sentence(text), "note") for text in self.advice.notes)

    def figure(self) -> list[Axes]:
        """To be called within `charts.drawing`."""
        rows, is_per_unit = self._rows, self.advice.scaling.is_per_unit
        speedup, efficiency, cost = grid = charts.panels(3, columns=3, height=3.1)
        nodes = np.array([row.nodes for row in rows])
        ideal = nodes / self.advice.scaling.measured[0].nodes
        speedup.plot(nodes, ideal, color=charts.GREY, linestyle="--", label="ideal")
        efficiency.axhline(100, color=charts.GREY, linestyle="--")
        if not self._question.deadline:
            floor = 100 * self._question.efficiency
            efficiency.axhline(floor, color=charts.RED, linestyle=":", label="efficiency floor")
        self._draw(speedup, [row.speedup for row in rows], power=-1)
        self._draw(efficiency, [100 * row.efficiency for row in rows], power=-1)
        self._draw(cost, [row.node_hours for row in rows], power=1)
        per_unit = " per unit of progress" if is_per_unit else " of a run"
        names = (self._speedup_name, "parallel efficiency (%)", f"node-hours{per_unit}")
        is_wide = nodes.max() > _WIDE * nodes.min()
        for axes, name in zip(grid, names, strict=True):
            _nodes_axis(axes, nodes.tolist(), is_wide)
            if axes is speedup and is_wide:  # so that the ideal is a straight line
                axes.set_yscale("log", base=2)
                axes.yaxis.set_minor_locator(ticker.NullLocator())
            else:
                axes.set_ylim(0, _HEADROOM * axes.get_ylim()[1])
            axes.yaxis.set_major_formatter(charts.DistinctNumbers())
            axes.set_ylabel(name)
        return grid

    def caption(self) -> str:
        kind = "Weak" if self.advice.scaling.is_weak else "Strong"
        fields = describe(self.advice.scaling.input)
        return (
            f"{kind} scaling{f' for {fields}' * bool(fields)}, against {_first_size(self.advice)}. "
            "A bar spans the 90% interval of the time at that size."
        )

    @property
    def _speedup_name(self) -> str:
        return "scaled speed-up" if self.advice.scaling.is_weak else "speed-up"

    def _draw(self, axes: Axes, values: Sequence[float], power: int) -> None:
        """The values are proportional to this `power` of the time."""
        rows, y = self._rows, np.array(values)
        x, is_measured = np.array([r.nodes for r in rows]), np.array([r.measured for r in rows])
        ends = np.sort(y[:, None] * np.array([_spread(row) for row in rows]) ** power)
        bars = np.abs(ends - y[:, None]).T
        is_short = any(row.projected for row in rows)
        style: dict[str, Any] = {"color": charts.BLUE, "ms": 5, "elinewidth": 1, "capsize": 2}
        for among, label, shape, face in (
            (is_measured, "short trials" if is_short else "measured", "o-", charts.BLUE),
            (~is_measured, "predicted", "o", "white"),
        ):
            if among.any():
                style |= {"fmt": shape, "label": label, "markerfacecolor": face}
                axes.errorbar(x[among], y[among], bars[:, among], **style)
        charts.star(axes, x[self._chosen], y[self._chosen], "advised")


def _first_size(advice: Advice) -> str:
    return wording.nodes_text(advice.scaling.measured[0].nodes)


def _spread(row: ScalingRow) -> tuple[float, float]:
    return row.time.low / row.time.mean, row.time.high / row.time.mean


def _nodes_axis(axes: Axes, nodes: list[int], is_wide: bool) -> None:
    """Sizes stand where their numbers put them. Ticks are at sizes, as far as those have room."""
    axes.set_xlabel("nodes")
    if is_wide:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_minor_locator(ticker.NullLocator())
    else:
        axes.set_xlim(0, _HEADROOM * axes.get_xlim()[1])
    places = np.log(nodes) if is_wide else np.array(nodes)
    room = np.ptp(places) * max(len(f"{nodes[-1]:,}") / 20, 1 / (_MOST_TICKS + 1))
    kept = [0]
    for at in range(1, len(nodes)):
        kept += [at] * bool(places[at] - places[kept[-1]] >= room)
    axes.set_xticks([nodes[at] for at in kept], [f"{nodes[at]:,}" for at in kept])
