"""Whether this process is one of several MPI ranks, told without importing MPI."""

import ctypes
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from hpctune.errors import BadInput, HpctuneError
from hpctune.machine import inherited_environment
from hpctune.slurm.allocation import STEP_VARIABLES, current_job, step_tasks
from hpctune.slurm.carried import for_another_job
from hpctune.slurm.steps import untuned_environment

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

NO_MPI = "Load the MPI module that your site uses, or install hpctune with its mpich extra"

_log = logging.getLogger(__name__)
_M_PERTURB = -6
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE")
_RANK_VARIABLES = re.compile(
    r"(PMI|PMIX|HYDRA|HYDI|PRTE|ORTE)_.*|OMPI_(?!ALLOW_RUN_AS_ROOT).*|MPI_LOCAL.*"
    r"|MPIR_CVAR_CH3_INTERFACE_HOSTNAME"
)


def launched_ranks() -> int:
    """How many copies of this process a launcher started."""
    for variable in _SIZE_VARIABLES:
        if variable in os.environ:
            return int(os.environ[variable])
    return step_tasks()


def join_world(expected: int) -> "Intracomm":
    """Start MPI, and make sure that the ranks have found each other."""
    try:
        import mpi4py

        mpi4py.rc(initialize=False, finalize=True)
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise HpctuneError(f"cannot load MPI ({str(error).splitlines()[0]}). {NO_MPI}") from None
    library = MPI.get_vendor()[0]
    remedy = (
        f"mpi4py uses {library}. Start it with that library's mpiexec, with `srun --mpi=pmi2` for "
        "MPICH or `srun --mpi=pmix` for Open MPI, or let `hpctune campaign submit` or "
        "`campaign run --all-nodes` find a way"
    )
    # A mismatch may abort inside MPI_Init, after which nothing can be said.
    if (library == "Open MPI") != ("PMIX_RANK" in os.environ) and is_first_rank():
        _log.warning("this launcher may not suit the MPI library: %s", remedy)
    with _zeroed_allocations():
        MPI.Init_thread(MPI.THREAD_FUNNELED)
    if MPI.COMM_WORLD.size != expected:
        raise BadInput(f"{expected} ranks were started, but each one thinks it is alone: {remedy}")
    return MPI.COMM_WORLD


@contextmanager
def _zeroed_allocations() -> Iterator[None]:
    """MPICH sends its address with uninitialised padding, and compresses only zeros.

    Leftovers in the heap can make it too long for Slurm's PMI-2 plugin, and MPI_Init then fails.
    """
    mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)  # only glibc has it
    mallopt(_M_PERTURB, 0xFF)  # fills new blocks with this byte's complement
    try:
        yield
    finally:
        mallopt(_M_PERTURB, 0)


def is_first_rank() -> bool:
    ranks = (os.environ.get(name) for name in ("PMIX_RANK", "PMI_RANK", "SLURM_PROCID"))
    return next(filter(None, ranks), "0") == "0"


def environment_outside_world() -> dict[str, str]:
    """For trials: an MPI program that inherits a rank's variables fails, or ends the step."""
    return {
        name: value
        for name, value in _inherited_by_trials().items()
        if not (_RANK_VARIABLES.fullmatch(name) or STEP_VARIABLES.fullmatch(name))
    }


def environment_for_trials() -> dict[str, str]:
    """Of a campaign without ranks. It may still be a task, as under `srun --pty`."""
    job = current_job()
    if launched_ranks() == 1 and not (job and job.step):
        return _inherited_by_trials()
    kept = {name: os.environ[name] for name in ["SLURM_MPI_TYPE"] if name in os.environ}
    return environment_outside_world() | kept


def _inherited_by_trials() -> dict[str, str]:
    return untuned_environment() if current_job() else for_another_job(inherited_environment())


def abort_at_exit() -> None:
    """With a rank gone, MPI_Finalize would wait for ever."""
    from mpi4py.run import set_abort_status

    set_abort_status(1)
