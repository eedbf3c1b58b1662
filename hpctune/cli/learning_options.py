"""The options of `run --learn`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from msgspec.structs import replace

from hpctune.errors import BadInput, HpctuneError
from hpctune.execution.executors.world import launched_ranks
from hpctune.guard.channel import TUNED, TuningFailed, state
from hpctune.knowledge.storage.points_file import read_points
from hpctune.launch.exec_command import CannotRun
from hpctune.launch.request import Request
from hpctune.launch.tuning import tune
from hpctune.production.campaign import ProductionCampaign, knowledge_base, read_file
from hpctune.production.run import LearningRun, NotPrepared, Work
from hpctune.spec.trial.commands import Words
from hpctune.spec.values import Input, from_text


def run_learning(path: Path, words: Sequence[str], share: float | None, **options: Any) -> NoReturn:
    if launched_ranks() > 1 and ("PMI_RANK" in os.environ or "PMIX_RANK" in os.environ):
        raise BadInput(
            "each rank would explore another configuration; put the launcher after --, as {launch}"
        )
    try:
        _learning_run(path, words, share, Request(**options)).run()
    except (CannotRun, NotPrepared):
        raise
    except HpctuneError as error:
        raise TuningFailed(str(error)) from None


def _learning_run(
    path: Path, words: Sequence[str], share: float | None, request: Request
) -> LearningRun:
    file, uses_knowledge = read_file(path), state.attempt == TUNED
    if share is not None:
        file = replace(file, learn=replace(file.learn, share=share))
    kb = knowledge_base(Path(request.kbs[0]) if request.kbs else None, file, path)
    usual = file.inputs[0] if file.inputs else _stored_input(kb) if uses_knowledge else {}
    given: Input = {
        name: text if isinstance(usual.get(name), str) else from_text(text)
        for name, text in request.fields.items()
    }
    production = ProductionCampaign(path.absolute(), file, kb, given, False, tuple(words))
    fields, env = production.complete(given), {}
    if uses_knowledge and (request.policy or request.resize or request.kbs[1:]):
        env = tune(replace(request, kbs=request.kbs[1:], all_knobs=False)).env
    others = {n: text for n, text in (request.defaults | request.fields).items() if n not in fields}
    others = {
        n: text for n, text in others.items() if n not in production.campaign.definition.knobs
    }
    work = Work(fields, others, Words(words) if words else None, request.launcher, env)
    if uses_knowledge:
        return LearningRun(production, work)
    knobs = production.fallback(fields, ())
    knobs |= {name: from_text(request.defaults[name]) for name in knobs.keys() & request.defaults}
    return LearningRun(production, work, unrecorded=knobs)


def _stored_input(kb: Path) -> Input:
    """A stored input, which shows the fields that are text even if they look like numbers."""
    try:
        return next(iter(read_points(kb).input.values), {})
    except BadInput:
        return {}
