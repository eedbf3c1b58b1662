"""The few lines that `tune` adds to a job's log."""

import shlex
from collections.abc import Sequence

from hpctune.execution.program_error import headline
from hpctune.exploration.failures import error_of
from hpctune.knowledge.records import Observation
from hpctune.knowledge.selection.gain import Winner
from hpctune.knowledge.selection.wording import gain_figures
from hpctune.learning.comparison import CONFIDENCE
from hpctune.self_tuning.launch_line.parts import LaunchLine, words_of
from hpctune.self_tuning.misuse.messages import counted
from hpctune.spec.trial.metrics import NODE_MEMORY
from hpctune.spec.values import Configuration, describe, key_of


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def changes(configuration: Configuration, baseline: Configuration) -> str:
    return describe({n: value for n, value in configuration.items() if value != baseline[n]})


def tried_text(trials: Sequence[Observation], baseline: Configuration, seconds: float) -> str:
    configurations = {key_of(trial.knobs) for trial in trials}
    varied = [name for name in baseline if any(t.knobs[name] != baseline[name] for t in trials)]
    what = "the untuned line"
    if varied:
        what = f"{counted(len(configurations), 'configuration')} of {', '.join(varied)}"
    failed = sum(trial.has_failed for trial in trials)
    text = f"tried {what} in {counted(len(trials), 'trial')} and {duration(seconds)}"
    return text + f"; {failed} failed" * bool(failed)


def failure_text(trial: Observation, baseline: Configuration) -> str:
    which = changes(trial.knobs, baseline) or "the untuned line"
    error = headline(error_of(trial))
    reason = " ".join(trial.reason.split())
    return f"a trial of {which} failed: {reason}" + f" (it printed: {error})" * bool(error)


def ruled_out_text(knobs: Configuration, constraint: str, baseline: Configuration) -> str:
    is_memory = NODE_MEMORY in constraint
    why = "may need more memory than the job has" if is_memory else f"missed the guard {constraint}"
    return f"{changes(knobs, baseline)} was the fastest, but {why}"


def gain_text(winner: Winner, untuned: float | None) -> str:
    """`untuned` is the projected length of this job's run."""
    value, *ends = gain_figures(winner)
    text = f"{value} as fast in trials ({' to '.join(ends)}, {CONFIDENCE:.0%} confidence)"
    if untuned and winner.goal.objective == "time" and (ratio := winner.ratio()):
        text += f"; projected {duration(untuned * ratio.value)} instead of {duration(untuned)}"
    return text


def advice_text(given: LaunchLine, tuned: LaunchLine, advice: Sequence[str]) -> str:
    before, after = (shlex.join(words_of(line.parts)) for line in (given, tuned))
    launcher = [f"write `{after}` in place of `{before}`"] * (before != after)
    return f"to keep this without hpctune: {'; '.join([*advice, *launcher])}"
