"""Runs trials as Slurm steps, each on nodes of its own.

One step keeps an agent on every node. A trial's build, `prepare` and command run under the agent
of its first node, so that they disturb no other trial, and `{launch}` starts its tasks from there.
"""

import logging
import queue
import signal
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from hpctune.errors import HpctuneError
from hpctune.execution import wire
from hpctune.execution.trial import Assignment, Interrupted, Outcome, Trial, Worker
from hpctune.slurm.allocation import allocated_nodes, allocated_room
from hpctune.slurm.backend import Unanswered
from hpctune.slurm.commands import configuration
from hpctune.slurm.steps import on_every_node, own_step_environment
from hpctune.spec.resources import Room

_DEFAULT_MAX_STEPS = 40_000
_FAREWELL_SECONDS = 10.0
_log = logging.getLogger(__name__)


class StepPool:
    """A worker for each node. Besides an executor, it is the loop's `Placement`."""

    def __init__(self, assignment: Assignment, env: Mapping[str, str]) -> None:
        self._recipe = assignment.recipe
        agent = [sys.executable, "-P", "-m", "hpctune.execution.agent"]
        self._srun = subprocess.Popen(
            [*on_every_node("hpctune"), "--mpi=none", "--input=all", *agent],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=own_step_environment(env),
            start_new_session=True,  # Ctrl-C is for the campaign, which then ends the step
        )
        self._messages: queue.Queue[tuple[str, Any] | None] = queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()
        try:
            greetings = [self._receive(None)[1] for _ in range(allocated_nodes())]
            self._send(wire.EVERY_NODE, (assignment, dict(env)))
        except BaseException:
            self.close()
            raise
        self.workers = _of_one_type(sorted((w for w, _ in greetings), key=lambda w: w.host))
        self._numbers = {worker.host: number for number, worker in enumerate(self.workers)}
        self._next_step: int = greetings[0][1] + 1
        self._max_steps = _max_steps()
        self._steps_per_trial, self._running = self._recipe.launches, 0
        limits = allocated_room() or Room(())
        self.room = replace(limits, cpus=tuple(worker.cpus for worker in self.workers))

    def team_for(self, trial: Trial, idle: Sequence[int]) -> list[int] | None:
        sizing, values = self._recipe.sizing, {**trial.knobs, **trial.input}
        if trial.build_only or not sizing:
            return list(idle[:1])
        # As many nodes as in an empty allocation, so that a configuration always runs alike.
        wanted = sizing.size_in(self.room, values)
        assert wanted
        for candidates in (idle, sorted(idle, key=lambda at: -self.workers[at].cpus)):
            team = list(candidates[: wanted.nodes])
            room = replace(self.room, cpus=tuple(self.workers[at].cpus for at in team))
            if sizing.size_in(room, values) == wanted:
                return team
        return None

    @property
    def is_used_up(self) -> bool:
        return self._next_step + (self._running + 1) * self._steps_per_trial > self._max_steps

    def start(self, worker: int, trial: Trial) -> None:
        own = self.workers[worker]
        self._running += 1
        self._send(own.host, replace(trial, nodes=trial.nodes or {own.host: own.cpus}))

    def cut(self, worker: int, seconds: float) -> None:
        self._send(self.workers[worker].host, seconds)

    def wait(self, timeout: float) -> tuple[int, Outcome] | None:
        try:
            node, outcome = self._receive(timeout)
        except queue.Empty:
            return None
        self._running -= 1
        self._steps_per_trial = max(self._steps_per_trial, outcome.launches)
        # A step whose tasks were killed leaves no record of its number.
        counted = self._next_step + (self._steps_per_trial if outcome.last_step < 0 else 0)
        self._next_step = max(counted, outcome.last_step + 1)
        return self._numbers[node], outcome

    def close(self) -> None:
        assert self._srun.stdin
        with suppress(OSError):
            self._srun.stdin.close()
        try:
            self._srun.wait(_FAREWELL_SECONDS)
        except subprocess.TimeoutExpired:
            self._srun.terminate()  # unlike SIGKILL, this lets srun end its tasks
            self._srun.wait()

    def _listen(self) -> None:
        assert self._srun.stdout
        try:
            with self._srun.stdout as lines:
                for message in wire.receive(lines):
                    self._messages.put(message)
        finally:
            self._messages.put(None)

    def _receive(self, timeout: float | None) -> tuple[str, Any]:
        if not (message := self._messages.get(timeout=timeout)):
            raise HpctuneError("the step that runs trials on the nodes has ended; srun says why")
        node, (kind, content) = message
        if kind == "signal":  # Slurm may signal a job's steps, and not its script
            signal.raise_signal(content)
            raise Interrupted(f"the agent on {node} was told to stop")
        if kind == "error":
            raise content
        return node, content

    def _send(self, node: str, message: object) -> None:
        assert self._srun.stdin
        with suppress(BrokenPipeError):  # the next `_receive` tells of it
            wire.send(self._srun.stdin, node, message)


def _of_one_type(workers: list[Worker]) -> list[Worker]:
    (kind, _), *others = Counter(worker.node_type for worker in workers).most_common()
    if others:
        unused = ", ".join(worker.host for worker in workers if worker.node_type != kind)
        _log.warning("leaving %s idle, since the other nodes are of the type '%s'", unused, kind)
    return [worker for worker in workers if worker.node_type == kind]


def _max_steps() -> int:
    try:
        return int(configuration()["MaxStepCount"])
    except (Unanswered, KeyError):
        return _DEFAULT_MAX_STEPS
