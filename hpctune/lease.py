"""A claim on shared storage that needs no locks and ends with its owner.

Claims are numbered files in a folder, and the highest number holds the lease. To take over,
link the next number into place: of several processes that try, `link` lets exactly one succeed.
"""

import os
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

import msgspec

from hpctune.machine import host_name
from hpctune.slurm.allocation import Job, current_job
from hpctune.slurm.client import has_ended

RENEW_SECONDS = 15
EXPIRY_SECONDS = 120  # for an owner on another machine, about whom Slurm knows nothing
_SLURM_QUERY_INTERVAL = 60
_RELEASED = 0  # as a claim's modification time, which can be set on a full disk too


class Owner(msgspec.Struct, frozen=True):
    host: str
    pid: int
    process_table: str  # equal for processes that can see each other
    started: str | None
    job: Job | None

    def __str__(self) -> str:
        where = f"process {self.pid} on {self.host}"
        return f"{where} (Slurm job {self.job.id})" if self.job else where


class Lease:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._claim: Path | None = None
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, daemon=True)
        self._next_slurm_query = 0.0

    def holder(self) -> Owner | None:
        return self._live_owner(self._highest())

    @property
    def number(self) -> int:
        """How many have held it, this one included."""
        return int(self._claim.name) if self._claim else 0

    def acquire(self) -> Owner | None:
        """Take the lease and return None, or return who holds it."""
        self._folder.mkdir(parents=True, exist_ok=True)
        while True:
            highest = self._highest()
            if owner := self._live_owner(highest):
                return owner
            claim = self._folder / str(highest + 1)
            # A slow process may link a number that was used and cleared away meanwhile.
            if self._link(claim) and self._highest() == highest + 1:
                break
        (self._folder / str(highest)).unlink(missing_ok=True)
        self._claim = claim
        self._renewer.start()
        return None

    def release(self) -> None:
        if self._claim:
            self._released.set()
            self._renewer.join()
            with suppress(OSError):
                os.utime(self._claim, (_RELEASED, _RELEASED))

    def _highest(self) -> int:
        names = [path.name for path in self._folder.glob("[0-9]*")]
        return max((int(name) for name in names if name.isdigit()), default=0)

    def _link(self, claim: Path) -> bool:
        pid = os.getpid()
        owner = Owner(host_name(), pid, _process_table(), _start_time(pid), current_job())
        draft = self._folder / f"draft-{uuid.uuid4().hex}"
        try:
            draft.write_bytes(msgspec.json.encode(owner))
            os.link(draft, claim)
        except FileExistsError:
            return False
        finally:
            draft.unlink(missing_ok=True)
        return True

    def _live_owner(self, number: int) -> Owner | None:
        try:
            # Opening the file makes NFS fetch its attributes afresh.
            with (self._folder / str(number)).open("rb") as claim:
                renewed = os.fstat(claim.fileno()).st_mtime
                owner = msgspec.json.decode(claim.read(), type=Owner)
        except (FileNotFoundError, msgspec.DecodeError):
            return None
        if renewed == _RELEASED:
            return None
        if owner.process_table == _process_table():
            return owner if _start_time(owner.pid) == owner.started else None
        if time.time() - renewed > EXPIRY_SECONDS:
            return None
        if owner.job and time.monotonic() >= self._next_slurm_query:
            if has_ended(owner.job):
                return None
            self._next_slurm_query = time.monotonic() + _SLURM_QUERY_INTERVAL
        return owner

    def _renew(self) -> None:
        while self._claim and not self._released.wait(RENEW_SECONDS):
            with suppress(OSError):
                self._claim.touch()


def _process_table() -> str:
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot} {Path('/proc/self/ns/pid').readlink()} {os.getuid()}"


def _start_time(pid: int) -> str | None:
    """Tells a process from a later one with the same pid. None once it has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except OSError:
        return None
    return None if fields[0] in "ZX" else fields[19]
