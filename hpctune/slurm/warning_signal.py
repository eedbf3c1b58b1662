"""When Slurm warns this job of its time limit, as `sbatch --signal` asks."""

import os
import re
from contextlib import suppress

from hpctune.slurm.allocation import current_job
from hpctune.slurm.backend import Unanswered
from hpctune.slurm.commands import ask
from hpctune.slurm.sbatch_line import directive_lines

_DEFAULT_SECONDS = 60
_EARLY_SECONDS = 60  # by which sbatch(1) lets the signal come early
_DIRECTIVE = re.compile(r"""#SBATCH(?:\s[^#]*)?\s--signal[=\s]\s*["']?([\w:@]+)""")


def earliest_warning() -> int:
    """The seconds before the limit, or 0. Slurm does not tell what sbatch's own line asked for."""
    if not (job := current_job()):
        return 0
    if not (asked := os.environ.get("SBATCH_SIGNAL", "")):
        with suppress(Unanswered):  # as for a job of salloc
            script = ask("scontrol", "write", "batch_script", job.id, "-")
            found = filter(None, map(_DIRECTIVE.match, directive_lines(script.splitlines())))
            asked = ["", *(each[1] for each in found)][-1]
    if not asked:
        return 0
    seconds = asked.partition("@")[2]
    return (int(seconds) if seconds.isdecimal() else _DEFAULT_SECONDS) + _EARLY_SECONDS
