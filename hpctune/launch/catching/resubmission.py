"""Keeps a job tuned that submits its own script again. Any other script is left alone."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from hpctune.errors import HpctuneError
from hpctune.launch.delivery.overrides import read_script
from hpctune.launch.exec_command import exec_command
from hpctune.launch.request import Request, TuneRequest
from hpctune.launch.wrapper import COPY_PREFIX, SUBMITTED_PREFIX, submit_script, unwrapped
from hpctune.slurm.commands import ask
from hpctune.slurm.sbatch_line import SbatchLine, parse_sbatch_line


def resubmit(request: TuneRequest, words: Sequence[str]) -> int:
    """In place of `sbatch WORDS`. Returns its exit status."""
    try:
        line = _with_original(parse_sbatch_line(words), request)
    except HpctuneError:  # of which sbatch itself will tell
        _become_sbatch(words)
    path = Path(line.script or "/dev/stdin")
    script = unwrapped(read_script(path)) if line.wrapped is None else ""
    if not script.startswith("#!") or not _is_this_jobs(script, path, request):
        _become_sbatch(words)
    if not request.is_wrapped:
        _become_sbatch([f"--hpctune-tune={shlex.join(request.options)}", *words])
    if line.script is None:
        return submit_script(Request(tune=request), line, script, "sbatch", None)
    if path.name.startswith(COPY_PREFIX):  # `sbatch $0`, which would have named Slurm's copy
        return submit_script(Request(tune=request), line, script, "slurm_script", None)
    return submit_script(Request(tune=request), line, script, path.name, path.absolute())


def _with_original(line: SbatchLine, request: TuneRequest) -> SbatchLine:
    """`scontrol show job` names the wrapper's file, which is gone."""
    is_gone = Path(line.script or "").name.startswith(SUBMITTED_PREFIX) and request.script
    return replace(line, script=request.script) if is_gone else line


def _is_this_jobs(script: str, path: Path, request: TuneRequest) -> bool:
    """By its text, or by its place, since a script may edit itself for the next job."""
    if script == unwrapped(read_script(Path(request.slurms_copy))):
        return True
    with suppress(HpctuneError, OSError):
        if request.is_wrapped:
            return path.samefile(request.script)
        shown = ask("scontrol", "show", "job", os.environ.get("SLURM_JOB_ID", "0"))
        return bool(re.search(rf"(?m)^ *Command={re.escape(str(path.resolve()))}( |$)", shown))
    return False


def _become_sbatch(words: Sequence[str]) -> NoReturn:
    exec_command(["sbatch", *words], {})
