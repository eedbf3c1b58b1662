"""The keys of a recipe's file and their types.

`when` and the other plain conditions are expressions over facts. Other text has {placeholders}.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from hpctune.spec.trial.metrics import Metric
from hpctune.spec.values import Name, Scalar

ALWAYS = "true"


class Fact(Struct, frozen=True, kw_only=True):
    """Has one of SOURCES."""

    expression: str | None = None
    text: str | None = None
    option: tuple[str, ...] | None = None
    variable: str | None = None
    file: str | None = None
    size: str | None = None
    command: tuple[str, ...] | None = None
    regex: str | None = None
    of: Name = "input"
    reduce: Literal["first", "last", "count", "sum", "max", "all"] = "last"
    when: str = ALWAYS
    default: Scalar = ""


SOURCES = ("expression", "text", "option", "variable", "file", "size", "command", "regex")


class InputTable(Struct, frozen=True, kw_only=True):
    file: str  # empty for standard input
    option: str  # with which the program is given a file in place of standard input
    comment: str | None = None
    continuation: str | None = None
    include: str | None = None
    definition: str | None = None
    definition_options: tuple[str, ...] = ()
    reference: str | None = None


class Edit(Struct, frozen=True, kw_only=True):
    """Has one of `before`, `after` and `replace`."""

    before: str | None = None
    after: str | None = None
    replace: str | None = None
    text: str = ""
    when: str = ALWAYS

    @property
    def regex(self) -> str:
        return self.before or self.after or self.replace or ""


class Change(Struct, frozen=True, kw_only=True):
    when: str = ALWAYS
    removes: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    env: dict[Name, str] = {}
    launcher_env: dict[Name, str] = {}
    edits: tuple[Edit, ...] = ()


class KnobTable(Change, frozen=True, kw_only=True):
    why: str
    values: tuple[int | float | str, ...] | dict[str, Change]
    unless: tuple[str, ...] = ()


class LayoutTable(Change, frozen=True, kw_only=True):
    why: str
    max_threads: int | str = 1
    cores: str = "cores"
    own_tasks: str = "tasks"
    own_threads: int | str = 0  # where something other than OMP_NUM_THREADS decides them
    internal: bool = False


class TrialChange(Change, frozen=True, kw_only=True):
    hide: tuple[str, ...] = ()
    copy: tuple[str, ...] = ()
    append: tuple[str, ...] = ()
    trust: bool | str = False


class LimitTable(Change, frozen=True, kw_only=True):
    seconds: str


class Refusal(Struct, frozen=True, kw_only=True):
    when: str
    why: str


class ProgressChoice(Struct, frozen=True, kw_only=True):
    regex: str
    file: str | None = None
    total: int | str = 0
    max_startup: Annotated[float, Meta(gt=0)] | None = None
    when: str = ALWAYS


class RecipeMetric(Metric, frozen=True, kw_only=True):
    when: str = ALWAYS


class Guards(Struct, frozen=True, kw_only=True):
    subject_to: tuple[str, ...] = ()


class ProgramRecipe(Struct, frozen=True, kw_only=True):
    description: str = ""
    programs: tuple[str, ...] = ()
    subcommands: tuple[str, ...] = ()
    passes: tuple[str, ...] = ()
    shared_knobs: tuple[Name, ...] = ()
    restrictions: tuple[str, ...] = ()
    input: InputTable | None = None
    facts: dict[Name, str | Fact] = {}
    decline: tuple[Refusal, ...] = ()
    fields: dict[Name, str] = {}
    layout: LayoutTable | tuple[LayoutTable, ...] = ()
    knobs: dict[Name, KnobTable] = {}
    progress: ProgressChoice | tuple[ProgressChoice, ...] = ()
    metrics: dict[Name, str | RecipeMetric] = {}
    goal: Guards = Guards()
    trial: TrialChange = TrialChange()
    limit: LimitTable | None = None

    @property
    def layouts(self) -> tuple[LayoutTable, ...]:
        return self.layout if isinstance(self.layout, tuple) else (self.layout,)

    @property
    def progress_choices(self) -> tuple[ProgressChoice, ...]:
        return self.progress if isinstance(self.progress, tuple) else (self.progress,)
