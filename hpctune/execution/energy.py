"""The metric `joules`: which source measures it, and whether a trial has its nodes to itself."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial

from hpctune.execution.processes.energy_counters import (
    POLL_SECONDS,
    NoEnergy,
    Powercap,
    Reading,
    Source,
    find_counters,
)
from hpctune.execution.task_metrics import Launch
from hpctune.execution.trial import Outcome
from hpctune.slurm import energy as accounting
from hpctune.slurm.allocation import allocated_nodes, current_job, is_on_allocated_node
from hpctune.slurm.backend import Unanswered
from hpctune.slurm.commands import configuration
from hpctune.slurm.resources import job_resources
from hpctune.spec.scripts.launcher_line import QUEUEING
from hpctune.spec.trial.metrics import JOULES
from hpctune.spec.trial.recipe import Recipe

_WHOLE = "energy is counted for a whole node"
_LEAST_SAMPLES = 10


class SlurmAccounting(Source):
    name = "Slurm's energy accounting"

    def __init__(self) -> None:
        if not (job := current_job()):
            raise NoEnergy("Slurm counts energy only within a job")
        self._job = job
        with _asking():
            self._settings = configuration()
            self.least_seconds = _LEAST_SAMPLES * accounting.energy_period(self._settings)

    def check(self, of_launches: bool) -> None:
        if not of_launches:
            self.read()
        elif not accounting.has_database(self._settings):
            raise NoEnergy("Slurm has no accounting database, in which a step's energy would be")

    def read(self) -> Reading:
        """Of the step that this process is in."""
        if self._job.step and os.environ.get("SLURM_STEP_NUM_NODES", "1") != "1":
            raise NoEnergy("Slurm sums the nodes of this step; start the program with {launch}")
        is_interactive = not self._job.step and "SLURM_STEP_ID" in os.environ
        step = self._job.step or ("interactive" if is_interactive else "batch")
        with _asking():
            return accounting.joules_so_far(self._job.id, step), time.monotonic(), 0

    def of_ended(self, steps: Collection[int], seconds: float) -> float:
        if min(steps) < 0 or int(self._job.step or -1) in steps:
            raise NoEnergy("Slurm counts energy for steps, and srun did not start all tasks")
        with _asking():
            return self.checked(accounting.joules_of_ended(self._job.id, steps), seconds)


class _Polled(Source):
    """Keeps count of counters that wrap, from a thread, for as long as this process lives."""

    def __init__(self, source: Source) -> None:
        self._source, self._lock = source, threading.Lock()
        self.name, self.least_seconds = source.name, source.least_seconds
        threading.Thread(target=self._poll, name="hpctune-energy", daemon=True).start()

    def read(self) -> Reading:
        with self._lock:
            return self._source.read()

    def _poll(self) -> None:
        while True:
            time.sleep(POLL_SECONDS)
            with suppress(NoEnergy):  # the next reading tells of it
                self.read()


def energy_source(of_launches: bool = False) -> Source:
    """The finest that this node has."""
    return _source_in(os.getpid(), of_launches)


@cache
def _source_in(pid: int, of_launches: bool) -> Source:
    """For each process, since a forked one has no threads."""
    try:
        counters = find_counters()
    except NoEnergy as first:
        try:
            (source := SlurmAccounting()).check(of_launches)
        except NoEnergy as second:
            raise NoEnergy(f"{first}; {second}") from None
        return source
    return _Polled(counters) if isinstance(counters, Powercap) and not of_launches else counters


def check_whole_nodes(of_launches: bool = False) -> None:
    if (resources := job_resources()) and not resources.is_whole:
        raise NoEnergy(f"{_WHOLE}, and other jobs may share this job's; ask for --exclusive")
    if resources and not (of_launches or is_on_allocated_node()):
        raise NoEnergy("this shell is on none of the job's nodes; start the program with {launch}")


def energy_problem(recipe: Recipe | None = None, workers: int = 1) -> str:
    """Why a recipe's trials, or else this process, cannot be measured, with so many on a node."""
    of_launches = bool(recipe and recipe.launches)
    try:
        if recipe:
            _check_launchers(recipe)
        if workers > 1:
            raise NoEnergy(f"{_WHOLE}, and {workers} trials would share one; run one at a time")
        check_whole_nodes(of_launches)
        # In the shell of salloc, nothing says which counters the job's nodes have.
        if not current_job() or is_on_allocated_node():
            energy_source(of_launches)
    except NoEnergy as reason:
        return unmeasured(reason)
    return ""


def _check_launchers(recipe: Recipe) -> None:
    named = recipe.launcher.text.split()[:1] if recipe.launcher else []
    launchers = {*recipe.invocations.launchers, *named}
    if launchers & (set(QUEUEING) - ({"srun"} if current_job() else set())):
        raise NoEnergy("the command asks Slurm for jobs; run it in a job, with {launch}")
    if recipe.invocations.launchers and not recipe.launches and allocated_nodes() > 1:
        raise NoEnergy("the nodes of the command's own launcher are not known; use {launch}")


class Measurement:
    """Of this node, from now on."""

    def __init__(self) -> None:
        self._problem = ""
        try:
            self._source = energy_source()
            self._first = self._source.read()
        except NoEnergy as reason:
            self._problem = str(reason)

    def watts(self) -> float:
        """Their mean, since the readings span a little more than what is timed."""
        if self._problem:
            raise NoEnergy(self._problem)
        joules, seconds = self._source.since(self._first)
        return joules / seconds


class TrialEnergy:
    """Made just before a trial's command starts."""

    def __init__(self, launch: Launch | None) -> None:
        self._watts, self._problem = 0.0, ""
        self._measure = partial(_watts_of, launch) if launch else Measurement().watts

    def end(self, suspended: float) -> None:
        try:
            self._watts = self._measure()
        except NoEnergy as reason:
            self._problem = str(reason)
        if suspended:
            self._problem = "the job was suspended, and another may have used its nodes"

    def added_to(self, outcome: Outcome) -> Outcome:
        """Where `time` is projected for the whole job, so is this."""
        if not self._problem:
            joules = self._watts * outcome.metrics["time"]
            return replace(outcome, metrics=outcome.metrics | {JOULES: joules})
        if outcome.status != "ok":
            return outcome
        return replace(outcome, status="invalid", reason=unmeasured(self._problem))


def unmeasured(reason: object) -> str:
    return f"{JOULES} cannot be measured: {reason}"


def _watts_of(launch: Launch) -> float:
    """Of all nodes together. On each, a launch counts for as long as its last task ran."""
    if not (launches := launch.tasks) or not all(launches):
        raise NoEnergy("the tasks of a launch could not be measured")
    if problems := [used for tasks in launches for *_, used in tasks if isinstance(used, str)]:
        if not isinstance(source := energy_source(of_launches=True), SlurmAccounting):
            raise NoEnergy(problems[0])
        seconds = sum(max(task[0] for task in tasks) for tasks in launches)
        return source.of_ended({task[3] for tasks in launches for task in tasks}, seconds) / seconds
    by_node = defaultdict(list)
    for tasks in launches:
        longest = {node: used for *_, node, used in sorted(tasks, key=lambda task: task[0])}
        for node, used in longest.items():
            assert not isinstance(used, str)
            by_node[node].append(used)
    return sum(sum(j for j, _ in uses) / sum(s for _, s in uses) for uses in by_node.values())


@contextmanager
def _asking() -> Iterator[None]:
    try:
        yield
    except Unanswered as error:
        raise NoEnergy(str(error)) from None
