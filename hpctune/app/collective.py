"""Steps that all ranks take together, with rank 0's knobs."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from hpctune.errors import HpctuneError

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

_T = TypeVar("_T")
# A step's metrics, or None if it was interrupted; and why it failed.
Result: TypeAlias = tuple[dict[str, float] | None, str]

_OF_THE_WORST_RANK = ("time", "max_rss", "memory")
_OF_ALL_RANKS = ("cpu_time", "process_cpu")


def from_first_rank(comm: "Intracomm", work: Callable[[], _T]) -> _T:
    """Its error is raised on every rank, or the others would wait for ever."""
    outcome: tuple[_T] | HpctuneError | None = None
    if comm.rank == 0:
        try:
            outcome = (work(),)
        except HpctuneError as error:
            outcome = error
    shared: tuple[_T] | HpctuneError = comm.bcast(outcome)
    if isinstance(shared, HpctuneError):
        raise shared
    return shared[0]


def combined(results: Sequence[Result]) -> Result:
    """As one step: the slowest rank's time, all ranks' items, and the mean of the rest."""
    every = [metrics for metrics, _ in results if metrics is not None]
    if len(every) < len(results):
        return None, ""
    together = {}
    for name in dict.fromkeys(name for metrics in every for name in metrics):
        values = [metrics[name] for metrics in every if name in metrics]
        join = max if name in _OF_THE_WORST_RANK else sum if name in _OF_ALL_RANKS else fmean
        together[name] = join(values)
    items = sum(metrics["throughput"] * metrics["time"] for metrics in every)
    together["throughput"] = (
        items / together["time"] if together["time"] else together["throughput"]
    )
    failures = (f"on rank {rank}, {why}" for rank, (_, why) in enumerate(results) if why)
    return together, next(failures, "")
