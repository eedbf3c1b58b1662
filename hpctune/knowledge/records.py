"""Everything that a knowledge base knows, as records that are only ever added.

Stored data outlives releases: add fields with defaults, and never change or remove one. List
a new field of observations in records_file.py too.
"""

from pathlib import Path
from typing import Annotated, Literal, TypeAlias

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from hpctune.errors import BadInput
from hpctune.knowledge.model_records import Cluster, MetricModel
from hpctune.knowledge.programs import Program
from hpctune.learning.progress.pace import Stretch
from hpctune.learning.threads.models import ThreadModels, Validation
from hpctune.spec.goal import Goal
from hpctune.spec.schema import Aim, Comparison, Distance
from hpctune.spec.search_space.conditions import When, applying
from hpctune.spec.search_space.space import SpaceDefinition
from hpctune.spec.trial.resources import NodeResources, Size
from hpctune.spec.trial.sizes import Sizing
from hpctune.spec.trial.transcript import Transcript
from hpctune.spec.values import Configuration, Input, Name, Value

FORMAT_VERSION = 2

ID_DIGITS = 8  # of an observation's id, by which people name it
IMPORTED = "imported"  # the revision of observations that came from a file
ANY_NODE_TYPE = ""  # and their node type
JOB_NAME = "job_name"  # the input field of those that came from sacct

Status: TypeAlias = Literal["ok", "failed", "invalid", "timeout", "pruned"]
Phase: TypeAlias = Literal["explore", "confirm", "exploit", "stale"]  # "stale" is never stored
Origin: TypeAlias = Literal["campaign", "run", "step"]
StopReason: TypeAlias = Literal["finished", "max_node_hours", "job_limit", "interrupted", "failed"]
BuildId: TypeAlias = Annotated[str, Meta(pattern=r"^[0-9a-f]*\Z")]
RegionIdentity: TypeAlias = tuple[str, str, int]  # a program, a binary in it, and an offset in that


class Summary(Struct, frozen=True, kw_only=True):
    """What selecting and applying a configuration needs to know of its campaign."""

    name: str
    revision: str  # a digest of all that decides what a measurement means
    command: str  # for people to read; never run
    knobs: tuple[Name, ...]
    metrics: tuple[Name, ...]
    goal: Goal
    baseline: dict[Name, Value] | None = None
    restrictions: tuple[str, ...] = ()
    input_fields: tuple[Name, ...] = ()
    input_keys: tuple[Name, ...] = ()
    env: dict[Name, str] = {}
    build_knobs: tuple[Name, ...] | None = None  # None without a build
    builds: str = ""  # the folder where builds were made
    sizing: Sizing | None = None
    input_comparisons: dict[Name, Comparison] = {}
    input_distance: Distance = "log"
    states: dict[Name, Goal] = {}
    reaction: int = 8  # steps
    programs: tuple[Program, ...] = ()
    job_kind: str = ""  # under `tune`: the program and its allocation, for people to read
    conditional: dict[Name, When] = {}

    def applying(self, knobs: Configuration, fields: Input) -> Configuration:
        """A configuration as it is shown: without the knobs that do not apply."""
        return applying(self.conditional, knobs, fields)

    def passed_on_by(self, placeholders: set[str]) -> set[str]:
        """The names themselves, and the knobs that {build_dir} stands for."""
        return placeholders | set(self.build_knobs or () if "build_dir" in placeholders else ())


class Usage(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a job runs the program, for the report's job script. It is never run."""

    commands: tuple[tuple[str, ...], ...]  # `prepare` and `command`: words with placeholders
    setup: str = ""
    decks: dict[str, str] = {}  # each with its template, as the campaign names it
    deck_names: tuple[str, ...] = ()  # the placeholders in those
    launcher: str = ""


class _Record(Struct, kw_only=True, tag_field="type", omit_defaults=True, gc=False):
    id: str
    time: float  # Unix seconds; later than every record that its writer had seen


class Plan(_Record, tag="plan", kw_only=True):
    """A campaign as it was started. The latest plan is the current one."""

    summary: Summary
    space: SpaceDefinition
    inputs: tuple[dict[Name, Value], ...]
    planned: tuple[int, ...]  # configurations to measure, for each input
    digests: dict[str, str]  # of each part of the revision, to tell what changed
    aim: Aim = "best"
    input_factor: float = 2.0  # production inputs within this factor form one group
    is_training: bool = False  # read it through `trials_compete` and `purpose`
    usage: Usage | None = None  # none without a command, and in format 1

    @property
    def trials_compete(self) -> bool:
        """Otherwise they only collect data, and there is no operating point and no winner."""
        return not self.is_training

    @property
    def purpose(self) -> str:
        return "thread training" if self.is_training else "the campaign"


class Observation(_Record, tag="observation", kw_only=True):
    revision: str
    knobs: dict[str, Value]
    input: dict[str, Value]
    metrics: dict[str, float]
    status: Status
    phase: Phase
    host: str  # where its command ran
    node_type: str
    node_seconds: float  # what the campaign spent since its previous record
    series: int = 0  # from 1 for confirming trials; those of one series were interleaved
    workers: int = 1  # trials at a time on its node
    exit_status: int | None = None
    timeout: float | None = None
    reason: str = ""
    log: str = ""
    build: str = ""
    trial_dir: str = ""
    nodes: tuple[str, ...] = ()  # of its Slurm steps, if it had any
    std: dict[str, float] = {}  # of the metrics, where an imported file gives them as means
    recording: str = ""  # what the command printed, if its recipe keeps that
    output_words: str = ""  # a digest of which words it printed, unless `expect` has checked that
    origin: Origin = "campaign"
    successes_before: int = 0  # for a failed step: successes since this configuration last failed
    resources: NodeResources | None = None  # per node, if the trial had a job's nodes to itself
    command: str = ""  # of a production run, as command_groups.py describes it
    stretch: Stretch | None = None  # with [progress]
    overhead: float | None = None  # seconds of building and preparing, before its command
    is_small: bool = False  # of a small input: it guides the search, and gives no operating point
    at_least: dict[str, float] = {}  # the metrics at whose limit the run was ended
    size: Size | None = None  # of its launch, if no campaign file declares that
    transcript: Transcript | None = None
    copy_of: str = ""  # the trial of an earlier revision, whose output has given a new metric

    @property
    def elapsed(self) -> float:
        """The seconds that its command really ran, since `time` may be projected. 0 if unknown."""
        return self.stretch.elapsed if self.stretch else self.metrics.get("time", 0.0)

    @property
    def surplus(self) -> float:
        """Of `elapsed`, since a study's first trial is watched for longer than later ones."""
        return self.stretch.surplus if self.stretch else 0.0

    @property
    def has_failed(self) -> bool:
        return self.status not in ("ok", "pruned")


class Steps(_Record, tag="steps", kw_only=True):
    """Steps of an application that exploited and succeeded, as a table of little-endian doubles.

    A row has its position in `choices`, when it finished, its features, and its metrics or NaN.
    """

    revision: str
    host: str
    node_type: str
    choices: tuple[tuple[dict[Name, Value], dict[Name, Value]], ...]  # knobs, and other input
    features: tuple[Name, ...]
    metrics: tuple[Name, ...]
    table: bytes
    stands_for: int = 0  # if it is a sample of a table in the archive: for how many tables

    def __post_init__(self) -> None:
        """The decoder reports a ValueError as a damaged record."""
        if not set(self.rows()[:, 0].tolist()).issubset(range(len(self.choices))):
            raise ValueError("a step has no configuration")

    def rows(self) -> NDArray[np.float64]:
        width = 2 + len(self.features) + len(self.metrics)
        return np.frombuffer(self.table, "<f8").reshape(-1, width)


class _AboutInputGroup(_Record, kw_only=True):
    revision: str
    node_type: str
    input: dict[Name, Value]  # the group's representative


class Round(_AboutInputGroup, tag="round", kw_only=True):
    """What production runs are to explore next."""

    settings: str  # a digest of the campaign file that it was proposed for
    configurations: tuple[dict[Name, Value], ...]
    is_last: bool


class Drift(_AboutInputGroup, tag="drift", kw_only=True):
    """The machine has stopped behaving as learned, so exploration starts again."""

    since: float
    factors: dict[Name, float]  # observed over expected


class Settled(_Record, tag="settled", kw_only=True):
    """The input groups that have nothing left to explore. The latest counts."""

    settings: str
    kinds: tuple[tuple[str, dict[Name, Value]], ...]  # each with its node type
    unsettled: tuple[tuple[str, dict[Name, Value]], ...]
    commands: tuple[str, ...] = ()  # for each of `kinds`, the pattern of its compared command


class Dropped(Struct, frozen=True, kw_only=True):
    """A small input that the search of a real input has given up."""

    node_type: str
    input: dict[Name, Value]
    small_input: dict[Name, Value]
    reason: str
    misleads: bool  # otherwise what it has shown so far still guides


class EndedEarly(Struct, frozen=True, kw_only=True):
    """A search that `stop_early` has ended."""

    node_type: str
    input: dict[Name, Value]
    stalled_for: int  # its last configurations, which gained too little together
    node_seconds: float = 0.0  # that those took
    node_seconds_saved: float | None = None  # by them, in each run of the job, if that is known


class Stop(_Record, tag="stop", kw_only=True):
    revision: str
    reason: StopReason
    node_seconds: float
    allowance: float | None = None  # the run's seconds, if they were the limit that it reached
    dropped: tuple[Dropped, ...] = ()
    ended_early: tuple[EndedEarly, ...] = ()
    files: dict[str, str] = {}  # digests of those that the commands name, other than sources


class Promise(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the trials let a real run expect of its configuration."""

    # Its node-seconds over the baseline's, with their interval. None unless that was measured.
    cost: tuple[float, float, float] | None = None
    seconds: float | None = None  # None if the trials had another input
    most_seconds: float | None = None  # the upper bound of that, if it is projected
    is_projected: bool = False  # from short trials
    is_same_command: bool = False  # as the trials'. Otherwise the run may do other work


class RealRun(_Record, tag="real_run", kw_only=True):
    """A job's own work, for `hpctune savings`. It changes no operating point."""

    revision: str
    knobs: dict[Name, Value]
    promise: Promise | None  # None if it ran untuned
    nodes: int
    seconds: float | None  # None for a whole job or step, whose end only `sacct` knows
    has_succeeded: bool = False
    node_seconds: float = 0.0  # that tuning took before it, beyond those of recorded trials
    cluster: str = ""
    job: str = ""  # empty outside Slurm
    step: str = ""


class SizeGoal(_Record, tag="size_goal", kw_only=True):
    """What `hpctune scale` was asked. The latest record counts."""

    efficiency: float
    is_weak: bool
    input: dict[Name, str]  # the fields that all sizes share


class Retraction(_Record, tag="retraction", kw_only=True):
    """Sets aside failures that were not their configurations' fault."""

    observations: tuple[str, ...]
    reason: str


class Models(_Record, tag="models", kw_only=True):
    """The models of one node type and one value of the `input_keys`. The latest record counts."""

    plan: str  # the id of the plan whose space they describe
    node_type: str
    keys: dict[Name, Value]
    samples: int  # that they learned from
    r2: float
    mape: float
    metrics: tuple[MetricModel, ...]
    clusters: tuple[Cluster, ...] = ()  # none until the rounds have ended
    shortlists: tuple[Cluster, ...] = ()  # for the members that are not representatives

    @property
    def are_good(self) -> bool:
        deciding = [model.scores for model in self.metrics if model.decides]
        return bool(deciding) and all(scores.meet(self.r2, self.mape) for scores in deciding)


class Verdict(Struct, frozen=True, kw_only=True):
    """Whether one region of one build may be resized."""

    program_id: BuildId  # of the executable; a library's region is only as safe as its caller
    build_id: BuildId  # of the executable or library that holds the region
    offset: Annotated[int, Meta(ge=0)]
    region: str
    source: str
    permitted: bool
    reason: str
    threads: int  # the widest team that was tried
    node_type: str

    @property
    def identity(self) -> RegionIdentity:
        return self.program_id, self.build_id, self.offset


class Check(_Record, tag="check", kw_only=True):
    """One `threads check`."""

    command: str  # for people to read; never run
    host: str
    ignored: tuple[str, ...]
    files: tuple[str, ...]
    tolerances: tuple[float, float]  # relative and absolute
    replaces: bool  # the earlier verdicts on its regions
    verdicts: tuple[Verdict, ...]


class Experts(_Record, tag="experts", kw_only=True):
    """The fitted thread predictors of a node type. The latest record counts."""

    plan: str  # the id of the plan whose trials they learned from
    node_type: str
    trials: int
    models: ThreadModels
    validation: Validation | None = None  # none with a single program


Record: TypeAlias = (
    Plan
    | Observation
    | Stop
    | Retraction
    | Models
    | Check
    | Experts
    | Steps
    | Round
    | Drift
    | Settled
    | RealRun
    | SizeGoal
)


class NewerFormat(BadInput):
    """Written by a later release, and so never to be repaired or overwritten."""


def check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise NewerFormat(
            f"{path} has format {version}, and this hpctune reads up to {FORMAT_VERSION}; "
            "upgrade hpctune"
        )
