"""Steps that all ranks take together, with rank 0's knobs.

A step's end waits for nobody: a rank that has raised may have left the others inside the step.
"""

import time
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from hpctune.errors import HpctuneError

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm, Request

_T = TypeVar("_T")
# A step's metrics, or None if it was interrupted; and why it failed.
Result: TypeAlias = tuple[dict[str, float] | None, str]

_OF_THE_WORST_RANK = ("time", "max_rss", "memory")
_OF_ALL_RANKS = ("cpu_time", "process_cpu")


class Collective:
    def __init__(self, comm: "Intracomm") -> None:
        self._comm = comm
        self._sending: list[Request] = []
        self._unfiled: tuple[Result, Callable[[Result], None]] | None = None

    def from_first_rank(self, work: Callable[[], _T]) -> _T:
        """Its error is raised on every rank, or the others would wait for ever."""
        if self._comm.rank:
            answer: tuple[_T] | HpctuneError = self._comm.bcast(None)
            if isinstance(answer, HpctuneError):
                raise answer
            return answer[0]
        try:
            self.file_last_step()
            answer = (work(),)
        except Exception as error:
            self._comm.bcast(
                error if isinstance(error, HpctuneError) else HpctuneError(repr(error))
            )
            raise
        self._comm.bcast(answer)
        return answer[0]

    def end_step(self, result: Result, file: Callable[[Result], None]) -> None:
        """Rank 0 files it when it next decides, or closes."""
        if self._comm.rank:
            self._sending = [request for request in self._sending if not request.Test()]
            self._sending.append(self._comm.isend(result, dest=0))
        else:
            self.file_last_step()
            self._unfiled = result, file

    def file_last_step(self, patience: float = float("inf")) -> None:
        if not self._unfiled:
            return
        (own, file), self._unfiled = self._unfiled, None
        results, deadline = [own], time.monotonic() + patience
        for rank in range(1, self._comm.size):
            while not (has_come := self._comm.iprobe(rank)) and time.monotonic() < deadline:
                time.sleep(0)
            # Without a rank's result, only a failure is known to be the step's.
            results.append(
                self._comm.recv(source=rank) if has_come else (own[0] if own[1] else None, "")
            )
        file(_combined(results))


def _combined(results: Sequence[Result]) -> Result:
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
