"""Results in words, for the terminal and the report alike."""

from hpctune.knowledge.points import IMPLAUSIBLE_SPEED_UP, Points
from hpctune.knowledge.selection.gain import Ratio, Winner
from hpctune.knowledge.short_trials import CONFIDENCE as PROJECTION_CONFIDENCE
from hpctune.learning.comparison import CONFIDENCE
from hpctune.learning.progress.pace import UNSETTLED
from hpctune.spec.goal import Goal
from hpctune.spec.search_space.expressions import Expression
from hpctune.spec.values import describe

_UNITS = {
    "node_memory": ("MiB", 2**20),
    "memory_growth": ("MiB/s", 2**20),
    "time": ("s", 1),
    "cpu_time": ("s", 1),
    "max_rss": ("MiB", 2**20),
    "joules": ("J", 1),
}
_IMPLAUSIBLE = (
    f"ran over {IMPLAUSIBLE_SPEED_UP} times as fast as the baseline and printed something else, so "
    "it may have stopped before its work was done; set `expect` to text that only a complete run "
    "prints"
)


def unit_of(metric: str) -> tuple[str, int]:
    """The unit that people read it in, and how much of the metric that is."""
    return _UNITS.get(metric, ("", 1))


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def quantity(metric: str, mean: float, std: float = 0.0) -> str:
    unit, scale = unit_of(metric)
    spread = f" ± {number(float(f'{std / scale:.2g}'))}" if std else ""
    return f"{number(mean / scale)}{spread} {unit}".rstrip()


def metric_name(points: Points, row: int, name: str) -> str:
    """Of a metric, or of an expression over metrics."""
    intervals = points.intervals(row)
    is_projected = intervals and Expression(name).names & intervals.keys()
    return f"projected {name}" if is_projected else name


def projection_text(points: Points, row: int) -> str:
    """Empty if its trials ran to their end."""
    if not points.short[row]:
        return ""
    if not (intervals := points.intervals(row)):
        return "nothing, since [progress] has no total: time is only how long a short trial ran"
    ranges = ", ".join(
        f"{name} {quantity(name, ends['low'])} to {quantity(name, ends['high'])}"
        for name, ends in intervals.items()
    )
    return (
        f"{ranges} for the whole job ({PROJECTION_CONFIDENCE:.0%} confidence), from short trials. "
        "That omits pauses too rare to recur in one, and any later change of speed"
    )


def cautions(points: Points, row: int) -> list[str]:
    """For whoever applies this point. They are no reason to stop a job."""
    found = [_IMPLAUSIBLE] * bool(points.implausible[row])
    if not points.reliable[row]:
        how = "it has failed" if points.measured[row] else "configurations like it have failed"
        found.append(f"is unreliable: {how}")
    return [f"{describe(points.applying(row))} {text}" for text in found]


def doubts(winner: Winner) -> list[tuple[str, str]]:
    """Each with its kind."""
    points, row = winner.points, winner.choice.row
    found = [("relaxed", text) for text in winner.choice.misses()]
    if points.implausible[row]:
        found.append(("caution", f"this configuration {_IMPLAUSIBLE}"))
    if (short := points.short[row]) and not short.is_settled:
        found.append(("caution", UNSETTLED))
    if failures := points.failures[row]:
        found.append(("caution", f"this configuration also failed {failures} time(s)"))
    if not (points.measured[row] or points.reliable[row]):
        found.append(("caution", "configurations like this one have failed"))
    return found


def origin_text(winner: Winner) -> str:
    points, row = winner.points, winner.choice.row
    if not points.measured[row]:
        missed = " that missed its targets" if points.rough[row] else ""
        return f"predicted by a model{missed}, not measured"
    if points.stale[row]:
        return "scaled for drift, not measured since"
    if points.runs[row] > 1:
        text = f"mean ± std of {points.runs[row]} {'imported ' if winner.is_imported else ''}runs"
        outliers = sum(run.is_outlier for run in points.reruns[row])
        return text + f"; the objective's mean leaves out {outliers} outlier(s)" * bool(outliers)
    return "imported" if winner.is_imported else "one run"


def goal_text(goal: Goal) -> str:
    return f"{goal.direction} {', '.join(goal.objectives)}"


def trade_off_text(winner: Winner) -> str:
    """Empty for a goal with one objective."""
    first, *others = winner.goal.objectives
    if not others:
        return ""
    return f"chosen by {first} alone; `hpctune best --front` weighs it against {', '.join(others)}"


def why_no_gain(winner: Winner) -> str:
    if winner.is_gain_stale:
        return "the winner and the baseline have not both run since the drift"
    return (
        "the baseline has no result" if winner.points.summary.baseline else "no baseline was named"
    )


def gain_figures(winner: Winner) -> list[str]:
    """How many times better it is than the baseline, and then the interval's ends, if it has any.

    Objectives without a ratio get the amount by which it is better.
    """
    gain, baseline = winner.gain(), winner.baseline_row
    assert gain and baseline is not None
    if ratio := winner.ratio():
        return [f"{text}x" for text in _ratios(ratio.inverse() if winner.goal.sign > 0 else ratio)]
    scale = abs(winner.estimate(baseline).mean) or 1
    return [number(scale * each) for each in (gain.amount, *(gain.interval or ()))]


def _ratios(ratio: Ratio) -> list[str]:
    """With enough digits to tell a small gain from none."""
    values = [each for each in (ratio.value, ratio.low, ratio.high) if each is not None]
    digits = 4 if any(0 < abs(each - 1) < 0.005 for each in values) else 3
    return [f"{each:#.{digits}g}" if 1e-3 <= each < 99 else number(each) for each in values]


def _change(winner: Winner) -> str:
    if ratio := winner.ratio():
        (value, *ends), words = _ratios(ratio), "times"
    else:
        (value, *ends), words = gain_figures(winner), "better than"
    return f"{value} {words} the baseline's" + f" ({' to '.join(ends)})" * bool(ends)


def gain_text(winner: Winner) -> str:
    gain, baseline = winner.gain(), winner.baseline_row
    if gain is None or baseline is None:
        return f"unknown: {why_no_gain(winner)}" if winner.points.summary.baseline else ""
    if winner.is_baseline:
        return f"none: the baseline {'is predicted to win' if winner.is_gain_predicted else 'wins'}"
    objective, sign = winner.goal.objective, winner.goal.sign
    row = winner.choice.row
    best, before = (sign * winner.estimate(each).mean for each in (row, baseline))
    text = (
        f"{'projected ' * winner.is_gain_projected}{objective} is {_change(winner)}: "
        f"{quantity(objective, best)} against {quantity(objective, before)}"
    )
    if winner.is_gain_predicted:
        return f"{text} (predicted, not measured)"
    if winner.is_baseline_borrowed:
        return f"{text} (an imported result against a measured one, so this may be the machines)"
    if gain.margin is None:
        how = "on the same node" if winner.points.confirmed[[row, baseline]].all() else "again"
        return f"{text} (not measured {how}, so this may be noise)"
    if gain.within_noise:
        return f"{text}. That is within the noise ({CONFIDENCE:.0%} confidence)"
    if gain.amount < 0:
        return f"{text}, which misses a constraint"
    speed_up = f"{before / best:.2f}x as fast; " if objective == "time" and sign > 0 else ""
    return f"{text} ({speed_up}{CONFIDENCE:.0%} confidence)"
