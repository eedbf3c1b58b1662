"""A list of trials, and one trial in full, for people and as JSON."""

import logging
import re
import shlex
import time
from collections.abc import Iterable, Sequence
from typing import Any

import click

from hpctune.cli.output.printing import print_json, print_rows, table
from hpctune.execution.program_error import headline
from hpctune.exploration.failures import error_of
from hpctune.interop.measurements.export import observation_fields
from hpctune.knowledge.records import IMPORTED, Observation, Summary
from hpctune.knowledge.selection.wording import quantity
from hpctune.knowledge.short_trials import PROJECTED
from hpctune.knowledge.trial_list import ListedTrial
from hpctune.spec.trial.transcript import Transcript
from hpctune.spec.values import describe

_log = logging.getLogger(__name__)
_STREAMS = ("stdout", "stderr")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_trials(
    trials: Sequence[ListedTrial], summary: Summary, with_set_aside: bool, as_json: bool
) -> None:
    shown = [trial for trial in trials if with_set_aside or not trial.is_set_aside]
    if as_json:
        print_json([_fields(trial) for trial in shown])
        return
    used = summary.goal.plain_names()
    metrics = [name for name in summary.metrics if name in used] or summary.metrics[:1]
    rows = [("trial", "status", "phase", "host", "input", "knobs", "result")]
    for number, o, is_set_aside in shown:
        values = describe(o.input), describe(o.knobs)
        status = o.status + " (set aside)" * is_set_aside
        rows.append((str(number), status, _phase(o), o.host, *values, _result(o, metrics)))
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    click.echo(_harmless(table(list(zip(*columns, strict=True)))) if shown else "no trials")
    if hidden := len(trials) - len(shown):
        _log.info("%d more were set aside; --all lists them", hidden)


def print_trial(trial: ListedTrial, as_json: bool) -> None:
    number, o, is_set_aside = trial
    transcript = o.transcript or Transcript()
    output = {name: each.text() for name, each in zip(_STREAMS, transcript.streams, strict=False)}
    if as_json:
        print_json(_fields(trial) | {"env": transcript.env} | dict.fromkeys(_STREAMS) | output)
        return
    finished = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(o.time))
    variables = [f"{name}={shlex.quote(value)}" for name, value in transcript.env.items()]
    rows = [
        ("trial", f"{number}, with the id {o.id}" + "; set aside" * is_set_aside),
        ("status", o.status + f": {o.reason}" * bool(o.reason)),
        ("phase", _phase(o)),
        ("finished", finished if o.revision != IMPORTED else ""),
        ("host", ",".join(o.nodes) or o.host),
        ("input", describe(o.input)),
        ("knobs", describe(o.knobs)),
        ("metrics", _metrics(o, o.metrics) if o.status == "ok" else ""),
        ("command", transcript.command),
        *(("" if at else "env", text) for at, text in enumerate(variables)),
        ("folder", o.trial_dir),
        ("output", "" if output or o.log else "not kept"),
    ]
    print_rows((label, _harmless(text)) for label, text in rows)
    sections = output or {"end of the output": o.log}
    for title, text in ({"error": _error(o)} | sections).items():
        if text.strip():
            click.echo(f"\n--- {title}\n{_harmless(text).rstrip()}")


def _fields(trial: ListedTrial) -> dict[str, Any]:
    o = trial.observation
    command = o.transcript and o.transcript.command
    more = {"set_aside": trial.is_set_aside, "command": command or None, "error": _error(o) or None}
    return {"trial": trial.number} | observation_fields(o) | more


def _error(observation: Observation) -> str:
    return error_of(observation) if observation.has_failed else ""


def _phase(observation: Observation) -> str:
    return "imported" if observation.revision == IMPORTED else observation.phase


def _result(observation: Observation, metrics: Iterable[str]) -> str:
    if observation.status == "ok":
        return _metrics(observation, metrics) or _metrics(observation, observation.metrics)
    parts = (" ".join(observation.reason.split()), headline(_error(observation)))
    return ": ".join(filter(None, parts))


def _metrics(observation: Observation, names: Iterable[str]) -> str:
    projected = observation.stretch and observation.stretch.time_interval
    return ", ".join(
        "projected " * bool(projected and name in PROJECTED)
        + f"{name} {quantity(name, observation.metrics[name])}"
        for name in names
        if name in observation.metrics
    )


def _harmless(text: str) -> str:
    """What a program printed, perhaps a colleague's, must not steer this terminal."""
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n"))
