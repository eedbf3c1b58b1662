"""Messages between ranks. Nothing here blocks, because a blocked MPI call burns a core."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm, Request


class Mailbox:
    def __init__(self, comm: "Intracomm") -> None:
        self.comm = comm
        self._sending: list[Request] = []

    def send(self, rank: int, kind: str, content: object = None) -> None:
        self._sending.append(self.comm.isend((self.comm.rank, kind, content), dest=rank))

    def receive(self) -> tuple[int, str, Any] | None:
        """The sender, kind and content of a message, if one has arrived."""
        self.is_sending()
        # A probe may only make progress and report the message the next time.
        message = self.comm.improbe() or self.comm.improbe()
        return message.recv() if message else None

    def is_sending(self) -> bool:
        self._sending = [request for request in self._sending if not request.Test()]
        return bool(self._sending)


def pause_after(quiet_seconds: float, longest: float) -> float:
    """How long to sleep between probes: briefly while an answer is likely, then longer."""
    return min(max(quiet_seconds / 20, 0.0002), longest)
