"""The TUNING options of `run`, `env` and `render`."""

from collections.abc import Collection

import click

from hpctune.cli.options import input_option, pairs_option, together
from hpctune.launch.layer import Job
from hpctune.launch.tuning import Tuning, knowledge_bases, tune
from hpctune.spec.values import Value, from_text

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
        pairs_option("--default", "defaults", "A placeholder's value if the job runs untuned."),
        click.option(
            "--all-knobs", is_flag=True, help="The script passes on $HPCTUNE_KNOB_<name> itself."
        ),
        click.option("--strict", is_flag=True, help="Fail instead of warning."),
    ]
)


def tuning_for(
    placeholders: Collection[str],
    kbs: tuple[str, ...],
    fields: dict[str, str],
    defaults: dict[str, str],
    all_knobs: bool,
    strict: bool,
) -> Tuning:
    values = {name: _list_or_text(text) for name, text in defaults.items()}
    return tune(knowledge_bases(kbs), Job(fields, values, placeholders, all_knobs), strict)


def _list_or_text(text: str) -> Value:
    value = from_text(text)
    return value if isinstance(value, tuple) else text
