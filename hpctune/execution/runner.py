"""Carries out one trial, from `setup` to its metrics."""

import math
import os
import resource
import shutil
import signal
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hpctune.errors import BadInput, HpctuneError
from hpctune.execution.builds import Builds
from hpctune.execution.confinement.mechanisms import mechanisms_for
from hpctune.execution.confinement.view import View
from hpctune.execution.energy import TrialEnergy
from hpctune.execution.node_memory import gauge_words, gauged, memory_metrics
from hpctune.execution.out_of_memory import NOTE_SUFFIX, kills_on_node, noting_memory
from hpctune.execution.output import TrialOutput
from hpctune.execution.own_jobs import OwnJobs, queueing_launchers, sign_of_queue
from hpctune.execution.processes.commands import Ended, Processes, Watch, mapped
from hpctune.execution.processes.memory import Series
from hpctune.execution.progress.outcome import with_missing_progress, with_progress
from hpctune.execution.progress.side_effects import RunAgain
from hpctune.execution.progress.watcher import ProgressWatcher, Terms
from hpctune.execution.stages import Setup, StageFailed, run_setup, run_stage
from hpctune.execution.suspension import OWN_CLOCKS, is_disturbed
from hpctune.execution.task_metrics import Launch
from hpctune.execution.transcribing import transcript_of_trial
from hpctune.execution.trial import Assignment, Outcome, Trial
from hpctune.execution.trial_dir import populate, populate_view
from hpctune.folder_access import create_file, make_folder, write_file
from hpctune.machine import host_name
from hpctune.slurm.exporting import exporting
from hpctune.spec.trial.commands import Command
from hpctune.spec.trial.containers import forwarded
from hpctune.spec.trial.gpus import showing_only
from hpctune.spec.trial.metrics import NODE_HOURS, Unreadable
from hpctune.spec.values import Value, knob_variables

_FULL_BYTES = 4096
_ERROR_BYTES = 2**16  # at the end of stderr, where Slurm says why it has killed a step
_NEARLY = 0.9  # of the memory limit
_READING = ("/bin/bash", "--norc", "-pc", 'exec "$@" <"$0"')

# Runs the timed command, given its arguments, folder, environment and what follows its progress.
Process = Callable[[list[str], Path, dict[str, str], Watch | None], Ended]


class TrialRunner:
    def __init__(self, assignment: Assignment, env: Mapping[str, str]) -> None:
        self._assignment = assignment
        self._recipe = assignment.recipe
        self._inherited = {k: v for k, v in env.items() if not k.startswith("HPCTUNE_KNOB_")}
        self._after_setup: dict[str, Setup] = {}
        self._queueing = queueing_launchers(self._recipe, env)
        self._was_disturbed = False  # the latest trial, by a suspension
        self._view: View | None = None  # of a confined trial
        self._gauged: Path | None = None  # the folder of its tasks' samples
        self.processes = Processes()
        self._builds = Builds(assignment, self.processes)

    def run(self, trial: Trial) -> Outcome:
        trial_dir = self.trial_dir(trial)
        launch = Launch(self._assignment, trial) if self._recipe.launches else self.own_jobs(trial)
        keep, note = False, self._assignment.trials / f"{trial.id}{NOTE_SUFFIX}"
        self._watch_limit(note)
        try:
            outcome = self._attempt_undisturbed(trial, launch)
            if launch:
                outcome = replace(outcome, launches=launch.count, last_step=launch.last_step)
            if trial.builds_afresh and outcome.build and not self._recipe.builds_in_place:
                shutil.rmtree(self._assignment.builds / outcome.build, ignore_errors=True)
            if outcome.status in ("ok", "pruned"):
                return outcome
            self._blame_full_disk(outcome, trial_dir)
            if trial_dir and trial_dir.exists():
                self._save_output(trial_dir)
                keep = True
            return replace(outcome, kept_trial_dir=keep)
        except OSError as error:
            raise HpctuneError(f"cannot run a trial on {host_name()}: {error}") from None
        finally:
            self._close_view()
            if not self.processes.on_sample and self._memory_limit(None):
                note.unlink(missing_ok=True)
            if launch:
                launch.clear()
            if trial_dir and not keep:
                shutil.rmtree(trial_dir, ignore_errors=True)

    @property
    def may_queue(self) -> bool:
        """Whether the command asks Slurm for jobs of its own."""
        return bool(self._queueing)

    def own_jobs(self, trial: Trial, waits: bool = True) -> OwnJobs | None:
        """Unless it `waits`, the command's sbatch is left to return at once."""
        names = [name for name in self._queueing if waits or name != "sbatch"]
        return OwnJobs(self._assignment, trial, names) if names else None

    def trial_dir(self, trial: Trial) -> Path | None:
        has_folder = self._recipe.runs_in_trial_dir or "trial_dir" in self._recipe.names
        return self._assignment.trials / trial.id if has_folder else None

    def stage(
        self, trial: Trial, launch: Launch | None
    ) -> tuple[dict[str, Value], Path, dict[str, str]]:
        """All that comes before the command. Returns its placeholders' values, its folder and its
        environment, or raises StageFailed."""
        recipe, folder = self._recipe, self._recipe.folder
        values: dict[str, Value] = {**trial.knobs, **trial.input}
        env, limits = setup = self._setup(values)
        if recipe.build:
            values["build_dir"] = str(self._builds.provide(trial, setup))
        if trial.build_only:
            return values, folder, env
        if trial_dir := self.trial_dir(trial):
            make_folder(trial_dir, exist_ok=False)
            values["trial_dir"] = str(trial_dir)
            populate(trial_dir, recipe, values)
            folder = trial_dir if recipe.runs_in_trial_dir else folder
        if recipe.confinement:
            self._close_view()
            mechanisms, words = mechanisms_for(recipe.confinement), [recipe.command.text]
            self._view = view = View(recipe.confinement, mechanisms, self._assignment.trials, words)
            populate_view(view, recipe, values)
            if "confine" in recipe.names and not launch:  # its tasks may run on other nodes
                self._gauged = self._assignment.trials / f"{trial.id}.memory"
            gauge = gauge_words(self._gauged) if self._gauged else ()
            folder, values["confine"] = view.folder, (*gauge, *view.task_words)
        elif "confine" in recipe.names:  # a real run
            values.setdefault("confine", ())
        env = launch.environment(env) if launch else env
        if recipe.sizing and recipe.sizing.gpus is not None:
            env = env | showing_only(recipe.sizing.size(values).gpus or 0, env)
        tuned = {variable: value.fill(values) for variable, value in recipe.env.items()}
        tuned |= knob_variables(trial.knobs)
        tuned |= forwarded(tuned, env)
        env = env | tuned | exporting(tuned, env) | {"PWD": str(folder)}
        if launch:
            values["launch"] = launch.words(values, env)
        if recipe.prepare:
            prepare = self._arguments(recipe.prepare, values, folder)
            prepare = self._confined([*limits, *prepare])
            run_stage(self.processes, recipe, "prepare", prepare, folder, env)
            if launch:
                launch.take_records()
        return values, folder, env

    def _attempt_undisturbed(self, trial: Trial, launch: Launch | None) -> Outcome:
        """Once more after a suspension, unless those are the rule, as under gang scheduling."""
        outcome = self._attempt(trial, launch)
        if is_disturbed(outcome, self._recipe) and not self._was_disturbed:
            outcome = self._attempt_again(trial, launch)
        self._was_disturbed = is_disturbed(outcome, self._recipe)
        if self._was_disturbed and self._recipe.metrics:
            return replace(outcome, reason=outcome.reason or OWN_CLOCKS)
        return outcome

    def _attempt_again(
        self, trial: Trial, launch: Launch | None, terms: Terms | None = None
    ) -> Outcome:
        if trial_dir := self.trial_dir(trial):
            shutil.rmtree(trial_dir, ignore_errors=True)
        return self._attempt(trial, launch, terms)

    def _attempt(self, trial: Trial, launch: Launch | None, terms: Terms | None = None) -> Outcome:
        records = launch.records if launch and not trial.nodes else None  # else nothing queues
        terms = terms or Terms(trial.pace, allowance=trial.allowance, share=self._assignment.share)

        def supervised(
            arguments: list[str], folder: Path, env: dict[str, str], watch: Watch | None
        ) -> Ended:
            timeout = self._recipe.timeout
            return self.processes.run(arguments, folder, env, timeout, True, records, watch)

        try:
            began = time.monotonic()
            values, folder, env = self.stage(trial, launch)
            if trial.build_only:
                return Outcome(status="ok")
            overhead = round(time.monotonic() - began, 2)
            outcome = self.measure(supervised, values, folder, env, launch, terms)
            outcome = self._transcribed(outcome, trial, values, launch)
            return replace(outcome, overhead=overhead)
        except RunAgain as first:
            terms = replace(terms, buffering=first.buffering, spent=terms.spent + first.seconds)
            return self._attempt_again(trial, launch, terms)
        except StageFailed as failure:
            return failure.outcome
        except BadInput as error:
            return Outcome(status="failed", reason=str(error))
        finally:
            if self._gauged:
                shutil.rmtree(self._gauged, ignore_errors=True)
            self._gauged = None

    def _memory_limit(self, launch: Launch | None) -> float:
        """Bytes a node, or 0."""
        resources = self._assignment.resources
        return 2.0**20 * ((launch and launch.size.memory) or (resources.memory if resources else 0))

    def _watch_limit(self, note: Path) -> None:
        """Slurm may kill this process along with the trial, and then only a note tells why."""
        limit = self._memory_limit(None)
        room = _NEARLY * limit - 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

        def look(held: int) -> None:
            if held > max(room, limit / 2):
                self.processes.on_sample = None
                with suppress(OSError):
                    make_folder(note.parent)
                    write_file(note, b"%d" % limit)

        self.processes.on_sample = look if limit else None

    def _with_memory(self, outcome: Outcome, series: Sequence[Series]) -> Outcome:
        steady = 0 if self._recipe.progress else math.inf  # without a rate, all may be start-up
        if (stretch := outcome.stretch) and not stretch.is_whole:
            steady = max(stretch.elapsed - stretch.startup, 0)
        measured = memory_metrics((self._gauged and gauged(self._gauged)) or series, steady)
        own = {name: measured[name] for name in self._recipe.memory_metrics if measured}
        return replace(outcome, metrics=outcome.metrics | own)

    def measure(
        self,
        process: Process,
        values: Mapping[str, Value],
        folder: Path,
        env: dict[str, str],
        launch: Launch | None,
        terms: Terms,
    ) -> Outcome:
        """Runs and classifies a staged command. `process` leaves its output in `self.processes`."""
        locate = self._view.located if self._view else folder.joinpath
        output = TrialOutput(self._recipe, locate, values, self.processes)
        arguments = self._arguments(self._recipe.command, values, folder)
        arguments, env = launch.intercept(arguments, env) if launch else (arguments, env)
        limits = self._setup(values).limits
        if limits and not shutil.which(arguments[0], path=env.get("PATH")):
            limits = limits * (folder / arguments[0]).is_file()  # `process` tells of a missing one
        if self._recipe.stdin:
            arguments = [*_READING, self._recipe.stdin.fill(values), *arguments]
        watcher = None
        if self._recipe.progress:
            watcher = ProgressWatcher(self._recipe, output, values, launch, terms)
            env = watcher.environment(env)
        kills = kills_on_node()
        energy = TrialEnergy(launch) if self._recipe.measures_energy else None
        whole = process(
            self._confined([*limits, *arguments]), folder, env, watcher.watch if watcher else None
        )
        ended = launch.of_tasks(whole) if launch else whole
        if energy:
            energy.end(ended.suspended)
        outcome = self._classify(whole, ended, output, watcher, values, launch)
        outcome = self._with_memory(outcome, ended.memory)
        outcome = energy.added_to(outcome) if energy else outcome
        stderr = mapped(self.processes.stderr)[-_ERROR_BYTES:]
        return noting_memory(outcome, stderr, self._memory_limit(launch), kills)

    def _classify(
        self,
        whole: Ended,
        ended: Ended,
        output: TrialOutput,
        watcher: ProgressWatcher | None,
        values: Mapping[str, Value],
        launch: Launch | None,
    ) -> Outcome:
        """`ended` has the tasks' part of the `whole` command in place of their launcher's."""
        metrics = {
            "time": ended.seconds,
            "cpu_time": ended.cpu_seconds,
            "max_rss": float(ended.peak_bytes),
        }
        if self._recipe.sizing:
            metrics[NODE_HOURS] = ended.seconds * max(launch.size.nodes if launch else 1, 1) / 3600
        caveat = launch.missed if launch and launch.missed_tasks else ""
        outcome = Outcome(
            status="failed",
            metrics=metrics,
            exit_status=ended.exit_status,
            reason=caveat if launch and launch.count else sign_of_queue(self.processes),
            build=Path(str(values.get("build_dir", ""))).name,
            launching=max(whole.seconds - whole.queued - ended.seconds, 0),
            suspended=ended.suspended,
        )
        is_cut = ended.timed_out and ended.seconds < (self._recipe.timeout or math.inf)
        if watcher and (is_cut or not (ended.timed_out or ended.exit_status)):
            watcher.finish(whole.seconds - whole.queued, has_ended=not is_cut)
            outcome = with_progress(outcome, ended, watcher)
            log = self.processes.log() if outcome.status == "invalid" else ""
            return replace(outcome, log=outcome.log or log)
        if is_cut:
            return replace(outcome, status="pruned", reason="too slow to win", exit_status=None)
        if ended.timed_out:
            reason = f"the command was still running after {self._recipe.timeout:g} s"
            outcome = replace(outcome, status="timeout", reason=reason)
            outcome = with_missing_progress(outcome, watcher) if watcher else outcome
        elif self._recipe.keeps_output and (said := mapped(self.processes.stdout)[:].strip()):
            if not ended.exit_status:
                return replace(outcome, status="ok", recording=said.decode())
            self.processes.stdout.truncate(0)
            outcome = replace(outcome, reason=said.decode(errors="replace"))
        elif ended.exit_status:
            outcome = replace(outcome, reason=f"the command {ended}")
        else:
            try:
                metrics, words = metrics | output.read(), output.words()
                return replace(outcome, status="ok", metrics=metrics, output_words=words)
            except Unreadable as error:
                outcome = replace(outcome, status="invalid", reason=str(error))
        return replace(outcome, log=self.processes.log())

    def _transcribed(
        self, outcome: Outcome, trial: Trial, values: Mapping[str, Value], launch: Launch | None
    ) -> Outcome:
        shown = {**values, **({"launch": launch.launcher} if launch and launch.launcher else {})}
        shown |= {"confine": ()} if self._recipe.confinement else {}
        transcript = transcript_of_trial(self.processes, self._recipe, shown, trial.knobs, outcome)
        return replace(outcome, transcript=transcript)

    def _confined(self, arguments: list[str]) -> list[str]:
        return self._view.around(arguments) if self._view else arguments

    def _close_view(self) -> None:
        if self._view:
            self._view.close()
            self._view = None

    def _setup(self, values: Mapping[str, Value]) -> Setup:
        setup = self._recipe.setup
        script = setup.script(values) if setup else ""
        if script not in self._after_setup:
            try:
                self._after_setup[script] = run_setup(
                    self.processes, self._recipe, values, self._inherited
                )
            except StageFailed as failure:
                if setup and setup.names:
                    raise
                # No configuration is to blame, and this node would fail all that it is given.
                outcome = failure.outcome
                raise HpctuneError(f"on {host_name()}, {outcome.reason}\n{outcome.log}") from None
        return self._after_setup[script]

    def _arguments(self, command: Command, values: Mapping[str, Value], folder: Path) -> list[str]:
        """`./program` is found beside the campaign file, unless the trial has its own."""
        program, *rest = command.arguments(values) or [""]
        if "/" in program and not (folder / program).exists():
            program = str(self._recipe.folder / program)
        return [program, *rest]

    def _blame_full_disk(self, outcome: Outcome, trial_dir: Path | None) -> None:
        """A trial that had no room to write says nothing about its configuration."""
        if outcome.exit_status == 128 + signal.SIGXFSZ:
            raise HpctuneError("a trial wrote past the file-size limit (ulimit -f)")
        folders = [Path(tempfile.gettempdir()), trial_dir or self._recipe.folder]
        for folder in filter(Path.exists, [*folders, self._assignment.builds]):
            disk = os.statvfs(folder)
            is_writable = disk.f_blocks and not disk.f_flag & os.ST_RDONLY
            if is_writable and disk.f_bavail * disk.f_frsize < _FULL_BYTES:
                raise HpctuneError(f"no space left on the device of {folder} on {host_name()}")

    def _save_output(self, trial_dir: Path) -> None:
        for name, stream in (("stdout", self.processes.stdout), ("stderr", self.processes.stderr)):
            stream.seek(0)
            path = trial_dir / f"hpctune.{name}"
            with os.fdopen(create_file(path, os.O_WRONLY | os.O_TRUNC), "wb") as saved:
                shutil.copyfileobj(stream, saved)
