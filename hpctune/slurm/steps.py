"""Steps that hpctune starts for itself."""

import os
from collections.abc import Mapping

from hpctune.machine import inherited_environment
from hpctune.slurm.allocation import STEP_VARIABLES, TASK_VARIABLES, allocated_nodes
from hpctune.slurm.carried import for_another_job

UNTUNED = {"SLURM_HPCTUNE_OFF": "1"}  # as --no-hpctune, which srun knows only with the plugin
# Users' defaults for srun that would send a step's output elsewhere, or change it.
_REDIRECTING = ("SLURM_LABELIO", "SLURM_STDINMODE", "SLURM_STDOUTMODE", "SLURM_UNBUFFEREDIO")


def on_every_node(name: str) -> list[str]:
    """An srun of one task on each node, with all of its CPUs, that holds up no other step."""
    nodes = allocated_nodes()
    return [
        *("srun", f"--job-name={name}", f"--nodes={nodes}", f"--ntasks={nodes}"),
        # Without --whole and with binding, a task and its children would get one CPU.
        *("--ntasks-per-node=1", "--whole", "--overlap", "--cpu-bind=none"),
        *("--kill-on-bad-exit", "--export=ALL"),
    ]


def untuned_environment() -> dict[str, str]:
    """A campaign's trials must have their own knobs only, even where the site tunes every job."""
    return for_another_job(inherited_environment()) | UNTUNED


def own_step_environment(inherited: Mapping[str, str] = os.environ) -> dict[str, str]:
    return UNTUNED | {
        name: value
        for name, value in inherited.items()
        if not (STEP_VARIABLES.fullmatch(name) or TASK_VARIABLES.fullmatch(name))
        and name not in _REDIRECTING
    }
