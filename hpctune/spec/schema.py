"""The keys of a campaign file and their types."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from hpctune.spec.files.numbers import DecimalMark
from hpctune.spec.goal import Goal
from hpctune.spec.search_space.knobs import KnobTable
from hpctune.spec.trial.metrics import Metric, Pattern
from hpctune.spec.trial.word_tables import WordTable
from hpctune.spec.values import Name, Scalar, Value

MAX_BUDGET = 1_000_000
NO_COMMAND = ("(application)",)  # of a file that leaves it out
FUNCTION = ("(function)",)  # the command of a campaign over a Python function

_Positive: TypeAlias = Annotated[float, Meta(gt=0)]
_Command: TypeAlias = str | tuple[str, ...]


Aim: TypeAlias = Literal["best", "model"]
Comparison: TypeAlias = Literal["le", "ge"]
Distance: TypeAlias = Literal["log", "euclidean", "normalized"]
Criterion: TypeAlias = Literal["random", "center", "maximin", "centermaximin", "correlation"]


class Executable(Struct, frozen=True, kw_only=True):
    """A plug-in that is a program."""

    command: _Command
    timeout: _Positive = 600


Method: TypeAlias = str | Executable  # a name is built in, or an entry point's


class SearchTable(Struct, frozen=True, kw_only=True):
    aim: Aim = "best"
    budget: Annotated[int, Meta(ge=1)] = 50
    repeats: Annotated[int, Meta(ge=1, le=1000)] | None = None
    r2: Annotated[float, Meta(le=1)] = 0.8
    mape: Annotated[float, Meta(ge=0)] = 0.1
    max_node_hours: _Positive | None = None
    seed: Annotated[int, Meta(ge=0)] = 0
    prune: bool = True
    cost: str | None = None
    stop_early: bool = False


class ModelTable(Struct, frozen=True, kw_only=True):
    """How `aim = "model"` learns."""

    design: Method = "latin_hypercube"
    criterion: Criterion = "maximin"
    round: Annotated[int, Meta(ge=1)] = 30
    candidates: tuple[Method, ...] = ()  # none: all that are built in
    clustering: Method = "kmeans"
    clusters: Annotated[int, Meta(ge=1, le=1000)] = 10
    eps: _Positive = 0.5
    min_samples: Annotated[int, Meta(ge=1)] = 5
    prediction: Method | None = None
    promising: Annotated[int, Meta(ge=1, le=100_000)] = 10_000


class LearnTable(Struct, frozen=True, kw_only=True):
    """How `run --learn` and the Tuner learn in production."""

    share: Annotated[float, Meta(ge=0, le=1)] = 1.0
    input_factor: Annotated[float, Meta(ge=1.001)] = 2.0
    max_inputs: Annotated[int, Meta(ge=1, le=1000)] = 32
    drift: _Positive = 0.25
    drift_runs: Annotated[int, Meta(ge=3, le=100)] = 8
    drift_seconds: Annotated[float, Meta(ge=0)] = 600
    reaction: Annotated[int, Meta(ge=0, le=1000)] = 8


class ConfineTable(Struct, frozen=True, kw_only=True):
    """A trial runs in a scratch view of `folder`, and changes no file outside it."""

    folder: str = "."
    hide: tuple[str, ...] = ()
    copy: tuple[str, ...] = ()
    append: tuple[str, ...] = ()
    trust: bool = False


class TrialTable(Struct, frozen=True, kw_only=True):
    timeout: _Positive | None = None
    preparation_timeout: _Positive | None = None
    expect: str | Pattern | None = None
    copy: tuple[str, ...] = ()
    templates: dict[str, str] = {}
    prepare: _Command | None = None
    stdin: str | None = None
    cpus: Scalar | None = None
    tasks: Scalar | None = None
    nodes: Scalar | None = None
    gpus: Scalar | None = None
    memory: Scalar | None = None
    launcher: _Command | None = None
    confine: ConfineTable | None = None


class ProgressTable(Pattern, frozen=True, kw_only=True):
    total: int | float | str | None = None
    max_startup: _Positive | None = None
    decimal: DecimalMark | None = None


class SlurmTable(Struct, frozen=True, kw_only=True):
    options: tuple[str, ...] = ()


class CampaignFile(Struct, frozen=True, kw_only=True):
    name: str | None = None
    command: _Command
    shell: bool = False
    setup: str | None = None
    build: _Command | None = None
    parallel_builds: bool | None = None
    sources: tuple[str, ...] | None = None
    restrictions: tuple[str, ...] = ()
    configurations: str | None = None
    baseline: dict[Name, Value] | None = None
    input_keys: tuple[str, ...] = ()
    input_comparisons: dict[Name, Comparison] = {}
    input_distance: Distance = "log"
    knobs: dict[Name, tuple[Value, ...] | KnobTable] = {}
    words: dict[Name, WordTable] = {}
    env: dict[Name, Scalar] = {}
    inputs: tuple[dict[Name, Value], ...] = ()
    small_inputs: tuple[dict[Name, Value], ...] = ()
    metrics: dict[Name, str | Metric] = {}
    progress: ProgressTable | None = None
    goal: Goal = Goal()
    states: dict[Name, Goal] = {}
    search: SearchTable = SearchTable()
    learn: LearnTable = LearnTable()
    model: ModelTable = ModelTable()
    trial: TrialTable = TrialTable()
    slurm: SlurmTable = SlurmTable()
