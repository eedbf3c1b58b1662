"""Where `tune` begins. A line that cannot be tuned runs from here, before much is imported."""

import logging
import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath

from hpctune.errors import HpctuneError
from hpctune.guard.calling_shell import SHELLS
from hpctune.guard.channel import UNTUNED, TuningFailed, state
from hpctune.launch.catching import caught
from hpctune.machine import inherited_environment, is_first_task
from hpctune.self_tuning import concurrent
from hpctune.self_tuning.command import IN_TRIAL, UserCommand
from hpctune.self_tuning.launch_line.reading import read_line
from hpctune.self_tuning.misuse import findings
from hpctune.self_tuning.options import NoTrials, Options
from hpctune.self_tuning.real_run import Run
from hpctune.self_tuning.recipes.catalog import (
    GENERAL,
    RecipeFile,
    catch_patterns,
    find_recipe,
    is_set_up_step,
    locate,
)
from hpctune.slurm.allocation import current_job, step_tasks

_log = logging.getLogger(__name__)
_WORLD_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE")


def tune(words: Sequence[str], options: Options) -> str:
    """Returns only if the options omit the real run, with what is to be printed."""
    if IN_TRIAL in os.environ:
        Run(words).become()
    job = None
    try:
        command, recipe = _recognise(words, options)
        job = command.job
        from hpctune.self_tuning.tuning import Tuning

        tuning = Tuning(words, command, recipe, options)
        return tuning.campaign_file() if options.dry_run else tuning.carry_out()
    except NoTrials as reason:
        if options.dry_run:
            raise HpctuneError(f"there is no campaign to print: {reason}") from None
        if str(reason):
            caught.note_line()  # the one-word form would do no better
            _log.info("no trials: %s%s", reason, "; running untuned" * (not options.trials_only))
        if options.trials_only:
            return ""
    except HpctuneError as error:
        if options.omits_real_run or state.has_started:
            raise
        raise TuningFailed(str(error)) from None
    if job:
        findings.watch_real_run(job)
    Run(words).become()


def _recognise(words: Sequence[str], options: Options) -> tuple[UserCommand, RecipeFile]:
    _require_one_copy()
    line = read_line(words)
    recipe = _recipe_for(PurePath(line.program).name, line.arguments, options.recipe)
    caught.note_line()
    command = UserCommand.read(line, inherited_environment(), concurrent.is_in_background())
    for text in findings.warnings(command.job):
        if state.attempt != UNTUNED:  # or the first worker has said it
            _log.warning("%s", text)
    return command, recipe


def _recipe_for(program: str, arguments: Sequence[str], named: str | None) -> RecipeFile:
    if named and not caught.is_caught():
        return locate(named)
    if recipe := find_recipe(program, arguments, named):
        return recipe
    if inner := _inside_shell(program, arguments, named):
        why = (
            f"{inner} is inside `{program} -c`, where its recipe cannot reach it. Write it after "
            'the launcher, if need be behind a script that ends in `exec "$@"`'
        )
        if caught.is_caught():
            raise NoTrials(why)
        _log.info("%s", why)
    if caught.is_caught():
        raise NoTrials
    if is_set_up_step(program, arguments):
        raise NoTrials(f"this line is not the run that the recipe for {program} tunes")
    return locate(GENERAL)


def _inside_shell(program: str, arguments: Sequence[str], named: str | None) -> str | None:
    """The program with a recipe in the text of `bash -c`."""
    if program in SHELLS and len(arguments) > 1 and re.fullmatch(r"-\w*c", arguments[0]):
        words = re.findall(r"""[^\s;&|()"']+""", arguments[1])
        patterns = catch_patterns(named)  # so that the recipes are not read for each word
        for at, name in enumerate(PurePath(word).name for word in words):
            if any(fnmatchcase(name, glob) for glob, _ in patterns) and find_recipe(
                name, words[at + 1 :], named
            ):
                return name
    return None


def _require_one_copy() -> None:
    """Each task of a launcher would run trials of its own."""
    job = current_job()
    sizes = [os.environ.get(name, "") for name in _WORLD_SIZES]
    if (job and job.step and step_tasks() > 1) or any(size not in ("", "1") for size in sizes):
        raise NoTrials(
            "`hpctune tune` must come before the launcher, not after it" * is_first_task()
        )
