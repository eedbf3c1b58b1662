"""What passes between the campaign loop and an executor."""

import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from hpctune.errors import HpctuneError
from hpctune.execution.source_watch import SourceWatch
from hpctune.learning.progress.pace import Pace, Stretch
from hpctune.spec.trial.recipe import Recipe
from hpctune.spec.trial.resources import NodeResources
from hpctune.spec.trial.transcript import Transcript
from hpctune.spec.values import Configuration, Input

# A launcher may not notice that a node is gone, so its workers' silence has to be noticed. It is
# counted in time spent waiting, so that a suspended job raises no false alarm.
PING_SECONDS = 5.0
SILENCE_SECONDS = 60.0


@dataclass(frozen=True)
class Assignment:
    """What all trials of one run of a campaign share."""

    recipe: Recipe
    revision: str
    builds: Path
    trials: Path
    sources: SourceWatch
    resources: NodeResources | None = None  # of each node, in a Slurm job
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    share: float = 0.0  # of the projected run, if all trials together may take no more


@dataclass(frozen=True)
class Trial:
    knobs: Configuration
    input: Input
    build_only: bool = False
    builds_afresh: bool = False  # past the cache, to see whether this node can
    nodes: dict[str, int] = field(default_factory=dict)  # for its Slurm steps, with their CPUs
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    pace: Pace | None = None  # with [progress], once the study's first trial has run
    allowance: float = math.inf  # seconds for this whole run of the campaign


@dataclass(frozen=True, kw_only=True)
class Outcome:
    status: Literal["ok", "failed", "invalid", "timeout", "pruned"]
    metrics: dict[str, float] = field(default_factory=dict)
    exit_status: int | None = None
    reason: str = ""
    log: str = ""
    transcript: Transcript | None = None
    recording: str = ""  # what the command printed, if the recipe keeps that
    output_words: str = ""  # a digest of which words it printed, unless `expect` has checked that
    build: str = ""  # the name of its folder under `Assignment.builds`
    kept_trial_dir: bool = False
    launches: int = 0
    launching: float = 0.0  # seconds of the command that were the launcher's, and are not in `time`
    suspended: float = 0.0  # seconds in which the job did not run, and which are not in `time`
    overhead: float = 0.0  # seconds of building and preparing
    last_step: int = -1  # the highest Slurm step that its tasks ran in
    stretch: Stretch | None = None  # with [progress]
    at_least: dict[str, float] = field(default_factory=dict)  # `node_memory`, if it ran out of that
    blames_progress: bool = False  # the campaign file's [progress] does not fit the program

    @property
    def explanation(self) -> str:
        """Of a failure: its reason, and the program's own error."""
        return f"{self.reason}\n{(self.transcript and self.transcript.error) or self.log}"

    @property
    def elapsed(self) -> float:
        """The seconds that the command really ran, since `time` may be projected."""
        return self.stretch.elapsed if self.stretch else self.metrics.get("time", 0.0)


@dataclass(frozen=True)
class Worker:
    """A place where one trial at a time runs."""

    host: str
    node_type: str
    cpus: int = 1  # of its node, as far as trials may use them


class Interrupted(HpctuneError):
    """A trial was ended from outside, so it says nothing about its configuration."""


class WorkersLost(HpctuneError):
    """A node has failed, or Slurm has killed the processes that run trials on it."""

    had_started = True


class Executor(Protocol):
    workers: list[Worker]

    def start(self, worker: int, trial: Trial) -> None:
        """Give a trial to a free worker, without waiting for it."""

    def cut(self, worker: int, seconds: float) -> None:
        """Prune the worker's trial once its command has run this long, which may be at once."""

    def wait(self, timeout: float) -> tuple[int, Outcome] | None:
        """The next worker to finish and its outcome, or None after `timeout` seconds.

        A trial that fails is an outcome. HpctuneError means that the campaign cannot go on.
        """

    def close(self) -> None:
        """End the trials that still run, with all of their processes."""


class Placement(Protocol):
    """What an executor adds whose trials may take several workers."""

    def team_for(self, trial: Trial, idle: Sequence[int]) -> list[int] | None:
        """Which idle workers the trial takes, if they suffice. It is started on the first."""

    @property
    def is_used_up(self) -> bool:
        """Whether Slurm would refuse the steps of another trial."""
