"""Finds out, by trying, how this node's kernel can confine a trial."""

import subprocess
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

from hpctune.errors import HpctuneError
from hpctune.execution.confinement.view import WRAPPER, Mechanisms, View
from hpctune.machine import host_name
from hpctune.spec.schema import ConfineTable

_BEST_FIRST = (Mechanisms(True, True), Mechanisms(True, False), Mechanisms(False, True))
_NOT_BUILT = "hpctune was installed without a C compiler, so it lacks the wrapper that does that"


def mechanisms_for(table: ConfineTable) -> Mechanisms:
    mechanisms, reason = available()
    if reason and not (table.trust and WRAPPER.exists()):
        raise HpctuneError(reason)
    return mechanisms


def why_unconfined() -> str:
    """Nothing, if the kernel can confine a trial."""
    return available()[1]


@cache
def available() -> tuple[Mechanisms, str]:
    """The best that work, or why none does."""
    problems = [] if WRAPPER.exists() else [_NOT_BUILT]
    for mechanisms in () if problems else _BEST_FIRST:
        if not (problem := _problem_with(mechanisms)):
            return mechanisms, ""
        problems.append(problem.removeprefix("hpctune cannot confine the trial: "))
    causes = "; ".join(dict.fromkeys(problems))
    return Mechanisms(), f"trials on {host_name()} cannot be kept from changing files ({causes})"


def _problem_with(mechanisms: Mechanisms) -> str:
    script = "echo >>../beside; echo >>linked; echo >new"
    script += " && test ! -L linked" * mechanisms.has_filter
    try:
        with tempfile.TemporaryDirectory(prefix="hpctune-probe-") as temporary:
            files = [Path(temporary, "job", "linked"), Path(temporary, "beside")]
            files[0].parent.mkdir()
            files[1].touch()
            files[0].symlink_to(files[1])  # which stays a link in the view
            table = ConfineTable(folder=str(files[0].parent))
            with closing(View(table, mechanisms, Path(temporary, "trials"))) as view:
                ran = subprocess.run(
                    view.around(["/bin/sh", "-c", script]), env={}, capture_output=True, text=True
                )
            if any(file.stat().st_size for file in files):
                return "a file was changed all the same"
    except (HpctuneError, OSError) as error:
        return str(error)
    return (ran.stderr.strip().rpartition("\n")[2] or "a test failed") if ran.returncode else ""
