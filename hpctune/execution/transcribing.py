"""Makes the transcript of the command that has just run."""

import shlex
from collections.abc import Mapping

from msgspec.structs import replace

from hpctune.execution.processes.commands import Processes, mapped
from hpctune.execution.trial import Outcome
from hpctune.spec.trial.recipe import Recipe
from hpctune.spec.trial.transcript import Excerpt, Transcript
from hpctune.spec.values import Value, knob_variables


def transcript_of(processes: Processes, command: str, has_failed: bool) -> Transcript:
    streams = [mapped(processes.stdout), mapped(processes.stderr)]
    return Transcript(
        command=_text(command),
        streams=tuple(map(Excerpt.of, streams)),
        error=processes.error() if has_failed else "",
    )


def transcript_of_trial(
    processes: Processes,
    recipe: Recipe,
    values: Mapping[str, Value],
    knobs: Mapping[str, Value],
    outcome: Outcome,
) -> Transcript:
    """`values` fill the placeholders, without the words that measure and confine the trial."""
    command = recipe.command.show(values)
    command += f" < {shlex.quote(recipe.stdin.fill(values))}" if recipe.stdin else ""
    has_failed = outcome.status not in ("ok", "pruned") and not outcome.blames_progress
    transcript = transcript_of(processes, command, has_failed)
    env = {name: value.fill(values) for name, value in recipe.env.items()} | knob_variables(knobs)
    streams = () if outcome.recording else transcript.streams
    return replace(transcript, env={name: _text(env[name]) for name in env}, streams=streams)


def _text(word: str) -> str:
    """A file's name may be in no encoding, and the journal is UTF-8."""
    return word.encode(errors="replace").decode()
