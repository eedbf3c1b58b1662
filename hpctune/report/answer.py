"""The top of the report: the winner, its gain, the cost of tuning, and how to apply it."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from hpctune.knowledge.records import IMPORTED
from hpctune.knowledge.selection.gain import Winner
from hpctune.knowledge.selection.wording import (
    doubts,
    gain_figures,
    gain_text,
    goal_text,
    metric_name,
    number,
    origin_text,
    projection_text,
    quantity,
    why_no_gain,
)
from hpctune.learning.comparison import CONFIDENCE
from hpctune.report.blocks import Block, Card, Cards, Code, Heading, Rows, Text, counted, sentence
from hpctune.report.job_script import job_script
from hpctune.report.payback import NO_CHEAPER, NO_SAVING, Payback, Paybacks
from hpctune.report.results import ReportData
from hpctune.spec.goal import Goal
from hpctune.spec.schema import FUNCTION
from hpctune.spec.trial.metrics import NODE_HOURS
from hpctune.spec.values import as_text, describe


class Headline:
    def __init__(self, results: ReportData, winner: Winner | None) -> None:
        self._results, self._winner = results, winner
        self._payback = winner and Paybacks(winner, results.node_hours).of(winner)
        self._is_function = (results.summary.command,) == FUNCTION
        self._is_application = any(each.origin == "step" for each in results.observations)

    def fields(self) -> dict[str, Any]:
        results, winner = self._results, self._winner
        return {
            "best": winner and winner.fields(results.kb),
            "node_hours": results.node_hours,
            "payback": msgspec.to_builtins(self._payback),
            "job_script": job_script(results.kb, results.plan, winner)
            if winner and not (self._is_function or self._is_application)
            else None,
        }

    def blocks(self) -> Iterator[Block]:
        winner = self._winner
        if not winner or not self._payback:
            yield Text("There is no winner: no trial has succeeded.", "lead")
            if self._results.has_earlier_success():
                yield Text(
                    "The campaign has changed. Until it has a success, hpctune best and jobs "
                    "get the winner of its earlier revision.",
                    "caution",
                )
            yield Cards([self._spent()])
            return
        points, row = winner.points, winner.choice.row
        lead = "Keep the baseline" if winner.is_baseline else "The winner"
        yield Text(f"{lead}: {describe(points.applying(row))}", "lead")
        node_type = "any node type" if winner.is_imported else f"node type {points.node_type[row]}"
        where = [describe(points.input[row]), node_type]
        yield Text(f"For {', '.join(filter(None, where))}. Goal: {_goal(winner.goal)}.", "note")
        yield Cards([gain_card(winner), self._spent(), _cost_card(winner, self._payback)])
        for _, doubt in doubts(winner):
            yield Text(sentence(doubt), "caution")
        is_compared = winner.baseline_row is not None and not winner.is_baseline
        if is_compared:
            yield Text(f"The winner's {gain_text(winner)}.")
        if projection := projection_text(points, row):
            yield Text(f"Projected: {projection}.", "note")
        yield from self._usage(winner)
        yield Heading("Against the baseline" if is_compared else "In detail")
        yield _comparison(winner)
        yield Text(f"The winner's metrics: {origin_text(winner)}.", "note")

    def _spent(self) -> Card:
        results = self._results
        kinds = Counter(o.revision == IMPORTED for o in results.observations)
        steps = results.history.count_steps(results.summary.revision)
        remarks = [f"over {counted(kinds[False], 'trial')}"] * bool(kinds[False] or not kinds)
        small = sum(o.is_small for o in results.observations)
        remarks += [f"{small:,} of them on small inputs"] * bool(small)
        remarks += [f"not counting {counted(kinds[True], 'imported trial')}"] * bool(kinds[True])
        remarks += [f"not counting {counted(steps, 'tuned step')}"] * bool(steps)
        return Card("Node-hours spent", _rounded(results.node_hours), ", ".join(remarks))

    def _usage(self, winner: Winner) -> Iterator[Block]:
        results = self._results
        if self._is_function:
            fields = winner.points.input[winner.choice.row]
            best = f"hpctune.KnowledgeBase({str(results.kb)!r}).best({fields or ''})"
            yield Heading("In Python")
            yield Code(f"knobs = {best}.knobs", "job-script")
            return
        if self._is_application:
            yield Heading("In the application")
            yield Text(f"A Tuner that opens {results.kb} uses this winner by itself.")
            return
        yield Heading("In the job script")
        yield Code(job_script(results.kb, results.plan, winner), "job-script")
        if not results.plan.usage:
            yield Text("Each knob also reaches the program as HPCTUNE_KNOB_<name>.", "note")
        elif results.plan.usage.decks:
            yield Text("Paths start at the campaign file's folder.", "note")


def gain_card(winner: Winner) -> Card:
    label, gain = "Gain over the baseline", winner.gain()
    if gain is None:
        return Card(label, "unknown", why_no_gain(winner))
    if winner.is_baseline:
        return Card(label, "none", "nothing better was found")
    value, *ends = gain_figures(winner)
    if not ends:
        remark = "predicted, not measured" if winner.is_gain_predicted else "not confirmed"
    else:
        remark = "within the noise" if gain.within_noise else f"at {CONFIDENCE:.0%} confidence"
        remark = f"{' to '.join(ends)}, {remark}"
    if gain.amount < 0 and not winner.ranking.meets_constraints[winner.baseline_row]:
        remark += ", since the baseline misses a constraint"
    return Card(label, value, remark + ", projected" * winner.is_gain_projected)


def _cost_card(winner: Winner, payback: Payback) -> Card:
    """A goal such as a deadline buys time with nodes, and was never meant to repay them."""
    points, baseline = winner.points, winner.baseline_row
    if payback.doubt != NO_CHEAPER or NODE_HOURS not in points.mean or baseline is None:
        return _payback_card(payback)
    own, untuned = (_rounded(points.mean[NODE_HOURS][at]) for at in (winner.choice.row, baseline))
    return Card("Node-hours of a run", own, f"the baseline takes {untuned}")


def _payback_card(payback: Payback) -> Card:
    label = "Runs that repay them"
    if payback.runs is None or payback.node_seconds_saved is None:
        return Card(label, "never" if payback.doubt in NO_SAVING else "unknown", payback.doubt)
    saved = payback.node_seconds_saved
    amount = f"{saved / 3600:.3g} node-hours" if saved > 360 else f"{saved:.3g} node-seconds"
    remark = f"each {'is projected to save' if payback.projected else 'saves'} {amount}"
    if payback.most is None:
        remark += ", if the gain holds"
    elif payback.most != payback.fewest:
        remark = f"{payback.fewest:,} to {payback.most:,}; {remark}"
    return Card(label, f"{payback.runs:,}", remark)


def _comparison(winner: Winner) -> Rows:
    points, row, baseline = winner.points, winner.choice.row, winner.baseline_row
    rows = [row] if baseline is None or winner.is_baseline else [row, baseline]
    shown = list(map(points.applying, rows))
    knobs = [
        [name, *(as_text(each.get(name, "(does not apply)")) for each in shown)]
        for name in points.knobs
        if any(name in each for each in shown)
    ]
    metrics = [
        [
            metric_name(points, row, name),
            *(_metric(name, **points.metrics(at)[name]) for at in rows),
        ]
        for name in winner.metrics()
    ]
    return Rows(
        ["Knob or metric", "Winner", "Baseline"][: len(rows) + 1],
        [*knobs, *metrics, ["runs", *(f"{points.runs[at]:,}" for at in rows)]],
        frozenset(at for at, cells in enumerate(knobs) if cells[1] != cells[-1]),
    )


def _metric(name: str, mean: float, std: float) -> str:
    return "" if math.isnan(mean) else quantity(name, mean, std)


def _goal(goal: Goal) -> str:
    text = goal_text(goal)
    return f"{text}, subject to {' and '.join(goal.subject_to)}" if goal.subject_to else text


def _rounded(node_hours: float) -> str:
    return number(float(f"{node_hours:.3g}"))
