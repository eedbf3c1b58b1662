"""The best configuration for each input and node type."""

from collections.abc import Iterator

import numpy as np

from hpctune.knowledge.selection.ranking import node_type_name
from hpctune.knowledge.selection.wording import doubts, quantity
from hpctune.report.answer import gain_card
from hpctune.report.blocks import Block, Rows, Text
from hpctune.report.payback import Paybacks
from hpctune.report.results import ReportData, ShownStudy
from hpctune.spec.values import describe

_MOST_ROWS = 100


def inputs(results: ReportData, study: ShownStudy) -> Iterator[Block]:
    points, goal, ranking = results.points, results.summary.goal, results.ranking
    numbers = np.unique(points.study[ranking.has_objective]).tolist()
    failed = results.without_success()
    if len(numbers) + len(failed) < 2:
        return
    own = int(points.study[study.winner.choice.row])
    shown = sorted({own, *numbers[: _MOST_ROWS - 1]})
    paybacks, rows = Paybacks(study.winner, results.node_hours), []
    for winner in filter(None, (results.winner(points.study == number) for number in shown)):
        row, gain, runs = winner.choice.row, gain_card(winner), paybacks.of(winner).runs
        remarks = [gain.remark, *(doubt for _, doubt in doubts(winner))]
        rows.append(
            {
                "Input": describe(points.input[row]) or "any",
                "Node type": node_type_name(points.node_type[row]),
                "Configuration": describe(points.applying(row)),
                "": quantity(goal.objective, goal.sign * ranking.cost[row], ranking.cost_std[row]),
                "Gain": gain.value,
                "Runs that repay": "" if runs is None else f"{runs:,}",
                "Remarks": "; ".join(remarks),
            }
        )
    for node_type, fields in failed[: _MOST_ROWS - len(rows)]:
        where = {"Input": describe(fields) or "any", "Node type": node_type_name(node_type)}
        rows.append(where | {"Remarks": "no trial has succeeded"})
    is_mixed = len({row["Node type"] for row in rows}) > 1
    columns = [name for name in rows[0] if name != "Node type" or is_mixed]
    yield Rows(
        [name or goal.objective for name in columns],
        [[row.get(name, "") for name in columns] for row in rows],
        frozenset({shown.index(own)}),
        len(numbers) + len(failed),
    )
    yield Text(
        "This page is about the marked row; --input and --node-type choose another. "
        "A row's runs would repay the whole campaign by themselves.",
        "note",
    )
