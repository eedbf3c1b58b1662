"""The TUNING options of `run`, `env` and `render`."""

from collections.abc import Collection
from typing import Any

import click

from hpctune.cli.options import input_option, pairs_option, together
from hpctune.launch.layer import Job
from hpctune.launch.threads import POLICIES, ThreadRequest
from hpctune.launch.tuning import Tuning, knowledge_bases, tune
from hpctune.spec.values import Value, from_text

default_option = pairs_option(
    "--default", "defaults", "A placeholder's value if the job runs untuned."
)
all_knobs_option = click.option(
    "--all-knobs", is_flag=True, help="The script passes on $HPCTUNE_KNOB_<name> itself."
)
tuning_options = together(
    [
        click.option(
            "--kb",
            "kbs",
            multiple=True,
            metavar="KB",
            help="A knowledge base. May be repeated.  [default: $HPCTUNE_KB]",
        ),
        input_option,
        default_option,
        all_knobs_option,
        click.option(
            "--policy",
            type=click.Choice(POLICIES),
            help="How OpenMP threads adapt.  [default: auto with no knowledge base or one that "
            "holds thread checks, else off]",
        ),
        click.option(
            "--resize", is_flag=True, help="Declare that any region may run with fewer threads."
        ),
        click.option("--strict", is_flag=True, help="Fail instead of warning."),
    ]
)


def tuning_for(
    placeholders: Collection[str],
    kbs: tuple[str, ...],
    policy: str | None,
    resize: bool,
    strict: bool,
    starts_programs: bool = True,
    **options: Any,
) -> Tuning:
    threads = ThreadRequest(policy, resize) if starts_programs else None
    return tune(knowledge_bases(kbs), job_for(placeholders, **options), strict, threads)


def job_for(
    placeholders: Collection[str], fields: dict[str, str], defaults: dict[str, str], all_knobs: bool
) -> Job:
    values = {name: _list_or_text(text) for name, text in defaults.items()}
    return Job(fields, values, placeholders, all_knobs)


def _list_or_text(text: str) -> Value:
    value = from_text(text)
    return value if isinstance(value, tuple) else text
