"""The facts that a recipe reads from a job: its arguments, its input, its program and its node."""

import glob
import math
import os
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from pathlib import Path

from hpctune.self_tuning.job import Job
from hpctune.self_tuning.recipes.input_text import InputText, compiled, head, number_in
from hpctune.self_tuning.recipes.options import occurrences
from hpctune.self_tuning.recipes.probes import Probe
from hpctune.self_tuning.recipes.schema import Fact, ProgramRecipe
from hpctune.spec.search_space.columns import constant_columns
from hpctune.spec.search_space.expressions import Expression
from hpctune.spec.trial.placeholders import Template
from hpctune.spec.values import Scalar, as_text, is_number

GIVEN = "given"  # the value of a knob that is left as the job's own line has it
LAYOUT = "layout"
Values = Mapping[str, Scalar]
AS_GIVEN: Values = {}
expression = cache(Expression)


def job_facts(job: Job) -> dict[str, Scalar]:
    major, minor, *_ = (os.confstr("CS_GNU_LIBC_VERSION") or "0.0").split()[-1].split(".")
    return {
        "program": job.program,
        "executable": str(job.executable or ""),
        "arguments": " ".join(job.arguments),
        "launcher": job.launcher,
        "launcher_options": " ".join(word for each in job.launcher_options for word in each),
        "wrappers": " ".join(job.wrappers),
        "container": bool(job.container),
        "slurm": job.is_in_slurm,
        "nodes": job.nodes,
        "cores": min(job.cores),
        "node_cores": os.cpu_count() or 1,
        "gpus": job.gpus,
        "tasks": job.tasks,
        "threads": job.threads or 1,
        "glibc": 100 * int(major) + int(minor),
        "seconds_left": 0,
    }


def names_in(fact: Fact) -> set[str]:
    texts = [fact.text, fact.file, fact.size, fact.regex, *(fact.command or ())]
    names = {name for text in texts if text for name in Template(text).names}
    for text in filter(None, (fact.when, fact.expression)):
        names |= expression(text).names
    return names | {fact.of} if fact.regex else names


def as_fact(written: str | Fact) -> Fact:
    return Fact(expression=written) if isinstance(written, str) else written


class Facts:
    """Each is worked out when it is first needed. `values` stand in for the knobs, `tasks`,
    `threads` and `seconds_left`, which are otherwise as the job's own line has them."""

    def __init__(self, recipe: ProgramRecipe, job: Job) -> None:
        self._recipe, self._job = recipe, job
        self._facts = {name: as_fact(written) for name, written in recipe.facts.items()}
        self._known = job_facts(job) | dict.fromkeys((*recipe.knobs, LAYOUT), GIVEN)
        self._probes: dict[tuple[str, ...], Probe] = {}
        self._sources: dict[str, set[str]] = {}
        for fact in self._facts.values():
            if fact.command and self.holds(fact.when):
                self._probe(fact.command, {})

    @cached_property
    def input_name(self) -> str:
        return self.fill(self._recipe.input.file) if self._recipe.input else ""

    @cached_property
    def input(self) -> InputText | None:
        job, table = self._job, self._recipe.input
        path = job.folder / self.input_name if self.input_name else job.stdin
        return InputText(table, path, job.folder, job.arguments) if table else None

    def value(self, name: str, values: Values = AS_GIVEN) -> Scalar:
        if name in values:
            return values[name]
        if name == "input":
            return self.input.expanded if self.input else ""
        if name in self._facts and not self.sources([name]).isdisjoint(values):
            return self._read(self._facts[name], values)
        if name not in self._known:
            self._known[name] = self._read(self._facts[name], {})
        return self._known[name]

    def sources(self, names: Iterable[str]) -> set[str]:
        """These names, and all that their values come from."""
        found: set[str] = set()
        for name in names:
            if name not in self._sources:
                inner = names_in(self._facts[name]) if name in self._facts else ()
                self._sources[name] = {name, *self.sources(inner)}
            found |= self._sources[name]
        return found

    def compute(self, text: str | int, values: Values = AS_GIVEN) -> Scalar:
        formula = expression(str(text))
        operands = {name: self.value(name, values) for name in formula.names}
        result = formula.column(constant_columns(operands)).tolist()[0]
        return _plain(result)

    def number(self, text: str | int, values: Values = AS_GIVEN) -> float:
        result = self.compute(text, values)
        return result if is_number(result) else 0

    def holds(self, text: str, values: Values = AS_GIVEN) -> bool:
        return bool(self.compute(text, values))

    def fill(self, text: str, values: Values = AS_GIVEN) -> str:
        template = Template(text)
        return template.fill({name: self.value(name, values) for name in template.names})

    def words(self, texts: Iterable[str], values: Values = AS_GIVEN) -> list[str]:
        """Without those that come out empty."""
        return [word for text in texts if (word := self.fill(text, values))]

    def _read(self, fact: Fact, values: Values) -> Scalar:
        found = self._look_up(fact, values) if self.holds(fact.when, values) else None
        if isinstance(found, str) and is_number(fact.default):
            found = number_in(found)
        return fact.default if found is None or found == "" else _plain(found)

    def _look_up(self, fact: Fact, values: Values) -> Scalar | None:
        job = self._job
        if fact.expression is not None:
            return self.compute(fact.expression, values)
        if fact.option is not None:
            places = list(occurrences(fact.option, job.arguments))
            return (len(places[-1]) == 1 or job.arguments[places[-1][-1]]) if places else None
        if fact.variable is not None:
            return job.env.get(fact.variable)
        if fact.file is not None:
            return head(path, 2**16) if (path := self._newest(fact.file)) else None
        if fact.size is not None:
            return path.stat().st_size if (path := self._newest(fact.size)) else None
        if fact.command is not None:
            return self._probe(fact.command, values).output()
        if fact.regex is not None:
            return self._search(fact, self.fill(fact.regex, values), values)
        return self.fill(fact.text or "", values)

    def _newest(self, template: str) -> Path | None:
        """Of the files that match, where only `*` is a wildcard."""
        pattern = glob.escape(self.fill(template)).replace("[*]", "*")
        names = glob.glob(pattern, root_dir=self._job.folder)  # noqa: PTH207 (it may be absolute)
        files = filter(Path.is_file, (self._job.folder / name for name in names))
        return max(files, key=lambda path: path.stat().st_mtime, default=None)

    def _search(self, fact: Fact, regex: str, values: Values) -> Scalar | None:
        matches = compiled(regex).finditer(as_text(self.value(fact.of, values)))
        texts = [match[match.lastindex or 0].strip() for match in matches]
        if fact.reduce == "count":
            return len(texts)
        if fact.reduce == "all":
            return " ".join(dict.fromkeys(word for text in texts for word in text.split()))
        if fact.reduce in ("sum", "max"):
            numbers = [number for text in texts if (number := number_in(text)) is not None]
            reduce = sum if fact.reduce == "sum" else max
            return reduce(numbers) if texts and len(numbers) == len(texts) else None
        return texts[0 if fact.reduce == "first" else -1] if texts else None

    def _probe(self, command: tuple[str, ...], values: Values) -> Probe:
        job = self._job
        words = (*job.container, *self.words(command, values))
        if words not in self._probes:
            self._probes[words] = Probe(words, job.folder, job.env)
        return self._probes[words]


def _plain(value: Scalar) -> Scalar:
    """Whole numbers are written without a point, and 1 / 0 counts as 0."""
    if not isinstance(value, float):
        return value
    if not math.isfinite(value):
        return 0
    return int(value) if value.is_integer() else round(value, 9)
