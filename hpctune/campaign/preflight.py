"""Checks a campaign against this machine before any node-hour is spent."""

import logging
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import compress
from pathlib import Path

import numpy as np

from hpctune.errors import BadInput, blame
from hpctune.execution.processes.commands import Processes
from hpctune.execution.stages import StageFailed, run_setup
from hpctune.execution.trial_dir import matching_paths
from hpctune.knowledge.storage.paths import work_folder
from hpctune.machine import inherited_environment
from hpctune.spec.campaign import Campaign
from hpctune.spec.decoding import at_key
from hpctune.spec.trial.commands import Command, ShellCommand
from hpctune.spec.trial.launch_placeholder import launch_words
from hpctune.spec.trial.recipe import Recipe
from hpctune.spec.trial.resources import Allocation
from hpctune.spec.trial.sizes import FitsAllocation
from hpctune.spec.values import NAME, Value, describe

_log = logging.getLogger(__name__)


def sample_values(campaign: Campaign) -> dict[str, Value]:
    """Knobs and input fields of a typical trial."""
    space = campaign.spaces[0]
    middle = space.at(np.full((1, len(space.domains)), 0.5))[0].tolist()
    return (campaign.baseline or space.configuration(middle)) | campaign.inputs[0]


def sample_launch(campaign: Campaign, values: Mapping[str, Value]) -> dict[str, Value]:
    """`{launch}` as it would be here, and `{confine}` as in a real run."""
    recipe = campaign.recipe
    confine: dict[str, Value] = {"confine": ()} if recipe.confinement else {}
    if not (recipe.launches and recipe.sizing):
        return confine
    size, in_slurm = recipe.sizing.size(values), bool(shutil.which("srun"))
    words = launch_words(recipe.launcher, size, values, in_slurm=in_slurm)
    return {"launch": tuple(words), **confine}


def fitted(campaign: Campaign, allocation: Allocation | None) -> Campaign:
    """Without the configurations that cannot run, and with a warning if there are any."""
    if not (sizing := campaign.recipe.sizing):
        return campaign
    with blame(campaign.path.name):
        smaller = campaign.within(allocation)
    for fields, whole, part in zip(campaign.inputs, campaign.spaces, smaller.spaces, strict=True):
        sample = whole.at(np.random.default_rng(0).random((1000, len(whole.domains))))
        configurations = list(map(whole.configuration, sample.tolist()))
        left_out = list(compress(configurations, ~part.allows(configurations)))
        if left_out or (whole.is_exact and part.is_exact and part.size < whole.size):
            values = (left_out[0] | fields) if left_out else {}
            example = describe({name: v for name, v in values.items() if name in sizing.names})
            _log.warning(
                "only %s of %s configurations will run, since each must be one that %s%s",
                *(f"{part.size:,}", f"{whole.size:,}", FitsAllocation(sizing, allocation).text),
                f"; {example} is not" if example else "",
            )
            break
    return smaller


def check_machine(campaign: Campaign, kb: Path | None = None, command_key: str = "command") -> None:
    with blame(campaign.path.name):
        _check_copies(campaign, kb)
        if campaign.file.search.aim == "model":
            from hpctune.exploration.models.methods import (
                Methods,  # finding plug-ins slows the start
            )

            Methods(campaign.file.model, campaign.recipe.folder).check(campaign.spaces)
        if campaign.is_function:
            return
        values = sample_values(campaign)
        env = inherited_environment()
        if next(_missing_programs(campaign.recipe, values, env), None):
            env = _after_setup(campaign.recipe, values, env)
        for key, command, program in _missing_programs(campaign.recipe, values, env):
            with at_key(command_key if key == "command" else key, command.text):
                raise BadInput(_why_missing(program, campaign.recipe.folder))


def check_parallel(campaign: Campaign, workers: int) -> None:
    """Trials side by side must not read each other's results."""
    recipe = campaign.recipe
    varying = {name for name, knob in campaign.spaces[0].domains.items() if knob.size > 1}
    varying |= {n for n in campaign.inputs[0] if len({f[n] for f in campaign.all_inputs}) > 1}
    for file, path in recipe.output_files.items():
        is_own = recipe.confinement or (recipe.runs_in_trial_dir and not Path(file).is_absolute())
        is_distinct = varying <= path.names and campaign.file.search.repeats == 1
        if workers > 1 and not (is_own or is_distinct or "trial_dir" in path.names):
            raise BadInput(
                f"{campaign.path.name}: {workers} trials at once could all write {file}. Have the "
                "program write into {trial_dir}, or set copy, templates or prepare under [trial], "
                "so that each trial runs in a folder of its own"
            )


def _check_copies(campaign: Campaign, kb: Path | None) -> None:
    recipe = campaign.recipe
    for entry in recipe.copy:
        with at_key("trial.copy", entry.text):
            for fields in (
                fields for fields in campaign.all_inputs if entry.names <= fields.keys()
            ):
                for path in matching_paths(recipe.folder, entry, fields):
                    if kb and work_folder(kb.resolve()).is_relative_to(path.resolve()):
                        raise BadInput(
                            f"{path} holds the knowledge base and the trials' own folders; name "
                            "the files to copy, or move the knowledge base with --kb"
                        )


def _after_setup(
    recipe: Recipe, values: Mapping[str, Value], env: dict[str, str]
) -> dict[str, str]:
    if not recipe.setup:
        return env
    with closing(Processes()) as processes, at_key("setup", recipe.setup.text):
        try:
            return run_setup(processes, recipe, values, env).env
        except StageFailed as failure:
            raise BadInput(f"{failure.outcome.reason}\n{failure.outcome.log}") from None


def _missing_programs(
    recipe: Recipe, values: Mapping[str, Value], env: Mapping[str, str]
) -> Iterator[tuple[str, Command, str]]:
    search_path = recipe.env.get("PATH")
    if search_path:
        if not search_path.names <= values.keys():
            return
        env = {**env, "PATH": search_path.fill(values)}
    made_by_trial = [Path(name) for name in recipe.decks]
    made_by_trial += [Path(Path(entry.text).name) for entry in recipe.copy]
    for key, command in [
        ("build", recipe.build),
        ("trial.prepare", recipe.prepare),
        ("command", recipe.command),
        ("trial.launcher", recipe.launcher),
    ]:
        program = _program(command, values) if command else None
        if not command or program is None:
            continue
        if "/" in program:
            made_earlier = key != "build" and (
                recipe.builds_in_place
                or (key == "command" and recipe.prepare is not None)
                or any(Path(program).is_relative_to(made) for made in made_by_trial)
            )
            folders = [recipe.folder, *([Path(c.folder)] if (c := recipe.confinement) else [])]
            found = made_earlier or any(shutil.which(folder / program) for folder in folders)
        else:
            found = bool(shutil.which(program, path=env.get("PATH"))) or (
                isinstance(command, ShellCommand) and _is_known_to_bash(program, env)
            )
        if not found:
            yield key, command, program


def _program(command: Command, values: Mapping[str, Value]) -> str | None:
    """None where only running it would tell."""
    if isinstance(command, ShellCommand):
        plain = re.match(r"\s*([\w./+-]+)(\s+(?!\s*\()|$)", command.text)
        return plain[1] if plain else None
    words = command.plain_words()
    first, *rest = [word for word in words if word.text != "{confine}"] or words
    if first.text == "{launch}" and rest and not rest[0].text.startswith("-"):
        first = rest[0]
    return next(iter(first.fill_words(values)), None) if first.names <= values.keys() else None


def _is_known_to_bash(word: str, env: Mapping[str, str]) -> bool:
    asking = ["bash", "-c", 'type -t -- "$1"', "bash", word]
    return subprocess.run(asking, env=env, capture_output=True).returncode == 0


def _why_missing(program: str, folder: Path) -> str:
    if re.match(rf"{NAME}=", program):
        return f"'{program}' is no program; set variables under [env], or set shell = true"
    if os.path.isfile(folder / program):  # noqa: PTH113
        if "/" not in program:
            return f"the program '{program}' is not on PATH; write ./{program} for the one here"
        return f"the program '{program}' is not executable"
    where = f"from {folder}" if "/" in program else "on PATH"
    return f"the program '{program}' was not found {where}"
