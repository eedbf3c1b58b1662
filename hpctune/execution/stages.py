"""The untimed commands before a trial: `setup`, `build` and `prepare`."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hpctune.execution.processes.commands import Processes, mapped
from hpctune.execution.transcribing import transcript_of
from hpctune.execution.trial import Outcome
from hpctune.spec.trial.recipe import Recipe
from hpctune.spec.values import Value

_RESOURCES = "cdefilmnqrstuvx"  # by the options of ulimit
_LIMITS = (
    f"for _limit in {' '.join(_RESOURCES)}; do ulimit -H$_limit; ulimit -S$_limit; done; "
    'umask; printf "\\0"'
)
# Prints the limits, and when the script ends, however it ends, the limits and the environment. The
# script's own output goes to stderr.
_SETUP_WRAPPER = (
    f"{_LIMITS}; exec 9>&1 1>&2; "
    f"trap '_status=$?; {{ {_LIMITS}; /usr/bin/env -0; }} >&9; exit $_status' EXIT; "
)
_SET_BY_BASH = ("_", "SHLVL", "PWD", "OLDPWD")


class Setup(NamedTuple):
    """What `setup` leaves to the commands after it."""

    env: dict[str, str]
    limits: tuple[str, ...] = ()  # words before a command, which set its ulimits and umask


class StageFailed(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def run_stage(
    processes: Processes,
    recipe: Recipe,
    stage: str,
    arguments: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
) -> None:
    limit = recipe.preparation_timeout
    ended = processes.run(arguments, folder, {**env, "PWD": str(folder)}, limit)
    if ended.exit_status or ended.timed_out:
        if stage == "setup":
            processes.stdout.truncate(0)  # the environment, which may hold secrets
        what = f"was still running after {limit:g} s" if ended.timed_out else str(ended)
        command = "" if stage == "setup" else shlex.join(arguments)
        raise StageFailed(
            Outcome(
                status="failed",
                exit_status=ended.exit_status,
                reason=f"{stage} {what}",
                log=processes.log(),
                transcript=transcript_of(processes, command, has_failed=True),
            )
        )


def run_setup(
    processes: Processes, recipe: Recipe, values: Mapping[str, Value], before: Mapping[str, str]
) -> Setup:
    if not recipe.setup:
        return Setup(dict(before))
    *bash, script = recipe.setup.arguments(values)
    run_stage(processes, recipe, "setup", [*bash, _SETUP_WRAPPER + script], recipe.folder, before)
    items = os.fsdecode(mapped(processes.stdout)[:]).split("\0")[:-1]
    if len(items) < 3:
        reason = "setup replaced its shell or its EXIT trap, so its environment was lost"
        raise StageFailed(Outcome(status="failed", reason=reason))
    after = dict(item.split("=", 1) for item in items[2:])
    env = {name: value for name, value in after.items() if name not in _SET_BY_BASH}
    at_start, at_end = map(_limit_commands, items[:2])
    changes = [each for each in at_end if each not in at_start]
    # With -p, bash reads no start-up file.
    limits = ("/bin/bash", "--norc", "-pc", " && ".join([*changes, 'exec -- "$@"']), "setup")
    return Setup(env, limits if changes else ())


def _limit_commands(printed: str) -> list[str]:
    *amounts, umask = printed.split()[-2 * len(_RESOURCES) - 1 :]
    limits = zip(_RESOURCES, amounts[::2], amounts[1::2], strict=True)
    return [
        *(f"ulimit -{option} {hard} && ulimit -S{option} {soft}" for option, hard, soft in limits),
        f"umask {umask}",
    ]
