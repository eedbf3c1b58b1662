"""`[progress]`: the lines by which a program tells how much work it has done."""

import math
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import asdict, replace

from hpctune.errors import BadInput, blame
from hpctune.spec.decoding import at_key
from hpctune.spec.goal import Goal
from hpctune.spec.schema import CampaignFile, ProgressTable
from hpctune.spec.search_space.columns import constant_columns
from hpctune.spec.search_space.expressions import Expression
from hpctune.spec.trial.metrics import JOULES, NODE_HOURS
from hpctune.spec.trial.sizes import size_expression
from hpctune.spec.values import Input, Value, describe

PROGRESS_METRICS = ("rate", "startup", "elapsed")


class Progress(ProgressTable, frozen=True, kw_only=True):
    @classmethod
    def of(cls, table: ProgressTable | None) -> "Progress | None":
        return cls(**asdict(table)) if table else None

    def total_for(self, fields: Mapping[str, Value]) -> float | None:
        if self.total is None:
            return None
        expression = self._expression()
        columns = constant_columns({name: fields[name] for name in expression.names})
        total = float(expression.numbers(columns)[0])
        if not 0 < total < math.inf:
            where = describe({name: fields[name] for name in sorted(expression.names)})
            raise BadInput(
                f"the total work must be a positive number, and is {total:g}"
                + f" for {where}" * bool(where)
            )
        return total

    def check(self, inputs: Sequence[Input], knobs: Collection[str]) -> None:
        with at_key("progress.regex", self.regex):
            if (regex := self.compile()).groups > 1:
                raise BadInput(
                    "the regex may have one (group), for the work done; write others as (?:...)"
                )
            if regex.search(b""):
                raise BadInput("the regex matches empty text, so it cannot find a progress line")
        if self.file == "":
            raise BadInput("progress.file: give a file's name, or leave it out to watch the output")
        if self.total is not None:
            with at_key("progress.total", self.total):
                self._check_total(inputs, knobs)

    def _check_total(self, inputs: Sequence[Input], knobs: Collection[str]) -> None:
        if not isinstance(self.total, str) and not math.isfinite(self.total or 0):
            raise BadInput("the total work must be a positive number")
        expression = self._expression()
        for name in sorted(expression.names & set(knobs)):
            raise BadInput(f"'{name}' is a knob, and all configurations must do the same work")
        textual = [name for name, value in inputs[0].items() if isinstance(value, str | tuple)]
        expression.check_names(inputs[0], textual, "input field")
        for fields in inputs:
            self.total_for(fields)

    def _expression(self) -> Expression:
        return size_expression("total", str(self.total))

    def check_goal(self, goal: Goal, values: Collection[str], metrics: Collection[str]) -> None:
        """A trial is ended at no fixed point, so what it used until then decides nothing."""
        names = goal.plain_names() - {*values, *metrics}
        with blame("goal"):
            if self.total is None and goal.maximize == "rate" and "rate" in values:
                raise BadInput("`rate` is a knob or an input field here; give it another name")
            for name in sorted(names & {"time", NODE_HOURS}) if self.total is None else ():
                raise BadInput(
                    f"`{name}` needs the whole job's work, since trials are ended early. Give "
                    '`total` under [progress], or write maximize = "rate"'
                )
            if JOULES in names and self.total is None and "elapsed" not in names:
                raise BadInput(
                    "`joules` needs the whole job's work, since trials are ended early. Give "
                    '`total` under [progress], or write "joules / elapsed / rate" for a unit of it'
                )
            if "cpu_time" in names and "elapsed" not in names:
                raise BadInput(
                    "with [progress], `cpu_time` is what a trial used until it was ended. Write "
                    '"time * cpu_time / elapsed" for an estimate of the whole job\'s'
                )


def with_default_goals(file: CampaignFile) -> CampaignFile:
    """With no total there is no time to minimise, so the default is the highest rate."""
    if not file.progress or file.progress.total is not None:
        return file

    def completed(goal: Goal) -> Goal:
        is_default = goal.minimize is None and goal.maximize is None
        return replace(goal, maximize="rate") if is_default else goal

    states = {state: completed(goal) for state, goal in file.states.items()}
    return replace(file, goal=completed(file.goal), states=states)
