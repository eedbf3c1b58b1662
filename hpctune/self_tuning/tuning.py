"""One job's way from its recipe, through its trials, to its real run."""

import hashlib
import logging
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NoReturn

from msgspec import structs

from hpctune.errors import HpctuneError
from hpctune.execution.confinement.changes import FileState
from hpctune.execution.processes.commands import Ended
from hpctune.folder_access import write_file
from hpctune.guard.channel import UNTUNED, state
from hpctune.knowledge.records import Promise
from hpctune.knowledge.selection.gain import Winner
from hpctune.knowledge.selection.promise import promise_of
from hpctune.knowledge.storage.paths import journal_folder, work_folder
from hpctune.launch.recording import started_run
from hpctune.self_tuning import concurrent, wording
from hpctune.self_tuning.campaign_file import campaign_text, longest_run, size_of
from hpctune.self_tuning.command import UserCommand
from hpctune.self_tuning.exploration import Exploration
from hpctune.self_tuning.launch_line.rewriting import for_trials
from hpctune.self_tuning.misuse import findings
from hpctune.self_tuning.options import NoTrials, Options
from hpctune.self_tuning.real_run import Run, run_supervised
from hpctune.self_tuning.recipes.catalog import RecipeFile
from hpctune.self_tuning.spend import seconds_spent
from hpctune.self_tuning.standard_input import replayable_input
from hpctune.self_tuning.studies.study import Study
from hpctune.self_tuning.workload import Workload
from hpctune.slurm.allocation import nodes_held
from hpctune.spec.values import Configuration

_WHOLE_RUN = 0.8  # of the projected time. A run that has lasted so long ended with its own status
_log = logging.getLogger(__name__)


class Tuning:
    def __init__(
        self, words: Sequence[str], command: UserCommand, recipe: RecipeFile, options: Options
    ) -> None:
        """Raises NoTrials."""
        self._words, self._options = words, options
        self._doubted: Study | None = None  # whose winner has failed in a real run
        self._accounted = 0.0  # seconds of this line that a recorded run stands for
        time_left = command.job.seconds_left + seconds_spent()
        for_trials(command.line)
        for launcher, script in command.invocations().launchers.items():
            raise NoTrials(f"{script} runs {launcher}; put `hpctune tune --` before that line")
        self._input = replayable_input()
        if isinstance(self._input, bytes):
            self._input_copy = tempfile.NamedTemporaryFile(prefix="hpctune-", buffering=0)  # noqa: SIM115
            self._input_copy.write(self._input)
        stdin = Path(self._input_copy.name) if isinstance(self._input, bytes) else self._input
        command = replace(command, job=replace(command.job, stdin=stdin))
        self._exploration = Exploration(Workload.of(command, recipe, options), options, time_left)

    def campaign_file(self) -> str:
        exploration, notes = self._exploration, []
        if state.guard:
            state.guard.go_live()
        try:
            with exploration.knowledge.scratch() as scratch:
                exploration.find_progress(scratch)
        except NoTrials as reason:
            notes.append(f"Each trial runs the whole program: {reason}.")
        tables = exploration.workload.tables(exploration.workload.fields)
        if isinstance(self._input, bytes) and "stdin" in tables["trial"]:
            kept = (
                exploration.knowledge.inputs_folder / hashlib.sha256(self._input).hexdigest()[:16]
            )
            write_file(kept, self._input)
            tables["trial"]["stdin"] = str(kept)
        return campaign_text(tables, self._words, notes)

    def carry_out(self) -> str:
        """Returns only if the options omit the real run."""
        chosen = None if state.attempt == UNTUNED else self._choose()
        if isinstance(self._input, bytes):
            self._input_copy.close()
        if self._options.trials_only:
            if chosen and (copy := self._run_with(_knobs_of(chosen[1])).input_copy):
                copy.unlink()
            return ""
        findings.watch_real_run(self._exploration.workload.command.job)
        if chosen:
            self._run(*chosen)
        self._run_untuned(self._doubted)

    def _choose(self) -> tuple[Study, Winner] | None:
        exploration = self._exploration
        then = "" if self._options.trials_only else "; running untuned"
        try:
            if other := concurrent.other_program():
                raise HpctuneError(f"{other} runs beside this line, which would spoil its trials")
            try:
                exploration.explore()
            except NoTrials as reason:
                if not exploration.winner():
                    _log.info("no trials: %s%s", reason, then)
                    return None
            chosen = exploration.winner()
        except Exception as error:  # the program's own limit must still be shortened
            if self._options.trials_only:
                raise
            is_explained = isinstance(error, HpctuneError | OSError)
            _log.warning("%s%s", error if is_explained else f"hpctune failed with {error!r}", then)
            return None
        source = "" if exploration.has_run_trials else f" in like jobs ({exploration.knowledge.kb})"
        verdict = next(exploration.verdicts(), None) if exploration.has_run_trials else None
        if verdict and (fastest := verdict.ruled_out()):
            _log.info("%s", wording.ruled_out_text(*fastest, exploration.workload.plan.baseline))
        if not chosen:
            _log.info("no gain was confirmed%s%s", source, then)
            return None
        winner = chosen[1]
        knobs = wording.changes(_knobs_of(winner), exploration.workload.plan.baseline)
        if failure := exploration.knowledge.blamed_run(chosen[0], _knobs_of(winner)):
            self._doubted = chosen[0]
            _log.info("%s won%s, but a real run with it %s%s", knobs, source, failure.reason, then)
            return None
        is_same_size = chosen[0] is exploration.own_study()
        gain = wording.gain_text(winner, exploration.projected() if is_same_size else None)
        _log.info("%s won%s: %s", knobs, source, gain)
        return chosen

    def _run(self, study: Study, winner: Winner) -> NoReturn:
        knobs, seconds, ratio = _knobs_of(winner), self._exploration.projected(), winner.ratio()
        if seconds and ratio:
            seconds *= ratio.value if winner.goal.sign > 0 else 1 / ratio.value
        run = self._run_with(knobs)
        promise = self._promise(study, winner, seconds)
        self._supervise(run, knobs, study, seconds, lambda: self._run_untuned(study), promise)

    def _promise(self, study: Study, winner: Winner, seconds: float | None) -> Promise | None:
        """`seconds` are those projected for the run."""
        points, row, work = winner.points, winner.choice.row, self._exploration.workload
        longest = longest_run(work.command.job.seconds_left, work.plan.own_limit)
        length = None
        if seconds and seconds < longest and study is self._exploration.own_study():
            length = seconds / points.means(row)["time"]
        return promise_of(points, row, nodes_held(), length, is_same_command=True)

    def _run_untuned(self, study: Study | None) -> NoReturn:
        """The user's own line, but for the program's own time limit. With a `study`, its end tells
        whether the winner was to blame for a failure. Where no like job had trials, nothing is
        recorded."""
        plan, as_written = self._exploration.workload.plan, Run(self._words)
        study = study or next(iter(self._exploration.studies), None)
        run = self._run_with(plan.baseline) if plan.own_limit else as_written
        if not (run.input_copy or study):
            run.become()
        self._supervise(run, plan.baseline, study, self._exploration.projected(), as_written.become)

    def _supervise(
        self,
        run: Run,
        knobs: Configuration,
        study: Study | None,
        seconds: float | None,
        fall_back: Callable[[], NoReturn],
        promise: Promise | None = None,
    ) -> NoReturn:
        """`seconds` are those projected for the run."""
        work, knowledge = self._exploration.workload, self._exploration.knowledge
        job, is_tuned = work.command.job, knobs != work.plan.baseline
        own = [knowledge.kb, journal_folder(knowledge.kb), work_folder(knowledge.kb)]
        files = None
        if (is_tuned or run.input_copy) and (state.guard or not job.stdin):  # which can rewind
            files = FileState(job.folder, job.arguments, knowledge.own_folder, own)

        def is_whole(ended: Ended) -> bool:
            return bool(seconds and ended.seconds >= _WHOLE_RUN * seconds)

        @cache
        def may_repeat(ended: Ended) -> bool:
            return files is not None and not is_whole(ended) and not files.has_changed()

        def record(ended: Ended, was_signalled: bool) -> None:
            if not study:
                return
            has_succeeded = not (ended.code or was_signalled)
            real = structs.replace(started, seconds=ended.seconds, has_succeeded=has_succeeded)
            self._accounted = seconds_spent()
            is_own_status = is_tuned and 0 < ended.exit_status < 128 and is_whole(ended)
            if was_signalled or is_own_status:
                return knowledge.append([real])
            seen = knowledge.observation_of(study, knobs, work.fields, ended, self._words)
            knowledge.append([real, seen])
            if is_tuned and ended.code and not may_repeat(ended):
                _log.warning("the tuned run %s, so the next like job runs untuned", ended)

        started = started_run(study.plan.summary.revision if study else "", knobs, promise)
        trials = 0 if self._accounted else self._exploration.node_seconds
        started.node_seconds = max(started.nodes * (seconds_spent() - self._accounted) - trials, 0)

        run_supervised(run, fall_back, may_repeat, record)

    def _run_with(self, knobs: Configuration) -> Run:
        work = self._exploration.workload
        setting = work.plan.setting(
            knobs, seconds_spent(), self._exploration.knowledge.inputs_folder
        )
        line, variables = work.command.tuned(
            size_of(setting.layout), setting.env, setting.arguments
        )
        if knobs != work.plan.baseline:
            _log.info("%s", wording.advice_text(work.command.line, line, setting.advice))
        return Run(line.words, variables, setting.input_copy)


def _knobs_of(winner: Winner) -> Configuration:
    return winner.points.configuration(winner.choice.row)
