"""Runs a campaign from Python."""

import inspect
import logging
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from msgspec.structs import replace

from hpctune.api.fingerprint import fingerprint, name_of
from hpctune.api.keys import (
    Keys,
    StrPath,
    file_for_command,
    file_for_function,
    path_of,
    with_progress,
)
from hpctune.api.knowledge_base import KnowledgeBase
from hpctune.campaign.executor_choice import run_campaign
from hpctune.campaign.preflight import sample_values
from hpctune.campaign.progress_display import Lines, open_watcher
from hpctune.campaign.start import Request, Result, coordinate
from hpctune.errors import BadInput, HpctuneError
from hpctune.execution.executors.function_calls import Calls, Function
from hpctune.execution.executors.world import launched_ranks
from hpctune.exploration.revision import Revision
from hpctune.spec.campaign import Campaign, campaign_of
from hpctune.spec.scaffold import campaign_name, name_for_command
from hpctune.spec.schema import CampaignFile

_log = logging.getLogger("hpctune")
_LAZY = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)


def tune(
    program: Function | str | Sequence[StrPath],
    /,
    *,
    kb: StrPath | None = None,
    workers: int = 1,
    retry_failed: bool = False,
    progress: bool | Mapping[str, Any] = True,
    **keys: Unpack[Keys],
) -> KnowledgeBase:
    """Explore the knobs of a function or a command. Call it again to resume.

    `keys` are those of a campaign file, with dicts for its tables. A function gets knobs and input
    fields as keyword arguments, is timed, and may return a number or a dict of further metrics.
    `progress` is whether to report progress, or else the table of that name.

    >>> kb = tune(solve, knobs={"block": [16, 32, 64]}, search={"budget": 20})
    >>> kb.best().knobs
    {'block': 32}
    """
    if str(program).endswith(".toml") and Path(str(program)).is_file():
        raise BadInput(f"to run a campaign file, call tune_file({str(program)!r})")
    if not callable(program) and not isinstance(program, str | list | tuple):
        raise BadInput(
            f"the first argument is a function or a command, and no {type(program).__name__}: "
            "write tune(solve, ...), not tune(solve(...), ...)"
        )
    function = program if callable(program) else None
    if callable(program):
        file, name = file_for_function(keys), campaign_name(name_of(program))
        file = replace(file, search=replace(file.search, prune=False))
    else:
        file = file_for_command(program, keys)
        name = name_for_command([file.command] if isinstance(file.command, str) else file.command)
    if isinstance(progress, Mapping):
        file = with_progress(file, progress)
    if file.name is None:
        file = replace(file, name=name)
    request = _InMemory(
        Path(name), _path(kb), workers, retry_failed, content=file, function=function
    )
    return _explore(request, bool(progress))


def tune_file(
    campaign_file: StrPath,
    /,
    *,
    kb: StrPath | None = None,
    workers: int = 1,
    retry_failed: bool = False,
    progress: bool = True,
) -> KnowledgeBase:
    """What `hpctune campaign run` does."""
    return _explore(Request(path_of(campaign_file), _path(kb), workers, retry_failed), progress)


@dataclass(frozen=True, kw_only=True)
class _InMemory(Request):
    """`file` gives the campaign its folder, and need not exist."""

    content: CampaignFile
    function: Function | None

    def load(self) -> Campaign:
        return campaign_of(self.content, self.file)

    def revision(self, campaign: Campaign) -> Revision:
        if not self.function:
            return Revision(campaign)
        return Revision(campaign, further_digests=fingerprint(self.function))


def _explore(request: Request, progress: bool) -> KnowledgeBase:
    if launched_ranks() > 1:
        raise BadInput(
            "each of several ranks would run this campaign; spread a command over them with "
            "`hpctune campaign run`, or a function with hpctune.Tuner"
        )
    if request.workers < 1:
        raise BadInput(f"workers must be at least 1, not {request.workers}")
    result: Result | None
    folder = Path.cwd()  # which a function may leave
    with _logging(progress), closing(open_watcher() if progress else Lines()) as watcher:
        if isinstance(request, _InMemory) and request.function:
            calls = _calls(request.function, request)
            result = coordinate(request, watcher, lambda _: calls)
        else:
            result = run_campaign(request, watcher)
    assert result  # with one rank, this one coordinates
    if result.exit_status > 128:  # all is stored, so the signal may now have its usual effect
        signal.raise_signal(result.exit_status - 128)
    if result.status.state in ("interrupted", "job_limit"):
        raise HpctuneError(f"the campaign was stopped early; {result.status.kb} lets it resume")
    return KnowledgeBase(folder / result.status.kb)


def _calls(function: Function, request: Request) -> Calls:
    if request.workers > 1:
        raise BadInput("calls of a function run one at a time; workers goes with a command")
    if any(is_lazy(function) for is_lazy in _LAZY):
        raise BadInput(
            f"calling {name_of(function)} does not run its body, since it is async or a generator; "
            "tune a function that runs it to its end"
        )
    campaign = request.load()
    values = sample_values(campaign)
    try:
        with suppress(ValueError):  # a compiled function may have no signature
            inspect.signature(function).bind(**values)
    except TypeError as error:
        raise BadInput(
            f"{name_of(function)} is called with each knob and input field by name: {error}"
        ) from None
    goal = campaign.file.goal
    return Calls(function, campaign.own_metrics, bool(goal.minimize or goal.maximize))


@contextmanager
def _logging(progress: bool) -> Iterator[None]:
    """On stderr, unless the caller has set up logging."""
    level, handler = _log.level, logging.StreamHandler()
    if not _log.hasHandlers():
        _log.addHandler(handler)
    _log.setLevel(logging.INFO if progress else logging.WARNING)
    try:
        yield
    finally:
        _log.setLevel(level)
        _log.removeHandler(handler)


def _path(path: StrPath | None) -> Path | None:
    return None if path is None else path_of(path)
