"""What is valid in a campaign file, but probably not what its author meant."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

from hpctune.campaign.lost_knobs import lost_knobs
from hpctune.spec.campaign import Campaign
from hpctune.spec.schema import ModelTable
from hpctune.spec.trial.commands import Words, shell_syntax
from hpctune.spec.value_doubts import value_doubts
from hpctune.spec.values import describe, is_number, key_of

_log = logging.getLogger(__name__)


def warn_of_doubts(campaign: Campaign) -> None:
    for doubt in _doubts(campaign):
        _log.warning("%s", doubt)


def _doubts(campaign: Campaign) -> Iterator[str]:
    file, recipe = campaign.file, campaign.recipe
    if not campaign.is_function and (unused := ", ".join(_unused_knobs(campaign))):
        yield f"no placeholder uses {unused}; the program must read HPCTUNE_KNOB_<name>"
    yield from lost_knobs(campaign)
    yield from value_doubts(campaign)
    for launcher, where in recipe.invocations.launchers.items() if recipe.launches else ():
        yield (
            f"{where} runs {launcher} beside {{launch}}, so its tasks may wait for, or share nodes "
            "with, other trials; start all tasks with {launch}"
        )
    for key, text in [
        ("command", file.command),
        ("build", file.build),
        ("prepare", file.trial.prepare),
    ]:
        if not file.shell and isinstance(text, str) and (syntax := shell_syntax(text)):
            yield f"{key}: {syntax!r} has no special meaning without shell = true"
    if file.search.aim != "model" and file.model != ModelTable():
        yield '[model] has no effect on the trials without aim = "model" under [search]'
    if file.search.aim == "model" and (file.search.stop_early or file.search.cost):
        yield 'cost and stop_early have no effect with aim = "model"'
    yield from _about_small_inputs(campaign)
    if campaign.baseline and campaign.spaces[0].row(campaign.baseline) is None:
        yield "the baseline has a value that is not among its knob's; it is measured as written"
    for variable, value in recipe.env.items():
        if re.search(r"\$\{?[A-Za-z_]", value.text):
            yield f"env.{variable} is set as written, with no $VARIABLE expanded; setup does that"
    identities = {
        key_of({n: v for n, v in fields.items() if is_number(v) or n in file.input_keys})
        for fields in campaign.inputs
    }
    if len(identities) < len(campaign.inputs):
        yield "some inputs differ only in text that input_keys does not name; add that field to it"
    if isinstance(recipe.command, Words) and recipe.runs_in_trial_dir and not recipe.prepare:
        present = [Path(name) for name in (*recipe.decks, *file.trial.copy)]
        for word in recipe.command.plain_words()[1:]:
            path = Path(word.text)
            is_copied = any(
                path.is_relative_to(entry) or path.match(str(entry)) for entry in present
            )
            if not (path.is_absolute() or is_copied) and os.path.isfile(recipe.folder / path):  # noqa: PTH113
                yield f"the command runs in trial_dir, which has no {path} unless `copy` names it"


def _about_small_inputs(campaign: Campaign) -> Iterator[str]:
    search = campaign.file.search
    is_whole = all(space.reachable <= search.budget for space in campaign.spaces)
    if campaign.small_inputs and is_whole and not (search.stop_early or search.max_node_hours):
        yield (
            "the budget covers the whole space, so every configuration runs on the real input "
            "too; lower it or set stop_early, for small inputs to save anything"
        )
    for replaced in campaign.file.small_inputs if not campaign.is_function else ():
        if not replaced.keys() & campaign.recipe.names:
            yield f"no placeholder uses the small input {describe(replaced)}, so it is no cheaper"


def _unused_knobs(campaign: Campaign) -> list[str]:
    """Knobs that reach the program only if it reads HPCTUNE_KNOB_<name>."""
    recipe = campaign.recipe
    named = recipe.names | set(re.findall(r"HPCTUNE_KNOB_(\w+)", recipe.command.text))
    return [name for name in campaign.definition.knobs if name not in named | recipe.build_names]
