"""The user's command, as trials run it and as the real run does."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from hpctune.self_tuning.job import Job
from hpctune.self_tuning.launch_line.describing import describe_job
from hpctune.self_tuning.launch_line.layout import OPEN_MPI, Layout, read_layout
from hpctune.self_tuning.launch_line.parts import LaunchLine, words_of
from hpctune.self_tuning.launch_line.reading import is_assignment
from hpctune.self_tuning.launch_line.rewriting import for_trials, task_start, with_layout
from hpctune.self_tuning.launch_line.variables import with_variables
from hpctune.spec.scripts.invocations import Invocations
from hpctune.spec.trial.commands import Words
from hpctune.spec.trial.placeholders import escaped

IN_TRIAL = "HPCTUNE_TUNING"  # is set for trials, so that none runs trials of its own
# Tasks on all nodes, and the CPUs of each.
Size = tuple[int, int]


@dataclass(frozen=True)
class UserCommand:
    line: LaunchLine
    layout: Layout
    job: Job
    inherited: Mapping[str, str]

    @classmethod
    def read(
        cls, line: LaunchLine, inherited: Mapping[str, str], shares_job: bool = False
    ) -> "UserCommand":
        """Raises NotUnderstood."""
        layout = read_layout(line, inherited, shares_job)
        job = describe_job(line, layout, inherited)
        return cls(replace(line, program=job.program), layout, job, inherited)

    def invocations(self) -> Invocations:
        """What the program is, and what it starts if it is a script."""
        words = [escaped(word) for word in (self.job.program, *self.job.arguments)]
        return Invocations([Words(words)], self.job.folder, self.job.env)

    def before_program(self, size: Size | None) -> list[str]:
        """As a campaign file has them, with the user's own layout if there is no `size`."""
        line, variables = self._sized(for_trials(self.line), size)
        settings = [f"{name}={value}" for name, value in variables.items()]
        start = task_start(line)
        outer, inner = words_of(line.parts[:start]), words_of(line.parts[start:])
        outer = [*["env"] * bool(settings), *settings, *outer]
        return [*map(escaped, outer), "{confine}", *map(escaped, inner)]

    def tuned(
        self, size: Size | None, env: Mapping[str, str], arguments: Sequence[str]
    ) -> tuple[LaunchLine, dict[str, str]]:
        """The real run's line, and its changes to the environment."""
        line, for_launcher = self._sized(replace(self.line, arguments=tuple(arguments)), size)
        must_name = self.layout.mpi == OPEN_MPI and len(self.layout.allocated_cores) > 1
        line, variables = with_variables(line, env, self.inherited, must_name)
        return line, for_launcher | variables

    def _sized(self, line: LaunchLine, size: Size | None) -> tuple[LaunchLine, dict[str, str]]:
        return with_layout(line, self.layout, *size) if size else (line, {})


def executable_words(words: Sequence[str]) -> list[str]:
    """With a program for what only a shell knows: assignments, and its keyword `time`."""
    first, *rest = words
    if is_assignment(first):
        return ["env", *words]
    if first == "time" and rest and not shutil.which("time"):
        is_posix = rest[0] == "-p"
        timed = executable_words(rest[is_posix:] or [":"])
        return ["bash", "--norc", "-c", f'time {"-p " * is_posix}"$@"', "bash", *timed]
    return list(words)
