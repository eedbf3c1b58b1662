"""The cache of builds, which all workers on all nodes share."""

import hashlib
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

from hpctune.build_marker import is_built, mark_built
from hpctune.execution.process import Processes
from hpctune.execution.stages import StageFailed, run_stage
from hpctune.execution.trial import Assignment, Interrupted, Trial
from hpctune.lease import Lease
from hpctune.machine import node_type
from hpctune.spec.values import Configuration, Input, key_of, knob_variables

_POLL_SECONDS = 0.1


class Builds:
    def __init__(self, assignment: Assignment, processes: Processes) -> None:
        self._assignment = assignment
        self._recipe = assignment.recipe
        self._processes = processes
        self._node_type = node_type()
        self._failures: dict[Path, StageFailed] = {}

    def provide(self, trial: Trial, env: Mapping[str, str]) -> Path:
        """The folder of a finished build for this trial."""
        knobs, fields = trial.knobs, trial.input
        knobs = {name: knobs[name] for name in knobs if name in self._recipe.build_names}
        fields = {name: fields[name] for name in fields if name in self._recipe.build_names}
        # A build in the campaign's folder may have been cleaned away since the last run.
        run = self._assignment.run_id if self._recipe.builds_in_place else ""
        run = run or (trial.id if trial.builds_afresh else "")
        identity = (self._assignment.revision, self._node_type, run, key_of(knobs | fields))
        folder = self._assignment.builds / hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
        if folder in self._failures:
            raise self._failures[folder].with_traceback(None)
        if is_built(folder):
            return folder
        scope = folder.name if self._recipe.parallel_builds else "all"
        lease = Lease(folder.parent / ".leases" / scope)
        while lease.acquire():
            if is_built(folder):
                return folder
            if self._processes.interrupted:
                raise Interrupted("a build was interrupted")
            time.sleep(_POLL_SECONDS)
        try:
            if not is_built(folder):
                self._build(folder, knobs, fields, env)
        finally:
            lease.release()
        return folder

    def _build(
        self, folder: Path, knobs: Configuration, fields: Input, env: Mapping[str, str]
    ) -> None:
        assert self._recipe.build
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        values = {**knobs, **fields, "build_dir": str(folder)}
        own = {variable: value.fill(values) for variable, value in self._recipe.build_env.items()}
        arguments = self._recipe.build.arguments(values)
        try:
            env = {**env, **own, **knob_variables(knobs)}
            run_stage(self._processes, self._recipe, "build", arguments, self._recipe.folder, env)
        except StageFailed as failure:
            self._failures[folder] = failure
            raise
        self._assignment.sources.check()  # or a build of other code would stay in the cache
        mark_built(folder)
