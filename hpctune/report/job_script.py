"""The lines that make a job use the winner."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from hpctune.errors import BadInput
from hpctune.knowledge.records import Plan, Summary, Usage
from hpctune.knowledge.selection.gain import Winner
from hpctune.spec.trial.commands import BASH, Words, shell_syntax
from hpctune.spec.trial.placeholders import Template
from hpctune.spec.values import Value, as_text

_WIDTH = 96
_TRIALS_OWN = """\
# This is the command of the campaign's trials, which may be shortened. Put in your production
# run's own arguments, files and input, and keep the {placeholders}."""


def job_script(kb: Path, plan: Plan, winner: Winner) -> str:
    summary, fields = plan.summary, winner.points.input[winner.choice.row]
    tuning = [f"--kb {shlex.quote(str(kb))}", *_pairs("--input", fields.items())]
    if not (usage := plan.usage or _guessed(summary.command)):
        return _line(['eval "$(hpctune env', *tuning, '--all-knobs)"'])

    # A job runs in a folder of its own, as each trial did.
    commands = [[word.replace("{trial_dir}", ".") for word in words] for words in usage.commands]
    in_commands = _names(word for words in commands for word in words)
    named = in_commands | set(usage.deck_names)
    baseline = (summary.baseline or {}).items()
    tuning += _pairs("--default", ((name, value) for name, value in baseline if name in named))
    tuning += ["--default trial_dir=."] * ("trial_dir" in named)
    is_split = bool(usage.decks) or len(commands) > 1
    if is_split or not _delivered(summary, in_commands).issuperset(summary.knobs):
        tuning.append("--all-knobs")
    if "launch" in named and (usage.launcher or is_split):
        tuning.append(f"--launcher {shlex.quote(usage.launcher or 'srun')}")

    options = winner.sbatch_options()
    lines = [f"#SBATCH {' '.join(options)}"] if options else []
    values = fields | winner.points.configuration(winner.choice.row)
    if usage.setup:
        lines.append(_filled(usage.setup, values))
    lines.append(_TRIALS_OWN)
    if is_split:
        lines.append(_line([f"tuning=({tuning[0]}", *tuning[1:]], "") + ")")
        tuning = ['"${tuning[@]}"']
    for deck, template in usage.decks.items():
        lines.append(_render(tuning, template, deck))
    lines += (_line(["hpctune run", *tuning, f"-- {shlex.join(words)}"]) for words in commands)
    return "\n".join(lines)


def _render(tuning: Sequence[str], template: str, deck: str) -> str:
    """A deck may have its template's name, which a job must not overwrite."""
    line = _line(["hpctune render", *tuning, shlex.quote(template)])
    if Path(template) == Path(deck):
        return f"{line} > {shlex.quote(f'{deck}.tuned')}  # and give the program that file"
    return f"{line} > {shlex.quote(deck)}"


def _guessed(command: str) -> Usage | None:
    """For older plans, which store only the command's text."""
    if not command or command.startswith("("):
        return None
    try:
        words = [] if shell_syntax(command) else Words.split(command).plain_words()
    except BadInput:
        words = []
    return Usage(commands=(tuple(word.text for word in words) or (*BASH, command),))


def _delivered(summary: Summary, placeholders: set[str]) -> set[str]:
    sized = summary.sizing.names if summary.sizing else ()
    return summary.passed_on_by({*placeholders, *_names(summary.env.values()), *sized})


def _names(texts: Iterable[str]) -> set[str]:
    return {name for text in texts for name in Template(text).names}


def _filled(script: str, values: dict[str, Value]) -> str:
    template = Template(script.strip())
    values = dict.fromkeys(template.needed, "") | values
    return template.fill(values, lambda value: shlex.quote(as_text(value)))


def _pairs(option: str, pairs: Iterable[tuple[str, Value]]) -> list[str]:
    texts = (
        (name, msgspec.json.encode(value).decode() if isinstance(value, tuple) else as_text(value))
        for name, value in pairs
    )
    return [f"{option} {shlex.quote(f'{name}={text}')}" for name, text in texts]


def _line(parts: Sequence[str], continuation: str = " \\") -> str:
    lines = [parts[0]]
    for part in parts[1:]:
        if len(lines[-1]) + len(part) < _WIDTH:
            lines[-1] += f" {part}"
        else:
            lines.append(f"  {part}")
    return f"{continuation}\n".join(lines)
