"""A goal that a question or a job brings, in place of the stored one."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from hpctune.knowledge.points import Points
from hpctune.spec.goal import Goal, Objectives, check_goal
from hpctune.spec.values import is_textual


@dataclass(frozen=True, kw_only=True)
class OwnGoal:
    """None leaves that part of the stored goal as it is."""

    minimize: Objectives | None = None
    maximize: Objectives | None = None
    subject_to: Sequence[str] | None = None
    confidence: float | None = None

    def goal(self, stored: Goal) -> Goal:
        """A new objective drops the stored constraints too."""
        if self.minimize is not None or self.maximize is not None:
            stored = Goal(minimize=self.minimize, maximize=self.maximize)
        return replace(
            stored,
            subject_to=stored.subject_to if self.subject_to is None else tuple(self.subject_to),
            confidence=stored.confidence if self.confidence is None else self.confidence,
        )

    def checked_goal(self, points: Points) -> Goal:
        summary, goal = points.summary, self.goal(points.summary.goal)
        textual = [name for name, knob in points.knobs.items() if is_textual(knob.values)]
        measured = [*summary.metrics, *summary.knobs]
        check_goal(goal, measured, summary.input_fields, textual, summary.baseline is not None)
        return goal


def pruning_cautions(points: Points, goal: Goal) -> list[str]:
    if not points.pruned or goal == points.summary.goal:
        return []
    return [
        f"{points.pruned} configurations were pruned as too slow, and could win under this goal; "
        "run the campaign with prune = false under [search] to measure them"
    ]
