"""Works out the answer of `run` and `env`, and keeps it for the job's other tasks."""

import logging
import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from hpctune.cli.output.streams import message_line
from hpctune.cli.tuning_options import request_here, tuning_for
from hpctune.errors import BadInput
from hpctune.guard.answers import current
from hpctune.guard.channel import TuningFailed
from hpctune.launch.containers import for_command
from hpctune.launch.delivery.scripts import through_caller, through_command, watching_line
from hpctune.launch.exec_command import check_arguments
from hpctune.spec.trial.commands import Words

if TYPE_CHECKING:
    from hpctune.launch.tuning import Tuning

_MOST_PROGRAMS = 8  # a launcher and its options may come first


class _Said(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []
        self.has_warned = False

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(message_line(record))
        self.has_warned |= record.levelno >= logging.WARNING


def answer_for(words: Sequence[str], **options: Any) -> tuple[list[str], dict[str, str]]:
    """The command's arguments, and the variables to set."""
    return answer_with_tuning(words, **options)[:2]


def answer_with_tuning(
    words: Sequence[str], **options: Any
) -> tuple[list[str], dict[str, str], "Tuning"]:
    kept, said, template = current.answer, _Said(), Words(words)
    kbs = request_here(**options).kbs
    if kept:
        kept.depends_on(kbs)
        logging.getLogger("hpctune").addHandler(said)
    tuning = tuning_for(template, command=words, **options)
    try:
        arguments = check_arguments(template.arguments(tuning.values)) if words else []
    except BadInput as error:  # a default may do where the tuned value does not
        raise TuningFailed(str(error)) if tuning.stored else error from None
    env = tuning.env | for_command(arguments, {**os.environ, **tuning.env})
    if words:
        arguments, added = through_command(arguments, env, tuning.campaigns_env)
    else:
        added = through_caller(env, tuning.campaigns_env)
    env |= added
    if kept:
        programs = map(shutil.which, arguments[:_MOST_PROGRAMS])  # a changed one gets a warning
        kept.depends_on(filter(None, [env.get("HPCTUNE_BUILD_DIR"), *programs]))
        # Knowledge that could not be read may be readable for the next step.
        is_lasting = not said.has_warned or bool(tuning.stored and len(kbs) == 1)

        def fill(some: Sequence[str]) -> list[str]:
            return Words(some).arguments(tuning.values)

        kept.keep(env, exports(env), said.lines, arguments, fill, is_lasting)
    return arguments, env, tuning


def exports(env: Mapping[str, str]) -> bytes:
    lines = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items())
    return os.fsencode(lines + watching_line(env))
