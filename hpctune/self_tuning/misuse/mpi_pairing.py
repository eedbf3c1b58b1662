"""Whether an MPI library can find its other ranks through what the launcher offers."""

import re
from collections.abc import Collection

PMI, PMIX = "PMI", "PMIx"
_MPICH = re.compile(r"libmpich\.so|libmpi\.so\.12\b")  # MVAPICH's and Intel's too
_OPEN_MPI = re.compile(r"libopen-pal")
_ASKS_ELSEWHERE = re.compile(r"libpmi2?\.|libslurm|libpals|cray")


def protocol_of(libraries: Collection[str]) -> tuple[str, str] | None:
    """The MPI's name and the only protocol that it speaks. None if that is not certain."""

    def has(pattern: str | re.Pattern[str]) -> bool:
        return any(re.search(pattern, name) for name in libraries)

    if has(_ASKS_ELSEWHERE):
        return None
    if has(_MPICH):
        return None if has("libpmix") else ("an MPI of MPICH's family", PMI)
    return ("Open MPI", PMIX) if has(_OPEN_MPI) else None


def remedy(launcher: str, protocol: str) -> str:
    own = "the mpirun of the MPI that it was built with"
    if launcher == "srun":
        return f"Write `srun --mpi={'pmi2' if protocol == PMI else 'pmix'}`, or start it with {own}"
    return f"Load that MPI's module, so that {launcher} is {own}"
