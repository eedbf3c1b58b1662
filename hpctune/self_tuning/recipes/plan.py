"""A recipe, applied to one job: its trials as a campaign, and its real run."""

import hashlib
import os
import shlex
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from hpctune.self_tuning.job import Job
from hpctune.self_tuning.recipes.catalog import RecipeFile
from hpctune.self_tuning.recipes.facts import GIVEN, Facts, expression
from hpctune.self_tuning.recipes.knobs import Effect, Knobs, effect_of
from hpctune.self_tuning.recipes.layouts import Layout
from hpctune.self_tuning.recipes.loading import load_recipe
from hpctune.self_tuning.recipes.options import split_off
from hpctune.self_tuning.recipes.schema import ProgramRecipe, RecipeMetric
from hpctune.self_tuning.recipes.trial_line import Launch, TrialLine, reading_from
from hpctune.spec.values import Configuration, Input, Scalar, as_text


class Declined(Exception):
    """The recipe does not tune this job. The message says why."""


@dataclass(frozen=True)
class Setting:
    """The real run."""

    layout: Layout | None  # None leaves the launcher as it is
    env: dict[str, str]
    arguments: list[str]
    advice: list[str]  # what to change in the script and the input for good
    input_copy: Path | None = None  # which the arguments name, to be removed after the run


def plan_for(file: RecipeFile, job: Job) -> "Plan":
    return Plan(file.name, load_recipe(file), job)


class Plan:
    def __init__(self, name: str, recipe: ProgramRecipe, job: Job) -> None:
        self.name, self._recipe, self._job = name, recipe, job
        self._facts = facts = Facts(recipe, job)
        if facts.input and not facts.input.written:
            raise Declined(f"its input cannot be read from {facts.input_name or 'standard input'}")
        for refusal in recipe.decline:
            if facts.holds(refusal.when):
                raise Declined(facts.fill(refusal.why))
        self._knobs = Knobs(recipe, job, facts)
        if not self._knobs.changes:
            raise Declined(f"the recipe '{name}' has no knob that this job leaves open")
        self.baseline: Configuration = dict.fromkeys(self._knobs.changes, GIVEN)
        self.fields: Input = {key: facts.compute(text) for key, text in recipe.fields.items()}
        self.reads_stdin = not recipe.input
        self.progress = self._progress()
        self.total: float | None = (self.progress or {}).get("total")
        self.own_limit = self._own_limit()

    @property
    def identity(self) -> str:
        """Equal for two jobs whose knobs mean the same."""
        content = msgspec.json.encode([self._recipe, list(self.baseline)])
        return hashlib.sha256(content).hexdigest()[:16]

    def allows(self, configuration: Configuration) -> bool:
        """Whether a configuration from an earlier job is one of this job's too."""
        values = self._knobs.values
        is_listed = configuration.keys() == values.keys() and all(
            configuration[name] in values[name] for name in values
        )
        broken = (each for combinations in self._knobs.forbidden() for each in combinations)
        return is_listed and not any(each.items() <= configuration.items() for each in broken)

    def campaign(self, launch: Launch) -> dict[str, Any]:
        """The tables of a campaign file. `launch` gives the words before the program."""
        recipe, facts, trial = self._recipe, self._facts, self._recipe.trial
        line = TrialLine(recipe, self._job, facts, self._knobs, launch)
        metrics = self._metrics()
        absent = recipe.metrics.keys() - metrics.keys()
        guards = [text for text in recipe.goal.subject_to if not expression(text).names & absent]
        confine = {
            key: " ".join(facts.words(getattr(trial, key))).split()  # a fact may list several
            for key in ("hide", "copy", "append")
        }
        tables = {
            "command": line.command,
            "baseline": self.baseline,
            "input_keys": [key for key, value in self.fields.items() if isinstance(value, str)],
            "restrictions": self._knobs.restrictions(),
            "knobs": self._knobs.values,
            "words": line.words,
            "inputs": [self.fields] if self.fields else [],
            "progress": self.progress,
            "metrics": metrics,
            "goal": {"subject_to": guards} if guards else {},
            "trial": {
                **({"prepare": line.prepare} if line.prepare else {}),
                "confine": {
                    "folder": str(self._job.folder),
                    **{key: patterns for key, patterns in confine.items() if patterns},
                    "trust": facts.holds(as_text(trial.trust)),
                },
            },
        }
        return {key: table for key, table in tables.items() if table}

    def setting(self, configuration: Configuration, spent: float, folder: Path) -> Setting:
        """`spent` seconds are taken off the program's own limit. If the input has to change, a
        copy is written into `folder`."""
        values: dict[str, Scalar] = {
            name: value for name, value in configuration.items() if not isinstance(value, tuple)
        }
        effect, layout = self._knobs.effect(self._knobs.changes, values), self._knobs.layout(values)
        advice, limit = self._advice(effect), Effect()
        if self._recipe.limit and self.own_limit and spent >= 1:
            left = {"seconds_left": max(int(self.own_limit - spent), 1)}
            limit = effect_of([self._recipe.limit], self._facts, left)
        _, arguments = split_off(effect.removes + limit.removes, self._job.arguments)
        copy = None
        if (edits := effect.edits + limit.edits) and self._facts.input and self._recipe.input:
            handle, name = tempfile.mkstemp(prefix="hpctune-", suffix=".in", dir=folder.absolute())
            with os.fdopen(handle, "wb") as file:
                file.write(self._facts.input.edited(edits).encode(errors="surrogateescape"))
            arguments = reading_from(name, arguments, self._recipe.input, self._facts.input_name)
            copy = Path(name)
        env = effect.launcher_env | effect.env | limit.env
        return Setting(layout, env, arguments + effect.arguments + limit.arguments, advice, copy)

    def _advice(self, effect: Effect) -> list[str]:
        job, advice = self._job, []
        variables = effect.launcher_env | effect.env
        if new := [f"{n}={text}" for n, text in variables.items() if job.env.get(n) != text]:
            advice.append(f"export {shlex.join(new)}")
        old, _ = split_off(effect.removes, job.arguments)
        if effect.arguments and old != effect.arguments:
            instead = f" in place of {shlex.join(old)}" if old else ""
            advice.append(f"give {job.name} {shlex.join(effect.arguments)}{instead}")
        elif old and not effect.arguments:
            advice.append(f"leave out {shlex.join(old)}")
        for edit in effect.edits:
            assert self._facts.input
            where = f"{'before' if edit.before else 'after'} '{self._facts.input.place_of(edit)}'"
            advice.append(f"add '{' '.join(edit.text.split())}' to the input {where}")
        return advice

    def _progress(self) -> dict[str, Any] | None:
        facts = self._facts
        for choice in self._recipe.progress_choices:
            if facts.holds(choice.when):
                table = {
                    "regex": choice.regex,
                    "file": facts.fill(choice.file or ""),
                    "total": max(facts.number(choice.total), 0),
                    "max_startup": choice.max_startup,
                }
                return {key: value for key, value in table.items() if value}
        return None

    def _metrics(self) -> dict[str, dict[str, Any]]:
        metrics = {}
        for name, written in self._recipe.metrics.items():
            metric = RecipeMetric(regex=written) if isinstance(written, str) else written
            if self._facts.holds(metric.when):
                table = {"file": self._facts.fill(metric.file or ""), "skip": metric.skip}
                given = {key: value for key, value in table.items() if value}
                metrics[name] = {"regex": metric.regex, **given, "reduce": metric.reduce}
        return metrics

    def _own_limit(self) -> float | None:
        limit, text = self._recipe.limit, self._facts.input
        if not (limit and self._facts.holds(limit.when)):
            return None
        seconds = self._facts.number(limit.seconds)
        if seconds <= 0 or not all(text and text.place_of(edit) for edit in limit.edits):
            raise Declined("its own time limit is written so that hpctune cannot shorten it")
        return seconds
