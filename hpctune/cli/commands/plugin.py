"""The helper that the SPANK plugin and the scripts of `hpctune sbatch` call."""

import gc
import logging
import os
import shlex

import click

from hpctune.cli.output.streams import message_line
from hpctune.errors import BadInput
from hpctune.launch.request import TuneRequest, job_request
from hpctune.launch.whole_job import items_for
from hpctune.slurm.carried import PREFIX, tuned
from hpctune.slurm.exporting import exporting

GREETING = "hpctune answer 1"  # see spank_plugin/helper.h
_CATCHING = f"{PREFIX}CATCHING"  # tells a step that its script has taken the option

_log = logging.getLogger("hpctune")


class _Collected(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(f"#{message_line(record)[:4000]}".replace("\0", " "))


@click.command("plugin", hidden=True)
@click.option("--timeout", type=float, default=10, metavar="SECONDS", help="The time it may take.")
@click.option("--shell", is_flag=True, help="Print commands for bash, and messages to stderr.")
def command(timeout: float, shell: bool) -> None:
    """Tune the job that this runs in, as its options ask.

    \b
    Example:
      eval "$(hpctune plugin --shell)"
    """
    gc.disable()  # a step is waiting, so even rare collections count
    inherited, messages = dict(os.environ), _Collected()
    if not shell:
        _log.handlers = [messages]
    items: list[str] = []
    for_script: dict[str, str] = {}
    try:
        request = job_request()
        if request and not request.only_tunes:
            items, for_script = items_for(request, timeout, has_plugin=not shell)
        if request and request.tune:
            # The plugin adds the items after these variables, and the shell before.
            env = tuned(inherited, items, "") if shell else inherited
            for_script |= _catching(request.tune, env, is_for_script=shell)
    except BadInput as error:
        _log.warning("%s; running untuned", error)
    if shell:
        answer = _as_commands(inherited, items, for_script)
    else:
        items += (f"!{name}={value}" for name, value in for_script.items())
        answer = "".join(f"{line}\0" for line in [GREETING, *messages.lines, *items, ""])
    click.echo(os.fsencode(answer), nl=False)


def _catching(request: TuneRequest, env: dict[str, str], is_for_script: bool) -> dict[str, str]:
    from hpctune.cli.catching import catching_variables

    if is_for_script or env.get(f"{PREFIX}SCRIPT", "").endswith("/slurm_script"):
        return catching_variables(request, env) | {_CATCHING: "1"}
    if _CATCHING not in env:
        _log.warning("--hpctune-tune is for a batch script; write `hpctune tune -- srun ...`")
    return {}


def _as_commands(inherited: dict[str, str], items: list[str], for_script: dict[str, str]) -> str:
    env = tuned(inherited, items, inherited["SLURM_JOB_ID"])
    env |= exporting([item.partition("=")[0].removesuffix("+") for item in items], env) | for_script
    changed = {name: value for name, value in env.items() if inherited.get(name) != value}
    return "".join(
        [f"unset {name}\n" for name in inherited.keys() - env.keys()]
        + [f"export {name}={shlex.quote(value)}\n" for name, value in changed.items()]
    )
