"""Options that several commands share."""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from hpctune.errors import likeliest

_Command = TypeVar("_Command", bound=Callable[..., Any])

# hpctune's own errors about a path say more than click's, and a tuned job must not fail on one.
PATH = click.Path(path_type=Path, readable=False)


class _Word(click.Path):
    """Any text, which the shell completes as a file's name. The file system is not asked."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value


WORD = _Word()


class OneOf(click.Choice[str]):
    def get_invalid_choice_message(self, value: Any, ctx: click.Context | None) -> str:
        close = likeliest(value, self.choices)
        suggestion = f" Did you mean '{close}'?" if close else ""
        return super().get_invalid_choice_message(value, ctx) + suggestion


def _pairs(_: click.Context, __: click.Parameter, texts: Sequence[str]) -> dict[str, str]:
    pairs = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or not name:
            raise click.BadParameter(f"'{text}' is not NAME=VALUE")
        pairs[name] = value
    return pairs


def node_counts(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> list[int]:
    words = [word.strip() for text in texts for word in text.split(",")]
    for word in (word for word in words if not re.fullmatch("[0-9]{1,9}", word)):
        raise click.BadParameter(f"'{word}' is not a number of nodes; write them as in 16,32")
    return list(map(int, words))


def pairs_option(flag: str, name: str, help: str) -> Callable[[_Command], _Command]:
    return click.option(flag, name, multiple=True, metavar="K=V", callback=_pairs, help=help)


def objective_option(flag: str, help: str) -> Callable[[_Command], _Command]:
    def objectives(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> object:
        return texts[0] if len(texts) == 1 else texts or None

    return click.option(flag, multiple=True, metavar="EXPRESSION", callback=objectives, help=help)


def kbs_option(help: str) -> Callable[[_Command], _Command]:
    return click.option("--kb", "kbs", type=WORD, multiple=True, metavar="KB", help=help)


def words_argument(metavar: str, required: bool = False) -> Callable[[_Command], _Command]:
    """The words of another program."""
    return click.argument("words", type=WORD, metavar=metavar, nargs=-1, required=required)


def together(options: Collection[Callable[[Any], Any]]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for option in reversed(list(options)):
            command = option(command)
        return command

    return decorate


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
input_option = pairs_option("--input", "fields", "A field of the input. May be repeated.")
job_kind_option = click.option(
    "--job-kind",
    type=click.IntRange(1),
    default=1,
    metavar="N",
    help="Of the programs and allocations that `tune` has tried.  [default: 1, the latest]",
)
kb_option = click.option("--kb", type=PATH, help="The knowledge base.  [default: NAME.h5]")
retry_option = click.option("--retry-failed", is_flag=True, help="Try failed configurations again.")
all_nodes_option = click.option(
    "--all-nodes", is_flag=True, help="In a Slurm job, start a rank on each node."
)
as_job_option = click.option("--as-job", is_flag=True, hidden=True)  # in a job that runs trials
campaign_options = together(
    [
        click.argument("file", type=PATH),
        kb_option,
        click.option(
            "--workers",
            type=click.IntRange(1, 4096),
            default=1,
            metavar="N",
            help="Trials at a time on each node.  [default: 1]",
        ),
        retry_option,
    ]
)
