"""Tunes a whole job or step, for the plugin and for `hpctune sbatch`."""

import os
from pathlib import Path

from hpctune.guard.isolation import isolate_libraries
from hpctune.launch.containers import PRELOAD_LISTS
from hpctune.launch.delivery.overrides import read_script
from hpctune.launch.delivery.scripts import through_batch_script
from hpctune.launch.request import Request
from hpctune.launch.survey import Survey
from hpctune.launch.thread_options import thread_options
from hpctune.slurm.allocation import is_on_allocated_node
from hpctune.slurm.carried import PREFIX, untuned

_LISTS = ("LD_PRELOAD", "LD_LIBRARY_PATH", "ASAN_OPTIONS", *PRELOAD_LISTS)


def items_for(
    request: Request, seconds: float, has_plugin: bool
) -> tuple[list[str], dict[str, str]]:
    """What `hpctune env` would print, as the items that `slurm.carried` describes, and
    the variables for the batch script alone."""
    plain = untuned(os.environ)
    _replace_environment(plain)
    survey = Survey(seconds * 0.6, is_on_allocated_node()) if request.kbs else None
    # Only now, so that h5py loads while the nodes answer.
    from hpctune.launch.tuning import tune
    from hpctune.launch.wrapper import unwrapped

    # Each task extends its own lists, which under --export are not those of this process.
    # Of those for containers, it matters only under which name the user has one.
    emptied = {name: "" for name in PRELOAD_LISTS if name in plain}
    _replace_environment({n: value for n, value in plain.items() if n not in _LISTS} | emptied)
    script = plain.get(f"{PREFIX}SCRIPT")
    text = unwrapped(read_script(Path(script))) if script else ""
    options = thread_options(_calling_srun() if has_plugin else (), text, restores=has_plugin)
    tuning = tune(request, node_type=survey.node_type if survey else None, options=options)
    if request.record:
        from hpctune.launch.recording import record_whole_job

        record_whole_job(request, tuning)
    items = [
        f"{name}{'+' if name in _LISTS and name not in tuning.stored else ''}={value}"
        for name, value in tuning.env.items()
    ]
    if not script:
        return items, {}
    return items, through_batch_script(text, tuning.campaigns_env, plain | tuning.env, has_plugin)


def _calling_srun() -> list[str]:
    """Its words, if the plugin asks from within srun. The plugin's helper leads a session."""
    try:
        parent = Path(f"/proc/{os.getsid(0)}/stat").read_bytes().rpartition(b")")[2].split()[1]
        words = os.fsdecode(Path(f"/proc/{int(parent)}/cmdline").read_bytes()).split("\0")
    except OSError:
        return []
    return words if Path(words[0]).name == "srun" else []


def _replace_environment(variables: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(variables)
    isolate_libraries()
