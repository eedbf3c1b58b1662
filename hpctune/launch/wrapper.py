"""Submits an existing job script so that it runs tuned, with no plugin."""

import logging
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from hpctune.errors import BadInput, blame
from hpctune.launch.delivery.overrides import OverrideFinder
from hpctune.launch.exec_command import run_command
from hpctune.launch.request import WRAPPER_VARIABLE, Request
from hpctune.machine import inherited_environment
from hpctune.slurm.carried import for_another_job
from hpctune.slurm.sbatch_line import SbatchLine, directive_lines, parse_sbatch_line, read_script

HELPER_SECONDS = 30
SUBMITTED_PREFIX, COPY_PREFIX = ".hpctune-", "hpctune-job-"
# The job's copy is unlinked at once, unless it looks for itself, or csh would close its descriptor.
_NEEDS_ITS_FILE = re.compile(r"\A#!.*\bt?csh\b|\$\{?0|BASH_SOURCE|__file__|argv\[0\]")
_log = logging.getLogger(__name__)

# Ends by replacing itself with the user's interpreter, so signals and the exit status are the
# script's own. bash, because other shells drop exported functions such as `module`; -p, so that
# it reads no start-up file. Where no copy can be made, a pipe holds the script.
_PRELUDE = """\
unset SLURM_WRAPPED_BY_HPCTUNE
export {variable}={request}
if _hpctune_env=$(SLURM_HPCTUNE_SCRIPT=$0 SLURM_TASK_PID=$$ command -p timeout -s KILL {seconds} \\
    {python} -E -P -m hpctune plugin --shell --timeout {seconds} </dev/null); then
  eval "$_hpctune_env"
elif {strict}; then
  exit 1
else
  echo "hpctune: warning: hpctune is missing on this node, failed or hung; running untuned" >&2
fi
for _hpctune_folder in "${{TMPDIR:-/tmp}}" /tmp /dev/shm .; do
  _hpctune_copy=$(command -p mktemp "$_hpctune_folder/{copy_prefix}XXXXXX") &&
    command -p tail -n +{first_line} "$0" >"$_hpctune_copy" && break
  command -p rm -f "$_hpctune_copy"
  _hpctune_copy=
done 2>/dev/null
if [[ ! $_hpctune_copy ]]; then
  mapfile -s $(({first_line} - 1)) _hpctune_lines <"$0" || exit 1
  exec {interpreter} <(printf %s "${{_hpctune_lines[@]}}") "$@"
fi
command -p chmod 500 "$_hpctune_copy" 2>/dev/null
if {unlinks} && {{ exec 213<"$_hpctune_copy"; }} 2>/dev/null && [[ -r /proc/$$/fd/213 ]]; then
  command -p rm -f "$_hpctune_copy" 2>/dev/null
  _hpctune_copy=/proc/$$/fd/213
fi
exec {interpreter} "$_hpctune_copy" "$@"
"""


def submit_tuned(request: Request, words: Sequence[str]) -> int:
    """Returns sbatch's exit status."""
    line = parse_sbatch_line(words)
    script, name, path = read_script(line)
    return submit_script(request, line, unwrapped(script), name, path)


def submit_script(
    request: Request, line: SbatchLine, script: str, name: str, path: Path | None
) -> int:
    _warn_of_doubts(request, script)
    if tune := request.tune:
        tune = msgspec.structs.replace(tune, is_wrapped=True, script=str(path or tune.script))
    request = msgspec.structs.replace(
        request, kbs=tuple(str(Path(kb).absolute()) for kb in request.kbs), tune=tune
    )
    with blame(line.script or "the script"):
        wrapped = wrap(script, name, request)
    # Beside the original if possible: scripts find their folder from `scontrol show job`.
    folder = path.parent if path and os.access(path.parent, os.W_OK) else None
    with tempfile.NamedTemporaryFile(prefix=SUBMITTED_PREFIX, dir=folder) as file:
        file.write(os.fsencode(wrapped))
        file.flush()
        env = for_another_job(inherited_environment()) | {"SLURM_WRAPPED_BY_HPCTUNE": "1"}
        return run_command(["sbatch", *line.options, file.name, *line.arguments], env)


def wrap(script: str, name: str, request: Request) -> str:
    first, *lines = script.split("\n")
    if not re.match(r"#!\s*\S", first):
        raise BadInput("its first line must start with #! and name an interpreter")
    if "\r\n" in script:
        raise BadInput("it has Windows line ends, which sbatch refuses")
    interpreter = first[2:].strip().split(maxsplit=1)  # as Linux reads it: one argument at most
    header = directive_lines(lines)  # of which later ones override
    if not re.search(r"(?m)^#(PBS\s+-N|BSUB\s+-J)", script):
        escaped = re.sub(r'(["\\])', r"\\\1", " ".join(name.splitlines()))
        header.insert(0, f'#SBATCH --job-name="{escaped}"')
    start = "\n".join(["#!/bin/bash -p", *header, ""])
    prelude = _PRELUDE.format(
        variable=WRAPPER_VARIABLE,
        request=shlex.quote(msgspec.json.encode(request).decode()),
        copy_prefix=COPY_PREFIX,
        seconds=HELPER_SECONDS,
        python=shlex.quote(sys.executable),
        strict=str(request.strict).lower(),
        first_line=start.count("\n") + _PRELUDE.count("\n") + 1,
        unlinks="false" if _NEEDS_ITS_FILE.search(script) else "true",
        interpreter=shlex.join(interpreter),
    )
    return start + prelude + script


def unwrapped(script: str) -> str:
    """The user's own script, whether or not it was wrapped."""
    return script.partition(_PRELUDE.rpartition("}")[2])[2] or script


def _warn_of_doubts(request: Request, script: str) -> None:
    """Now, since the job may wait for days."""
    for kb in request.kbs:
        from hpctune.knowledge.storage.points_file import read_points_if_any  # which is slow

        try:
            points = read_points_if_any(Path(kb))
        except BadInput as error:
            _log.warning(
                "%s; if that is still so when the job starts, it is not tuned from it", error
            )
            continue
        finder = OverrideFinder(dict.fromkeys(points.summary.env if points else ()), os.environ)
        finder.scan(script, "the script")
        for override in finder.found.values():
            _log.warning("%s", override)
