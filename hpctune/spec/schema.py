"""The keys of a campaign file and their types."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from hpctune.spec.goal import Goal
from hpctune.spec.knobs import Knob
from hpctune.spec.metrics import Metric, Pattern
from hpctune.spec.values import Name, Scalar, Value

MAX_BUDGET = 1_000_000

_Positive: TypeAlias = Annotated[float, Meta(gt=0)]
_Command: TypeAlias = str | tuple[str, ...]


class SearchTable(Struct, frozen=True, kw_only=True):
    aim: Literal["best", "model"] = "best"
    budget: Annotated[int, Meta(ge=1)] = 50
    repeats: Annotated[int, Meta(ge=1, le=1000)] | None = None
    r2: Annotated[float, Meta(le=1)] = 0.8
    mape: Annotated[float, Meta(ge=0)] = 0.1
    max_node_hours: _Positive | None = None
    seed: Annotated[int, Meta(ge=0)] = 0


class TrialTable(Struct, frozen=True, kw_only=True):
    timeout: _Positive | None = None
    preparation_timeout: _Positive | None = None
    expect: str | Pattern | None = None
    copy: tuple[str, ...] = ()
    templates: dict[str, str] = {}
    prepare: _Command | None = None
    cpus: Scalar | None = None
    tasks: Scalar | None = None
    nodes: Scalar | None = None
    gpus: Scalar | None = None
    memory: Scalar | None = None
    launcher: _Command | None = None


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
    knobs: dict[Name, Knob] = {}
    env: dict[Name, Scalar] = {}
    inputs: tuple[dict[Name, Value], ...] = ()
    metrics: dict[Name, str | Metric] = {}
    goal: Goal = Goal()
    search: SearchTable = SearchTable()
    trial: TrialTable = TrialTable()
    slurm: SlurmTable = SlurmTable()
