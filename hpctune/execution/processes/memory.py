"""Samples the memory of a process and its descendants, as a cgroup's limit counts it.

That leaves out the page cache, and counts a shared page once. The meter and the gauge load this
file by itself, so it imports little.
"""

import os
import time

METER_NAME = b"hpctune-meter"  # such a process samples its own descendants
_LEAST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_PAUSE_PER_COST = 400  # each kind of reading takes at most one part in this of a CPU
_MOST_SAMPLES = 256
_NEGLIGIBLE = 0.02  # shared memory, as a share of the rest
_NEW_PEAK = 1.05  # of an earlier one, since Linux counts pages only roughly
_FORKED_WITHOUT_EXEC = 0x40
_SAME_JOB = (b"SLURM_JOB_ID", b"SLURM_SUBMIT_DIR")

# The time, and then in KiB: private memory, the most shared memory that one process maps, and these
# processes' proportional part of that, or -1 if it was not read.
Sample = tuple[float, int, int, int]
Series = tuple[str, list[Sample]]  # with its node's name


class Sampler:
    def __init__(self, root: int, counts_root: bool = True) -> None:
        self._root, self._counts_root = root, counts_root
        self._began, self._boot_ticks = time.monotonic(), _boot_ticks()
        self.due = self._began + _LEAST_PAUSE
        self._samples: list[Sample] = []
        self._width = 0.0  # samples within so many seconds are kept as one
        self._high_water: dict[int, int] = {}
        self._highest = self._most_files = 0
        self._inherited: dict[int, int] = {}  # of a process's private memory, what others count
        self._pages_due = 0.0
        self._sruns: set[int] = set()  # whose tasks have been found
        self._daemons: set[int] = set()  # the parents of those tasks
        self._forked: set[int] = set()  # processes that have not replaced their program
        self._has_seen_meter = self._has_seen_srun = self._is_incomplete = False

    @property
    def has_missed_tasks(self) -> bool:
        """Whether processes may have run unseen, as on other nodes."""
        return self._is_incomplete or (self._has_seen_srun and not self._daemons)

    def sample(self) -> Sample | None:
        """If one is due, and any process is left."""
        if (now := time.monotonic()) < self.due:
            return None
        try:
            return self._sample(now)
        except (OSError, ValueError, IndexError):  # a strange /proc must not fail a job
            self._is_incomplete, self.due = True, float("inf")
            return None

    def _sample(self, now: float) -> Sample | None:
        began, processes = time.thread_time(), self._processes()
        cost = time.thread_time() - began
        usual = min(max((now - self._began) / 20, _LEAST_PAUSE), _LONGEST_PAUSE)
        # One costly reading, such as the search for srun's tasks, must not blind a short trial.
        self.due = now + max(usual, min(_PAUSE_PER_COST * cost, (now - self._began) / 4))
        if not processes:
            if self._samples:
                self._keep((now, 0, 0, 0))
            return None
        part = self._read_pages(processes, now)
        private = sum(self._private(pid, status) for pid, status in processes.items())
        self._high_water = {pid: _kib(status, b"VmHWM") for pid, status in processes.items()}
        self._highest = max(self._highest, *self._high_water.values())
        self._most_files = max(self._most_files, *(_kib(s, b"RssFile") for s in processes.values()))
        sample = (now, private, max(_kib(s, b"RssShmem") for s in processes.values()), part)
        self._keep(sample)
        return sample

    def series(self, peak_bytes: int = 0) -> Series:
        """Up to now. The peak of the largest process may have come after the last sample."""
        samples, peak, now = self._samples.copy(), peak_bytes // 1024, time.monotonic()
        # Linux reports a process's peak as no less than its parent's when it was started.
        floor = _kib(_read(f"/proc/{self._root}/status"), b"VmHWM") if samples else 0
        if peak > _NEW_PEAK * max(self._highest, floor) and not self._has_seen_meter:
            shared = samples[-1][2] if samples else 0
            since = (samples[-1][0] + now) / 2 if samples else self._began
            samples.append((since, max(peak - self._most_files - shared, 0), shared, -1))
        return node_name(), [*samples, (now, 0, 0, 0)] if samples else []

    def _processes(self) -> dict[int, bytes]:
        """Each with its status. The tasks of srun descend from Slurm's daemon."""
        self._forked = set()
        found = self._family([self._root] if self._counts_root else _children(self._root))
        names = {pid: _name(status) for pid, status in found.items()}
        self._is_incomplete |= b"ssh" in names.values()
        if sruns := {pid for pid, name in names.items() if name == b"srun"} - self._sruns:
            job, self._has_seen_srun = _environment(min(sruns)), True
            self._is_incomplete |= job.get(b"SLURM_JOB_NUM_NODES", b"1") != b"1"
            daemons = set() if self._is_incomplete else _step_daemons(job, self._boot_ticks)
            if self._is_incomplete or daemons - self._daemons:
                self._sruns |= sruns
                self._daemons |= daemons
        return found | self._family([pid for each in self._daemons for pid in _children(each)])

    def _family(self, pids: list[int]) -> dict[int, bytes]:
        found: dict[int, bytes] = {}
        for pid in pids:
            is_forked, status = bool(found) and _is_forked(pid), _read(f"/proc/{pid}/status")
            if _name(status) == METER_NAME:
                self._has_seen_meter = True
                continue
            pids += _children(pid)
            if b"VmHWM" in status and not (is_forked and _is_in_vfork(status, found)):
                found[pid] = status
                self._forked |= {pid} if is_forked else set()
        return found

    def _private(self, pid: int, status: bytes) -> int:
        """A high-water mark that has risen tells of a peak between two samples."""
        held, high_water = _kib(status, b"RssAnon"), _kib(status, b"VmHWM")
        if high_water > self._high_water.get(pid, 0):
            held = max(held, high_water - _kib(status, b"RssFile") - _kib(status, b"RssShmem"))
        held += _kib(status, b"HugetlbPages") + _kib(status, b"VmSwap")
        return max(held - self._inherited.get(pid, 0), 0)

    def _read_pages(self, processes: dict[int, bytes], now: float) -> int:
        """Notes what forked processes share, and returns the proportional part of shared memory.

        Linux walks the page tables for this, so it is done only where pages are shared.
        """
        shared = sum(_kib(status, b"RssShmem") for status in processes.values())
        if not self._forked:
            self._inherited = {}
            if shared <= _NEGLIGIBLE * sum(_kib(s, b"RssAnon") for s in processes.values()):
                return 0
        if now < self._pages_due:
            for pid in self._forked:  # a new one has all its pages from its parent
                self._inherited.setdefault(pid, _kib(processes[pid], b"RssAnon"))
            return -1
        began, part, self._inherited = time.thread_time(), 0, {}
        for pid, status in processes.items():
            pages = _read(f"/proc/{pid}/smaps_rollup")
            if pages or pid in self._forked:  # otherwise it is not ours to read
                # Before Linux 5.3, there is only the part of all pages.
                own = _kib(pages, b"Pss_Anon" if b"Pss_Anon" in pages else b"Pss")
                self._inherited[pid] = max(_kib(status, b"RssAnon") - own, 0) * bool(self._forked)
                part += _kib(pages, b"Pss_Shmem")
        self._pages_due = now + _PAUSE_PER_COST * (time.thread_time() - began)
        return part

    def _keep(self, sample: Sample) -> None:
        """A run of days leaves no more samples than one of a minute."""
        kept, new = self._samples, [sample]
        if len(kept) >= _MOST_SAMPLES:
            self._width = 2 * (sample[0] - kept[0][0]) / _MOST_SAMPLES
            self._samples, new = [], [*kept, sample]
        for each in new:
            if self._samples and each[0] - (last := self._samples[-1])[0] < self._width:
                private, mapped, part = map(max, last[1:], each[1:])
                self._samples[-1] = (last[0], private, mapped, part)
            else:
                self._samples.append(each)


def node_name() -> str:
    return os.environ.get("SLURMD_NODENAME") or os.uname().nodename


def _children(pid: int) -> list[int]:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    return [int(c) for t in threads for c in _read(f"/proc/{pid}/task/{t}/children").split()]


def _step_daemons(job: dict[bytes, bytes], since: float) -> set[int]:
    """Those of this job's steps that have begun since."""
    found = set()
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        name, _, rest = _read(f"/proc/{pid}/stat").rpartition(b")")
        if name.endswith(b"(slurmstepd") and int(rest.split()[19]) >= since:
            for task in map(_environment, _children(pid)[:1]):
                if b"SLURM_STEP_ID" in task and all(task.get(n) == job.get(n) for n in _SAME_JOB):
                    found.add(pid)
    return found


def _boot_ticks() -> float:
    """In the ticks in which a process's start is given, and a little early."""
    return (time.clock_gettime(time.CLOCK_BOOTTIME) - _LEAST_PAUSE) * os.sysconf("SC_CLK_TCK")


def _is_forked(pid: int) -> bool:
    fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    return bool(fields and int(fields[6]) & _FORKED_WITHOUT_EXEC)


def _is_in_vfork(status: bytes, others: dict[int, bytes]) -> bool:
    """It then has the very memory of its parent, which waits."""
    parent = others.get(int(status.partition(b"PPid:")[2].split()[0]), b"")
    return b"State:\tD" in parent and _kib(parent, b"VmSize") == _kib(status, b"VmSize")


def _environment(pid: int) -> dict[bytes, bytes]:
    items = (item.partition(b"=") for item in _read(f"/proc/{pid}/environ").split(b"\0"))
    return {name: value for name, _, value in items}


def _name(status: bytes) -> bytes:
    return status.partition(b"\n")[0].removeprefix(b"Name:\t")


def _kib(text: bytes, key: bytes) -> int:
    return int(text.partition(b"\n%s:" % key)[2].partition(b"kB")[0] or 0)


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:  # the process has ended
        return b""
