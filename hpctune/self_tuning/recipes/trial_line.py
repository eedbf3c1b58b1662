"""The command of a job's trials, with a placeholder wherever a knob acts."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from msgspec.structs import replace

from hpctune.self_tuning.job import Job
from hpctune.self_tuning.recipes.facts import LAYOUT, Facts, Values
from hpctune.self_tuning.recipes.knobs import Effect, Knobs, effect_of
from hpctune.self_tuning.recipes.layouts import Layout
from hpctune.self_tuning.recipes.options import split_off
from hpctune.self_tuning.recipes.schema import Edit, InputTable, ProgramRecipe
from hpctune.spec.trial.placeholders import escaped
from hpctune.spec.values import as_text

TRIAL_INPUT = "hpctune-trial.in"
# The words before the program, as a campaign file has them. None asks for the job's own.
Launch: TypeAlias = Callable[[Layout | None], Sequence[str]]


def reading_from(path: str, arguments: Sequence[str], table: InputTable, named: str) -> list[str]:
    """The arguments, with this input in place of the named one or of standard input."""
    if named not in arguments:
        return [*arguments, table.option, path]
    return [path if word == named else word for word in arguments]


class TrialLine:
    def __init__(
        self, recipe: ProgramRecipe, job: Job, facts: Facts, knobs: Knobs, launch: Launch
    ) -> None:
        self._knobs = knobs
        self.words: dict[str, dict[str, Any]] = {}
        own = effect_of([recipe.trial], facts)
        _, arguments = split_off(own.removes, job.arguments)
        self.prepare: list[str] = []
        if recipe.input and facts.input:
            arguments = reading_from(TRIAL_INPUT, arguments, recipe.input, facts.input_name)
            text = facts.input.edited([*self._knobs_edits(), *own.edits])
            text = escaped(text.encode(errors="replace").decode())
            text = re.sub(r"\0(\w+)\0", r"{\1}", text)
            self.prepare = ["sh", "-c", f'printf %s "$0" > {TRIAL_INPUT}', text]

        launcher = list(launch(None))
        if LAYOUT in knobs.changes and job.launcher:
            launcher = self._table("launcher", [LAYOUT], lambda c: launch(knobs.layout(c)))
        added = []
        for name, changes in knobs.changes.items():
            removes = [text for each in changes.values() for c in each for text in c.removes]
            given, arguments = split_off(removes, arguments)
            added += self._placeholder(name, "arguments", _arguments_for(given))
        self.command = [
            *self._env("launcher_env", own, lambda effect: effect.launcher_env),
            *launcher,
            *self._env("env", own, lambda effect: effect.env),
            *map(escaped, [job.program, *arguments]),
            *added,
            *map(escaped, own.arguments),
        ]

    def _env(self, kind: str, own: Effect, of: Callable[[Effect], Mapping[str, str]]) -> list[str]:
        def assignments(effect: Effect) -> list[str]:
            return [f"{name}={text}" for name, text in of(effect).items()]

        words = list(map(escaped, assignments(own)))
        for name in self._knobs.changes:
            words += self._placeholder(name, kind, assignments)
        return ["env", *words] if words else []

    def _knobs_edits(self) -> list[Edit]:
        """Each marks its places with a name between two NULs, to become a placeholder."""
        marks = []
        for name, changes in self._knobs.changes.items():
            edits = (edit for each in changes.values() for change in each for edit in change.edits)
            for number, place in enumerate(dict.fromkeys(map(_place, edits)), 1):
                kind = f"input_{number}".removesuffix("_1")
                if self._placeholder(name, kind, _text_at(place)):
                    marks.append(replace(place, text=f"\0{name}_{kind}\0"))
        return marks

    def _placeholder(self, name: str, kind: str, words: Callable[[Effect], list[str]]) -> list[str]:
        def of(combination: Values) -> Iterable[str]:
            return map(escaped, words(self._knobs.effect([name], combination)))

        return self._table(f"{name}_{kind}", self._knobs.deciding(name), of)

    def _table(
        self, name: str, keys: list[str], of: Callable[[Values], Iterable[str]]
    ) -> list[str]:
        """Adds an entry to `words`, and returns its placeholder, unless it has no word."""
        values = {
            " ".join(map(as_text, each.values())): list(of(each))
            for each in self._knobs.combinations(keys)
        }
        if not any(values.values()):
            return []
        self.words[name] = {"key": " ".join(f"{{{key}}}" for key in keys), "values": values}
        return [f"{{{name}}}"]


def _place(edit: Edit) -> Edit:
    return Edit(before=edit.before, after=edit.after)


def _text_at(place: Edit) -> Callable[[Effect], list[str]]:
    return lambda effect: [edit.text for edit in effect.edits if _place(edit) == place]


def _arguments_for(given: list[str]) -> Callable[[Effect], list[str]]:
    return lambda effect: [*split_off(effect.removes, given)[1], *effect.arguments]
