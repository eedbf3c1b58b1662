"""How the best result moved with the trials, and the runs that confirmed it."""

from collections.abc import Iterator

import numpy as np

from hpctune.knowledge.selection.wording import quantity
from hpctune.report import charts
from hpctune.report.answer import gain_card
from hpctune.report.blocks import Block, Chart, Heading, Rows, Text
from hpctune.report.results import ShownStudy
from hpctune.spec.values import describe

_LEADERS = 8


def progress(study: ShownStudy) -> Iterator[Block]:
    if (study.statuses == "ok").any() and not study.winner.is_imported:  # imports are unordered
        yield _over_trials(study)
    if study.points.confirmed[study.winner.choice.row]:
        yield from _confirmation(study)
    if study.rows.sum() > 1:
        yield Heading("The leaders")
        yield _leaders(study)


def _over_trials(study: ShownStudy) -> Chart:
    goal, values, numbers = study.summary.goal, study.objective, np.arange(len(study.trials)) + 1
    has_worked, is_pruned = study.statuses == "ok", study.statuses == "pruned"
    counts = has_worked & study.meets_constraints
    is_short = any(study.points.short.values)
    grid = charts.panels(1)
    axes = grid[0]
    for rows, color, label, marker in [
        (counts, charts.BLUE, "trial", "o"),
        (has_worked & ~counts, charts.GREY, "misses a constraint", "x"),
        (is_pruned, charts.GREY, "pruned" if is_short else "pruned: at least this", "^"),
    ]:
        charts.dots(axes, numbers[rows], values[rows], color, label, marker)
    if len(failed := numbers[~has_worked & ~is_pruned]):
        charts.dots(axes, failed, np.full(len(failed), 0.02), charts.RED, "failed", "|")
        axes.lines[-1].set_transform(axes.get_xaxis_transform())
        axes.dataLim.ignore(True)
        axes.relim()
    best = goal.sign * np.fmin.accumulate(np.where(counts, goal.sign * values, np.nan))
    if counts.any():
        axes.step(numbers, charts.bounded(best), charts.INK, where="post", label="best so far")
    if (baseline := study.winner.baseline_row) is not None:
        level = charts.bounded(study.point_values(goal.objective)[baseline])
        axes.axhline(float(level), color=charts.INK, linestyle=":", label="baseline")
    charts.measure(axes.yaxis, goal.objective, values[has_worked | is_pruned])
    charts.whole_numbers(axes.xaxis)
    axes.set_xlabel("trial")
    caption = "Each trial, in the order they finished. A single trial may be lucky."
    caption += " The values are projected from short trials." * study.winner.is_gain_projected
    if any(trial.origin != "campaign" for trial in study.trials):
        caption += " Production's results are scaled to this input, and its steps are sampled."
    return charts.chart(grid, caption)


def _confirmation(study: ShownStudy) -> Iterator[Block]:
    winner, objective = study.winner, study.summary.goal.objective
    if (baseline := winner.baseline_row) is None or winner.is_baseline:
        return
    means, shown = study.point_values(objective), []
    grid = charts.panels(1, height=1.5)
    axes = grid[0]
    for height, row in enumerate((baseline, winner.choice.row)):
        knobs = study.points.configuration(row)
        own = [at for at, o in enumerate(study.trials) if o.knobs == knobs and o.status == "ok"]
        again = [at for at in own if study.trials[at].phase == "confirm"]
        values = study.objective[again[-int(study.points.runs[row]) :]]
        charts.dots(axes, values, np.full(len(values), height + 0.25), charts.BLUE, "run")
        (charts.star if height else charts.diamond)(axes, means[row], height)
        shown += [*values, means[row]]
    charts.measure(axes.xaxis, objective, shown)
    axes.set_yticks([0, 1], ["baseline", "winner"])
    axes.set_ylim(-0.5, 1.6)
    yield Heading("Was it luck?")
    card = gain_card(winner)
    yield Text(
        "The best of many trials is partly the luckiest. So the leaders ran again, taking turns "
        f"with the baseline on the same node, and only those runs count. The gain is {card.value} "
        f"({card.remark}). Its interval allows for having picked among several leaders."
    )
    yield charts.chart(grid, "The confirming runs, and their means.")


def _leaders(study: ShownStudy) -> Rows:
    points, ranking, goal = study.points, study.winner.ranking, study.summary.goal
    others = study.rows.copy()
    rows: list[list[str]] = []
    while len(rows) < _LEADERS and (choice := ranking.best(others)):
        row, others[choice.row] = choice.row, False
        remarks = ["baseline"] * bool(points.is_baseline[row])
        remarks += ["confirmed"] * bool(points.confirmed[row])
        remarks += ["predicted"] * (not points.measured[row])
        remarks += ["projected"] * study.winner.is_gain_projected
        remarks += ["has failed"] * bool(points.failures[row])
        remarks += [f"misses {text}" for text in choice.relaxed]
        value = quantity(goal.objective, goal.sign * ranking.cost[row], ranking.cost_std[row])
        configuration = describe(points.applying(row))
        rows.append([configuration, value, f"{points.runs[row]:,}", ", ".join(remarks)])
    return Rows(["Configuration", goal.objective, "Runs", "Remarks"], rows, frozenset({0}))
