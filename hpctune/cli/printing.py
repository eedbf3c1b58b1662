"""Results, as people and as programs read them."""

from collections.abc import Iterable, Sequence

import click
import msgspec

from hpctune.knowledge.winner import Winner
from hpctune.learning.comparison import CONFIDENCE
from hpctune.spec.values import describe

_LABEL_WIDTH = 10


def print_json(content: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(content), indent=2))


def print_rows(rows: Iterable[tuple[str, str]]) -> None:
    """Labelled lines. Those with nothing to say are left out."""
    for label, text in rows:
        if text:
            click.echo(f"{label:<{_LABEL_WIDTH}} {text}")


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def quantity(metric: str, mean: float, std: float = 0.0) -> str:
    unit, scale = {"time": (" s", 1), "cpu_time": (" s", 1), "max_rss": (" MiB", 2**20)}.get(
        metric, ("", 1)
    )
    mean, std = mean / scale, std / scale
    number = f"{mean:,.0f}" if 1000 <= abs(mean) < 1e12 else f"{mean:.4g}"
    return f"{number} ± {std:.2g}{unit}" if std else f"{number}{unit}"


def winner_rows(winner: Winner) -> list[tuple[str, str]]:
    points, row = winner.points, winner.choice.row
    metrics = ", ".join(f"{name} {quantity(name, **m)}" for name, m in winner.metrics().items())
    failures, is_risky = points.failures[row], not (points.measured[row] or points.reliable[row])
    return [
        ("best", describe(points.configuration(row))),
        ("metrics", f"{metrics} ({_origin(winner)})"),
        ("gain", _gain(winner)),
        *(("relaxed", f"no configuration meets '{text}'") for text in winner.choice.relaxed),
        ("caution", f"this configuration also failed {failures} time(s)" if failures else ""),
        ("caution", "configurations like this one have failed" if is_risky else ""),
    ]


def _origin(winner: Winner) -> str:
    points, row = winner.points, winner.choice.row
    if not points.measured[row]:
        missed = " that missed its targets" if points.rough[row] else ""
        return f"predicted by a model{missed}, not measured"
    if points.runs[row] > 1:
        return f"mean ± std of {points.runs[row]} {'imported ' if winner.is_imported else ''}runs"
    return "imported" if winner.is_imported else "one run"


def _gain(winner: Winner) -> str:
    gain, baseline = winner.gain(), winner.baseline_row
    if gain is None or baseline is None:
        return "unknown: the baseline has no result" if winner.points.summary.baseline else ""
    if winner.is_baseline:
        return f"none: the baseline {'is predicted to win' if winner.is_gain_predicted else 'wins'}"
    objective, sign = winner.goal.objective, winner.goal.sign
    best, before = (sign * winner.estimate(row).mean for row in (winner.choice.row, baseline))
    style = ".1%" if gain.is_fraction else ".3g"
    size = f"{abs(gain.amount):{style}}"
    if gain.margin is not None:
        size += f" ± {gain.margin:{style}}"
    text = (
        f"{objective} is {size} {'higher' if best > before else 'lower'} than the baseline's: "
        f"{quantity(objective, best)} against {quantity(objective, before)}"
    )
    if winner.is_gain_predicted:
        return f"{text} (predicted, not measured)"
    if winner.is_baseline_borrowed:
        return f"{text} (an imported result against a measured one, so this may be the machines)"
    if gain.margin is None:
        return f"{text} (not measured again, so this may be noise)"
    if gain.within_noise:
        return f"{text}. That is within the noise ({CONFIDENCE:.0%} confidence)"
    if gain.amount < 0:
        return f"{text}, which misses a constraint"
    speed_up = f"{before / best:.2f}x as fast; " if objective == "time" and sign > 0 else ""
    return f"{text} ({speed_up}{CONFIDENCE:.0%} confidence)"
