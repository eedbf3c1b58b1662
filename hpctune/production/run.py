"""`hpctune run --learn`: chooses a configuration, does the user's work, and records that."""

import logging
import os
import shutil
import time
import uuid
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

from hpctune.errors import BadInput, HpctuneError
from hpctune.execution.energy import energy_problem
from hpctune.execution.processes import meter
from hpctune.execution.processes.commands import Ended, Watch
from hpctune.execution.progress.watcher import Terms
from hpctune.execution.runner import TrialRunner
from hpctune.execution.stages import StageFailed
from hpctune.execution.suspension import is_disturbed
from hpctune.execution.task_metrics import Launch
from hpctune.execution.trial import Assignment, Outcome, Trial
from hpctune.exploration.orders import Order
from hpctune.exploration.paces import pace_of
from hpctune.folder_access import make_folder
from hpctune.guard.channel import state
from hpctune.knowledge.points import Points
from hpctune.knowledge.production_data.command_groups import ComparedCommand
from hpctune.knowledge.records import Observation
from hpctune.knowledge.selection.wording import cautions
from hpctune.knowledge.storage.paths import builds_folder, trials_folder, work_folder
from hpctune.knowledge.storage.points_file import read_points
from hpctune.knowledge.storage.records_file import read_settled
from hpctune.launch.allocation_fit import launch_value, size_here
from hpctune.launch.delivery.scripts import through_command
from hpctune.launch.exec_command import CannotRun
from hpctune.launch.job_size import idle_nodes
from hpctune.machine import inherited_environment
from hpctune.production.campaign import ProductionCampaign
from hpctune.production.choosing import choose
from hpctune.production.doubts import warn_of_command
from hpctune.production.foreground import ForegroundProcess
from hpctune.production.run_command import identify
from hpctune.production.run_folders import own_folders, storage_error_in, uses_folders
from hpctune.production.shared_store import PAUSE_PER_MERGE, SharedStore
from hpctune.slurm.allocation import script_size
from hpctune.spec.schema import NO_COMMAND
from hpctune.spec.trial.commands import Words
from hpctune.spec.trial.containers import forwarded
from hpctune.spec.trial.placeholders import check_placeholders
from hpctune.spec.trial.recipe import Recipe
from hpctune.spec.trial.resources import Size
from hpctune.spec.values import Configuration, Input, Value, describe, knob_variables

_log = logging.getLogger(__name__)
_MOST_FAILED_STAGES = 5
_NOT_COMPARED = (
    "another command was explored, so this run is not compared with it (to explore this command, "
    "give it a --kb of its own)"
)


@dataclass(frozen=True)
class Work:
    """What one run is asked to do."""

    fields: Input
    values: Mapping[str, Value]  # for the placeholders that are not the campaign's
    command: Words | None  # else the file's
    launcher: str | None
    env: Mapping[str, str]


class NotPrepared(HpctuneError):
    """The user's own `setup`, `build` or `prepare` has failed."""


class _JobLaunch(Launch):
    """The `{launch}` of a tuned job, measured as a trial's is."""

    def __init__(self, assignment: Assignment, trial: Trial, launcher: str | None) -> None:
        super().__init__(assignment, trial)
        self._launcher = launcher

    def _size(self, assignment: Assignment, trial: Trial) -> Size:
        sizing = self._recipe.sizing
        self._own_size = size_here(sizing, trial.knobs | trial.input, {}) if sizing else None
        return self._own_size or Size()

    def words(self, values: Mapping[str, Value], env: Mapping[str, str]) -> tuple[str, ...]:
        size, home = self._own_size, self._recipe.folder
        launcher = self._launcher or (self._recipe.launcher if size else None)
        words = launch_value(launcher, size, values)
        for text in idle_nodes(size):
            _log.warning("%s", text)
        if not (shutil.which(words[0], path=env.get("PATH")) or (home / words[0]).exists()):
            return words  # a missing launcher is not the configuration's failure
        return meter.launch_words(str(self.records), str(home), list(words), in_production=True)


class LearningRun:
    def __init__(
        self, production: ProductionCampaign, work: Work, unrecorded: Configuration | None = None
    ) -> None:
        """With `unrecorded`, it runs that, and leaves the knowledge base alone."""
        self._unrecorded, self._work_folder = unrecorded, work_folder(production.kb)
        self._production, self._work, self._shared = production, work, SharedStore(production)
        self._recipe = _recipe_for(production, work)
        if not unrecorded:
            warn_of_command(production, self._recipe)
        self._command = identify(work.command, production.campaign.recipe, work.fields, work.values)
        self._is_compared, self._has_loaded = True, False
        self._timeout: float | None = None
        has_energy = self._recipe.measures_energy and not unrecorded
        self._unmeasurable = energy_problem(self._recipe) if has_energy else ""
        if self._unmeasurable:
            _log.warning("%s. So this run explores nothing and is not recorded", self._unmeasurable)
        self._recipe = replace(self._recipe, measures_energy=has_energy and not self._unmeasurable)
        self._is_merge_due, self._cleanups = True, ExitStack()

    def run(self) -> NoReturn:
        """Ends this process as the command ended."""
        try:
            with self._cleanups:
                self._run_once()
        except Exception as error:
            if not state.has_started:
                raise
            _log.warning("this run may not be recorded: %s", str(error) or repr(error))
        self._learn()
        self._process.exit_like_command()

    def _run_once(self) -> None:
        self._use_folders(are_own=self._unrecorded is not None or not self._may_share_folders())
        for _ in range(_MOST_FAILED_STAGES):
            order, knobs = (None, self._unrecorded) if self._unrecorded else self.choose()
            if state.guard:
                state.guard.go_live()
            try:
                return self._attempt_anywhere(order, knobs)
            except StageFailed as failure:
                _log.warning("%s\n%s", failure.outcome.reason, failure.outcome.log)
                if self._unrecorded:
                    break
                self.record(order, knobs, failure.outcome)
            except HpctuneError as error:
                is_users_setup = isinstance(error.__context__, StageFailed)
                raise NotPrepared(str(error)) if is_users_setup else error from None
            finally:
                if order:
                    self._shared.release(order)
        self._learn()
        raise NotPrepared("no configuration could be prepared, so the command did not run")

    def _attempt_anywhere(self, order: Order | None, knobs: Configuration) -> None:
        """In folders of this run's own, if the shared ones fail it."""
        try:
            self._attempt(self._runner, order, knobs)
            return
        except (OSError, StageFailed, CannotRun) as error:
            if isinstance(error, StageFailed):
                cause = storage_error_in(error.outcome.log)
            else:
                is_ours = (
                    isinstance(error, OSError) or str(self._assignment.builds) in error.program
                )
                cause = str(error) if is_ours else None
            if state.has_started or not (cause and self._shares_folders):
                raise
        _log.warning("cannot use %s (%s); this run uses its own folders", self._work_folder, cause)
        self._use_folders(are_own=True)
        self._attempt(self._runner, order, knobs)

    def _may_share_folders(self) -> bool:
        if not uses_folders(self._recipe):
            return True
        with suppress(OSError):
            make_folder(self._work_folder)
        return os.access(self._work_folder, os.W_OK)

    def _use_folders(self, are_own: bool) -> None:
        kb, recipe, revision = self._production.kb, self._recipe, self._production.revision
        self._shares_folders = uses_folders(recipe) and not are_own
        builds, trials = builds_folder(kb), trials_folder(kb)
        if are_own:
            builds, trials = own_folders(recipe, self._cleanups)
        self._assignment = Assignment(recipe, revision.id, builds, trials, revision.watch)
        self._runner = TrialRunner(self._assignment, inherited_environment() | dict(self._work.env))
        self._cleanups.enter_context(closing(self._runner.processes))

    def choose(self) -> tuple[Order | None, Configuration]:
        production, fields, shared = self._production, self._work.fields, self._shared
        goal, here = production.campaign.file.goal, production.node_type

        def shown(knobs: Configuration) -> str:
            return describe(production.plan.summary.applying(knobs, fields))

        points = None if shared.has_written else self._settled_points()
        if not (points and (choice := choose(points, goal, here, fields))):
            self._is_merge_due = True
            shared.load()
            self._has_loaded = True
            agenda = shared.agenda(here, fields)
            self._is_compared = agenda.compares(self._command)
            if (
                self._is_compared
                and not self._unmeasurable
                and (order := shared.claim(here, fields))
            ):
                self._timeout = agenda.timeout(self._command, fields)
                verb = "exploring" if order.phase == "explore" else "confirming"
                _log.info("%s %s for %s", verb, shown(order.knobs), production.kb.name)
                return order, order.knobs
            choice = choose(points := shared.points(), goal, here, fields)
        if not choice:
            knobs = production.fallback(fields, shared.agenda(here, fields).avoided)
            _log.info("running with %s, since nothing is known of this input yet", shown(knobs))
            return None, knobs
        knobs = points.configuration(choice.row)
        missed = "".join(f"; {text}" for text in choice.misses())
        missed += "" if self._is_compared else f"; {_NOT_COMPARED}"
        _log.info("applied %s from %s%s", shown(knobs), production.kb.name, missed)
        for caution in cautions(points, choice.row):
            _log.warning("%s", caution)
        return None, knobs

    def _settled_points(self) -> Points | None:
        """If the published file says that nothing is to be explored, no more need be read."""
        production, groups = self._production, self._production.groups()
        try:
            settled, merge_seconds = read_settled(production.kb)
            if not settled or settled.settings != production.settings:
                return None
            here = production.node_type
            done = [groups.of(fields) for kind, fields in settled.kinds if kind == here]
            open_ = [groups.of(fields) for kind, fields in settled.unsettled if kind == here]
            own = groups.of(self._work.fields)
            is_full = len(done + open_) >= production.file.learn.max_inputs
            if own not in done and (own in open_ or not is_full):
                return None
            compared = (
                p
                for kind, p in zip(settled.kinds, settled.commands, strict=False)
                if (kind[0], groups.of(kind[1])) == (here, own)
            )
            self._is_compared = ComparedCommand(next(compared, "")).admits(self._command)
            age = time.time() - production.kb.stat().st_mtime
            self._is_merge_due = age > PAUSE_PER_MERGE * merge_seconds
            points = read_points(production.kb)
        except (BadInput, OSError):
            return None  # `SharedStore` tells of it
        return points if points.summary.revision == production.revision.id else None

    def _attempt(self, runner: TrialRunner, order: Order | None, knobs: Configuration) -> None:
        recipe, work = self._recipe, self._work
        trial = Trial(knobs, {**work.values, **work.fields}, id=f"run-{uuid.uuid4().hex}")
        launch: Launch | None
        launch = _JobLaunch(self._assignment, trial, work.launcher) if recipe.launches else None
        launch = launch or runner.own_jobs(trial, waits=False)
        if launch:
            self._cleanups.callback(launch.clear)
        runner.processes.set_soft_limits(state.limits)
        values, folder, env = runner.stage(trial, launch)
        if work.command:
            env["PWD"] = str(folder := Path.cwd())
        if "build_dir" in values:
            env["HPCTUNE_BUILD_DIR"] = str(values["build_dir"])
        if trial_dir := runner.trial_dir(trial):
            _log.info("this run's folder is %s", trial_dir)

        copies = (runner.processes.stdout, runner.processes.stderr)
        for copy in copies:
            copy.truncate(0)
        patterns = (*recipe.metrics.values(), recipe.expect, recipe.progress)
        is_read = any(each and not each.file for each in patterns)
        # With [progress], the file's timeout is meant for short trials.
        timeout = self._timeout if order and not (runner.may_queue or recipe.progress) else None
        process = self._process = ForegroundProcess(copies if is_read else (), timeout)
        tuned = {name: env[name] for name in (*recipe.env, *knob_variables(knobs))}

        def start(
            arguments: list[str], folder: Path, env: dict[str, str], watch: Watch | None
        ) -> Ended:
            names = {*tuned, *work.env, *forwarded(tuned, {}), "HPCTUNE_BUILD_DIR"} & env.keys()
            arguments, added = through_command(
                arguments, {n: env[n] for n in sorted(names)}, tuned, env
            )
            return process.run(arguments, folder, env | added, watch)

        outcome = runner.measure(start, values, folder, env, launch, self._terms(order))
        is_repeat = order and self._shared.was_claimed_before(order)  # as under gang scheduling
        if was_suspended := is_disturbed(outcome, recipe) and not (is_repeat or self._unrecorded):
            _log.info("the job was suspended, so this run is not recorded")
        if process.was_signalled or was_suspended or self._unrecorded or self._unmeasurable:
            self._is_merge_due = False
            return
        if outcome.reason and outcome.status != "failed" and not process.timed_out:
            _log.warning("%s; recorded as %s", outcome.reason, outcome.status)
        nodes = max(launch.size.nodes, 1) if launch else 1
        about = {"timeout": timeout, "trial_dir": str(trial_dir or ""), "size": script_size()}
        self.record(order, knobs, outcome, nodes, **about)

    def _terms(self, order: Order | None) -> Terms:
        """A run that competes with a campaign's short trials is projected as they were."""
        pace = None
        if self._recipe.progress and not self._unrecorded:
            if not self._has_loaded:
                self._shared.load()
            agenda = self._shared.agenda(self._production.node_type, self._work.fields)
            pace = pace_of(o for history in agenda.histories.values() for o in history)
        return Terms(pace, may_end=False, is_whole=not (pace and order), buffering="own")

    def record(
        self,
        order: Order | None,
        knobs: Configuration,
        outcome: Outcome,
        nodes: int = 1,
        **more: Any,
    ) -> Observation:
        for name in ("metrics", "status", "reason", "log", "exit_status", "build", "stretch"):
            more[name] = getattr(outcome, name)
        more["at_least"] = outcome.at_least
        more["command"] = self._command
        seconds = outcome.elapsed + outcome.launching
        more |= order.fields(nodes * seconds) if order else {}
        observation = self._production.observation(knobs, self._work.fields, **more)
        self._shared.record(observation, order)
        self._is_merge_due |= outcome.status != "ok"
        return observation

    def _learn(self) -> None:
        if self._is_merge_due and self._shared.has_written:
            try:
                from hpctune.production.learner import learn

                learn(self._production)
            except Exception as error:  # the work is done, and its status has to stand
                _log.warning("the run is recorded, but nothing was learned from it yet: %s", error)


def _recipe_for(production: ProductionCampaign, work: Work) -> Recipe:
    recipe = replace(production.campaign.recipe, confinement=None)  # its results are wanted
    if recipe.builds_in_place:  # other runs may be using what it would overwrite
        recipe = replace(recipe, build=None)
    if not work.command:
        if production.file.command == NO_COMMAND:
            raise BadInput(f"{production.path.name} has no command; give one after --")
        return recipe
    knobs = production.campaign.definition.knobs
    known = {*knobs, *work.fields, *work.values, "launch", "trial_dir"}
    check_placeholders(work.command.needed, known | ({"build_dir"} if recipe.build else set()))
    recipe = replace(recipe, command=work.command, copy=(), decks={}, prepare=None)
    is_named = "HPCTUNE_KNOB_" in work.command.text
    if not (is_named or recipe.names & knobs.keys()):
        _log.warning("no placeholder uses a knob; the program must read HPCTUNE_KNOB_<name>")
    return recipe
