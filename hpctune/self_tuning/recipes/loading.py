"""Reads a recipe's file, and checks all that does not depend on a job."""

import re
from collections.abc import Collection, Iterable
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from hpctune.errors import BadInput, blame, unknown
from hpctune.self_tuning.job import Job
from hpctune.self_tuning.recipes.catalog import GENERAL, SHIPPED, RecipeFile
from hpctune.self_tuning.recipes.facts import (
    GIVEN,
    LAYOUT,
    as_fact,
    expression,
    job_facts,
    names_in,
)
from hpctune.self_tuning.recipes.schema import SOURCES, Change, Fact, KnobTable, ProgramRecipe
from hpctune.spec.decoding import at_key, decode
from hpctune.spec.files.reading import read_text
from hpctune.spec.trial.placeholders import Template
from hpctune.spec.values import as_text

_BUILT_IN = (*job_facts(Job(program="")), "input", LAYOUT)


def load_recipe(file: RecipeFile) -> ProgramRecipe:
    with blame(str(file.path)):
        recipe = _with_shared_knobs(decode(read_text(file.path), ProgramRecipe))
        _Checker(recipe).check()
        return recipe


def _with_shared_knobs(recipe: ProgramRecipe) -> ProgramRecipe:
    if not recipe.shared_knobs:
        return recipe
    general = decode(read_text(SHIPPED / f"{GENERAL}.toml"), ProgramRecipe)
    with at_key("shared_knobs", recipe.shared_knobs):
        for name in sorted(set(recipe.shared_knobs) - general.knobs.keys()):
            raise unknown("knob", name, general.knobs)
    for name in sorted(recipe.facts.keys() & general.facts.keys()):
        raise BadInput(f"facts.{name}: the shared knobs have a fact of this name; rename yours")
    shared = {name: general.knobs[name] for name in recipe.shared_knobs if name not in recipe.knobs}
    return replace(recipe, facts=recipe.facts | general.facts, knobs=recipe.knobs | shared)


class _Checker:
    def __init__(self, recipe: ProgramRecipe) -> None:
        self._recipe = recipe
        self._names = {*_BUILT_IN, *recipe.facts, *recipe.knobs}

    def check(self) -> None:
        recipe = self._recipe
        if not (recipe.knobs or recipe.layouts):
            raise BadInput("there is nothing to tune: give [knobs.NAME], [layout] or shared_knobs")
        self._check_names()
        self._check_input()
        for name, written in recipe.facts.items():
            self._check_fact(f"facts.{name}", as_fact(written))
        self._check_order()
        for name, knob in recipe.knobs.items():
            self._check_knob(f"knobs.{name}", knob)
        for layout in recipe.layouts:
            self._check_change("layout", layout, is_searched=True)
            numbers = (layout.cores, layout.max_threads, layout.own_tasks, layout.own_threads)
            self._expressions("layout", map(str, numbers))
        for refusal in recipe.decline:
            self._expressions("decline.when", [refusal.when])
            self._templates("decline.why", [refusal.why])
        self._expressions("restrictions", recipe.restrictions)
        self._expressions("fields", recipe.fields.values())
        self._check_measuring()
        trial = recipe.trial
        self._check_change("trial", trial)
        self._templates("trial", [*trial.hide, *trial.copy, *trial.append])
        self._expressions("trial.trust", [as_text(trial.trust)])
        if recipe.limit:
            self._check_change("limit", recipe.limit)
            self._expressions("limit.seconds", [recipe.limit.seconds])

    def _check_names(self) -> None:
        recipe = self._recipe
        knobs = {"knobs": recipe.knobs}
        _check_distinct(dict.fromkeys(_BUILT_IN, "a built-in fact"), facts=recipe.facts, **knobs)
        in_campaign = {LAYOUT: "a knob", "total": "the job's work"}
        _check_distinct(in_campaign, **knobs, fields=recipe.fields, metrics=recipe.metrics)

    def _check_input(self) -> None:
        if table := self._recipe.input:
            self._templates("input.file", [table.file])
            groups = {"comment": 0, "continuation": 0, "include": 1, "definition": 2}
            for key, count in (groups | {"reference": 1}).items():
                _check_regex(f"input.{key}", getattr(table, key), count)

    def _check_fact(self, key: str, fact: Fact) -> None:
        if sum(getattr(fact, source) is not None for source in SOURCES) != 1:
            raise BadInput(f"{key}: a fact has exactly one of {', '.join(SOURCES)}")
        if fact.command == ():
            raise BadInput(f"{key}: the command is empty")
        if fact.regex and fact.of == "input" and not self._recipe.input:
            raise BadInput(f'{key}: there is no [input] to search; give one, or of = "arguments"')
        self._expressions(key, filter(None, [fact.when, fact.expression]))
        _check_regex(f"{key}.regex", fact.regex)
        with blame(key):
            _check_known(names_in(fact), self._names)

    def _check_order(self) -> None:
        uses = {name: names_in(as_fact(fact)) for name, fact in self._recipe.facts.items()}
        if self._recipe.input:
            uses["input"] = set(Template(self._recipe.input.file).names)
        try:
            TopologicalSorter(uses).prepare()
        except CycleError as error:
            circle = ", ".join(error.args[1][1:])
            raise BadInput(f"facts: these are defined by each other: {circle}") from None

    def _check_knob(self, key: str, knob: KnobTable) -> None:
        if not knob.values or GIVEN in knob.values:
            raise BadInput(f"{key}.values: list at least one value, other than '{GIVEN}'")
        changes = {key: knob} | (
            {f"{key}.values.{label}": change for label, change in knob.values.items()}
            if isinstance(knob.values, dict)
            else {}
        )
        for where, change in changes.items():
            self._check_change(where, change, is_searched=True)
        if not any(c.arguments or c.env or c.launcher_env or c.edits for c in changes.values()):
            raise BadInput(f"{key}: give arguments, env or edits, by which it reaches the program")

    def _check_change(self, key: str, change: Change, is_searched: bool = False) -> None:
        self._expressions(f"{key}.when", [change.when])
        self._templates(f"{key}.arguments", change.arguments)
        self._templates(f"{key}.env", [*change.env.values(), *change.launcher_env.values()])
        for edit in change.edits:
            if not self._recipe.input:
                raise BadInput(f"{key}.edits: there is no [input] to edit")
            if sum(map(bool, (edit.before, edit.after, edit.replace))) != 1:
                raise BadInput(f"{key}.edits: an edit has exactly one of before, after, replace")
            if edit.replace and is_searched:
                raise BadInput(f"{key}.edits: a knob can only add text, with before or after")
            _check_regex(f"{key}.edits", edit.regex)
            self._expressions(f"{key}.edits", [edit.when])
            self._templates(f"{key}.edits", [edit.text])

    def _check_measuring(self) -> None:
        recipe = self._recipe
        for progress in recipe.progress_choices:
            _check_regex("progress.regex", progress.regex)
            self._expressions("progress", [progress.when, str(progress.total)])
            self._templates("progress.file", [progress.file or ""])
        for name, metric in recipe.metrics.items():
            _check_regex(f"metrics.{name}", metric if isinstance(metric, str) else metric.regex)
            if not isinstance(metric, str):
                self._expressions(f"metrics.{name}.when", [metric.when])
                self._templates(f"metrics.{name}.file", [metric.file or ""])
        measured = [*recipe.metrics, "max_rss", "rate", "startup"]
        for text in recipe.goal.subject_to:
            with at_key("goal.subject_to", text):
                known = [*measured, *(f"baseline.{name}" for name in measured)]
                _check_known(expression(text).names, known, "metric")

    def _expressions(self, key: str, texts: Iterable[str]) -> None:
        for text in texts:
            with at_key(key, text):
                _check_known(expression(text).names, self._names)

    def _templates(self, key: str, texts: Iterable[str]) -> None:
        for text in texts:
            with at_key(key, text):
                _check_known(Template(text).names, self._names)


def _check_distinct(taken: dict[str, str], **tables: Iterable[str]) -> None:
    for table, names in tables.items():
        for name in names:
            if name in taken:
                raise BadInput(f"{table}.{name}: the name '{name}' is already {taken[name]}")
            taken[name] = f"a {table.removesuffix('s')}"


def _check_known(names: Iterable[str], known: Collection[str], kind: str = "fact") -> None:
    for name in sorted(set(names) - set(known)):
        raise unknown(kind, name, known)


def _check_regex(key: str, regex: str | None, groups: int = 0) -> None:
    if regex is None:
        return
    with at_key(key, regex):
        try:
            found = re.compile(regex).groups
        except (re.error, OverflowError, RecursionError) as error:
            raise BadInput(f"bad regex: {error}") from None
        if found < groups:
            raise BadInput(f"the regex needs {groups} (group){'s' * (groups > 1)}")
