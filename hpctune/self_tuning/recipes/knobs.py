"""A recipe's knobs as they stand for one job: their values, and what each value changes."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from hpctune.self_tuning.job import Job
from hpctune.self_tuning.recipes.facts import AS_GIVEN, GIVEN, LAYOUT, Facts, Values, expression
from hpctune.self_tuning.recipes.layouts import Layout, layouts_of
from hpctune.self_tuning.recipes.options import split_off
from hpctune.self_tuning.recipes.schema import Change, Edit, KnobTable, ProgramRecipe
from hpctune.spec.trial.placeholders import Template
from hpctune.spec.values import Scalar

_LIBRARY_THREADS = ("MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS")


@dataclass
class Effect:
    """Changes, with their placeholders filled."""

    removes: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    launcher_env: dict[str, str] = field(default_factory=dict)
    edits: list[Edit] = field(default_factory=list)


def effect_of(changes: Iterable[Change], facts: Facts, values: Values = AS_GIVEN) -> Effect:
    effect = Effect()
    for change in changes:
        effect.removes += change.removes
        effect.arguments += facts.words(change.arguments, values)
        effect.env |= {name: facts.fill(text, values) for name, text in change.env.items()}
        effect.launcher_env |= {n: facts.fill(t, values) for n, t in change.launcher_env.items()}
        edits = (edit for edit in change.edits if facts.holds(edit.when, values))
        effect.edits += (replace(edit, text=facts.fill(edit.text, values)) for edit in edits)
    return effect


class Knobs:
    """The first value of each is GIVEN, which changes nothing."""

    def __init__(self, recipe: ProgramRecipe, job: Job, facts: Facts) -> None:
        self._job, self._facts = job, facts
        self._layouts: dict[Scalar, Layout] = {}
        self._is_internal = False
        self.changes: dict[str, dict[Scalar, list[Change]]] = {}  # for each knob and value
        self._add_layout(recipe)
        for name, knob in recipe.knobs.items():
            if self._is_open(knob) and (changes := self._changes_of(name, knob)):
                self.changes[name] = {GIVEN: [], **changes}
        self._restrictions = recipe.restrictions
        while self._drop_impossible():
            pass

    @property
    def values(self) -> dict[str, list[Scalar]]:
        return {name: list(changes) for name, changes in self.changes.items()}

    def layout(self, configuration: Values) -> Layout | None:
        """What to ask of the launcher. None leaves it as it is."""
        layout = self._layouts.get(configuration.get(LAYOUT, GIVEN))
        if not (layout and self._job.launcher):
            return None
        if self._is_internal:
            return Layout(1, layout.tasks * layout.threads, layout.tasks * layout.cpus_per_task)
        return layout

    def effect(self, names: Iterable[str], configuration: Values) -> Effect:
        changes = (change for name in names for change in self.changes[name][configuration[name]])
        return effect_of(changes, self._facts, self._seen_by_facts(configuration))

    def deciding(self, name: str) -> list[str]:
        """The knobs whose values decide this one's effect."""
        used = {name}
        for change in itertools.chain(*self.changes[name].values()):
            texts = [*change.arguments, *change.env.values(), *change.launcher_env.values()]
            texts += (edit.text for edit in change.edits)
            used.update(*(Template(text).names for text in texts))
            used.update(*(expression(edit.when).names for edit in change.edits))
        return self._knobs_behind(used)

    def combinations(self, names: list[str]) -> Iterator[dict[str, Scalar]]:
        for values in itertools.product(*(self.changes[name] for name in names)):
            yield dict(zip(names, values, strict=True))

    def forbidden(self) -> Iterator[list[dict[str, Scalar]]]:
        """For each restriction, the combinations that break it. The job's own line never does."""
        for text in self._restrictions:
            yield [
                each
                for each in self.combinations(self._knobs_behind(expression(text).names))
                if set(each.values()) - {GIVEN}
                and not self._facts.holds(text, self._seen_by_facts(each))
            ]

    def restrictions(self) -> list[str]:
        """As a campaign file has them: over the knobs' values alone."""
        last_values: dict[tuple[str, str], list[Scalar]] = {}
        for combination in itertools.chain(*self.forbidden()):
            *others, (last, value) = combination.items()
            unless = "".join(f"{name} != {other!r} or " for name, other in others)
            last_values.setdefault((unless, last), []).append(value)
        return [f"{unless}{last} not in {vs!r}" for (unless, last), vs in last_values.items()]

    def _add_layout(self, recipe: ProgramRecipe) -> None:
        job, facts = self._job, self._facts
        if not (table := next((each for each in recipe.layouts if facts.holds(each.when)), None)):
            return
        numbers = (table.cores, table.max_threads, table.own_tasks, table.own_threads)
        cores, most, tasks, threads = (int(facts.number(text)) for text in numbers)
        self._is_internal = table.internal
        layouts = layouts_of(job, cores, most, table.internal)
        if table.internal or not job.launcher:
            own = [each for each in layouts if each[:2] == (tasks, threads or job.threads)]
        else:  # a launcher that is not told of the threads may bind them all to one core
            own = [Layout(tasks, threads or job.threads or 0, job.cpus_per_task or 1)]
        self._layouts = {str(each): each for each in layouts if each not in own}
        # A library's count follows OpenMP's where the script made them equal, and not 1.
        following = [n for n in _LIBRARY_THREADS if "1" != job.env.get(n) == str(job.threads)]
        threading = Change(env=dict.fromkeys(("OMP_NUM_THREADS", *following), "{threads}"))
        self.changes[LAYOUT] = {GIVEN: [], **{name: [threading, table] for name in self._layouts}}

    def _is_open(self, knob: KnobTable) -> bool:
        job = self._job
        is_set = any(name in job.env for name in knob.unless) or bool(
            split_off(knob.unless, job.arguments)[0]
        )
        return not is_set and self._facts.holds(knob.when)

    def _changes_of(self, name: str, knob: KnobTable) -> dict[Scalar, list[Change]]:
        own: dict[Scalar, Change] = dict.fromkeys(knob.values, Change())
        if isinstance(knob.values, dict):  # whose keys are text, even those that are numbers
            own = {int(k) if k.isdecimal() else k: change for k, change in knob.values.items()}
        text = self._facts.input
        return {
            value: [knob, change]
            for value, change in own.items()
            if self._facts.holds(change.when, {name: value})
            and all(text and text.place_of(edit) for edit in (*knob.edits, *change.edits))
        }

    def _drop_impossible(self) -> bool:
        """Drops the values that no combination allows, and the knobs that are left with none."""
        before = self.values
        for broken in list(self.forbidden()):
            names = list(broken[0]) if broken else []
            allowed = [each for each in self.combinations(names) if each not in broken]
            for name in names:
                kept = {each[name] for each in allowed}
                self.changes[name] = {v: c for v, c in self.changes[name].items() if v in kept}
        self.changes = {name: each for name, each in self.changes.items() if len(each) > 1}
        return self.values != before

    def _knobs_behind(self, names: Iterable[str]) -> list[str]:
        sources = self._facts.sources(names)
        sources |= {LAYOUT} if sources & {"tasks", "threads"} else set()
        return [name for name in self.changes if name in sources]

    def _seen_by_facts(self, configuration: Values) -> Mapping[str, Scalar]:
        layout = self._layouts.get(configuration.get(LAYOUT, GIVEN))
        sizes = {"tasks": layout.tasks, "threads": layout.threads} if layout else {}
        return {**configuration, **sizes}
