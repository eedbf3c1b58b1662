"""What `{launch}` stands for: a launcher with its sizes."""

import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hpctune.errors import BadInput
from hpctune.spec.trial.commands import Words
from hpctune.spec.trial.resources import Size
from hpctune.spec.trial.sizes import SIZE_KEYS
from hpctune.spec.values import Value

LAUNCHER_NAMES = (*SIZE_KEYS, "hosts")
# Open MPI would bind each task to one core, threads and all.
_UNBOUND = ("OMPI_MCA_hwloc_base_binding_policy", "PRTE_MCA_hwloc_default_binding_policy")


def launch_words(
    launcher: Words | None,
    size: Size,
    values: Mapping[str, Value],
    *,
    in_slurm: bool,
    hosts: Sequence[str] = (),
    search_path: str | None = None,
) -> list[str]:
    """`hosts` are the nodes that a trial has to itself."""
    if launcher:
        sizes = {key: getattr(size, key) or 0 for key in SIZE_KEYS if size.tasks or key != "tasks"}
        values = {**values, **sizes, "hosts": ",".join(hosts or ["localhost"])}
        for name in sorted(launcher.needed - values.keys()):
            raise BadInput(f"the launcher's {{{name}}} has no value; give --default {name}=...")
        program, *options = launcher.arguments(values) or [""]
    else:
        program, options = "srun" if in_slurm else default_mpiexec(search_path), []

    if Path(program).name == "srun":  # the user's options come last, and so override these
        # --overlap, since these nodes are the trial's alone, whatever step is still ending there.
        placing = [f"--nodelist={','.join(hosts)}", "--overlap", "--exact"] if hosts else []
        sized = replace(size, nodes=size.nodes if in_slurm else 0).slurm_options()
        return [program, *sized, *placing, "--kill-on-bad-exit", "--export=ALL", *options]
    is_sized = {"-n", "-np", "--np"} & set(options) or (launcher and "tasks" in launcher.names)
    count = ["-n", str(size.tasks)] if is_mpiexec(program) and size.tasks and not is_sized else []
    return [program, *options, *count]


def is_mpiexec(program: str) -> bool:
    return Path(program).name.startswith(("mpiexec", "mpirun"))


def launch_variables(size: Size, inherited: Mapping[str, str]) -> dict[str, str]:
    return {name: "none" for name in _UNBOUND if size.cpus > 1 and name not in inherited}


def default_mpiexec(search_path: str | None) -> str:
    """The one on PATH, or else that of hpctune's own `mpich` extra."""
    own = shutil.which("mpiexec", path=Path(sys.executable).parent)
    return own if own and not shutil.which("mpiexec", path=search_path) else "mpiexec"
