"""A process beside the real run, which looks at this node's tasks a few times in its first minute.

It starts without hpctune's dependencies. It ends with the program, or after its last look.
"""

import json
import os
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hpctune.self_tuning.misuse import messages
from hpctune.self_tuning.misuse.messages import ALONE, CROWDED, IDLE, counted
from hpctune.self_tuning.misuse.mpi_pairing import PMI, protocol_of, remedy
from hpctune.self_tuning.processes import Process, own_processes, process, read, with_descendants

_LOOKS = (0.5, 5, 15, 30, 60)  # seconds after the start
_SAMPLES, _PAUSE_SECONDS = 10, 0.1
_WORKING = 0.35  # a thread that is runnable so often: one that takes turns also sleeps at barriers
_SAME_PLACE = ("SLURM_JOB_ID", "SLURMD_NODENAME")


@dataclass(frozen=True)
class Task:
    process: Process
    working: list[frozenset[int]]  # the CPUs that each of its working threads may use


@dataclass(frozen=True)
class Run:
    pid: int
    name: str
    launcher: str
    tasks: int
    cpus: int  # that the job has on this node

    def pause(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while process(self.pid):
            if (left := deadline - time.monotonic()) <= 0:
                return
            time.sleep(min(left, _PAUSE_SECONDS))
        sys.exit()

    def look(self) -> list[Task]:
        processes, runnable = self._processes(), Counter[tuple[int, int]]()
        for _ in range(_SAMPLES):
            self.pause(_PAUSE_SECONDS)
            runnable.update((each.pid, t) for each in processes for t in _runnable(each.pid))
        tasks = {each.pid: Task(each, []) for each in processes}
        for (pid, thread), count in runnable.items():
            with suppress(OSError):
                if count >= _WORKING * _SAMPLES:
                    tasks[pid].working.append(frozenset(os.sched_getaffinity(thread)))
        return list(tasks.values())

    def _processes(self) -> list[Process]:
        """The program's own and their children. Those of srun descend from Slurm's daemon."""
        every = own_processes()
        below = with_descendants([self.pid], every)
        named = [each for each in every.values() if each.name == self.name[:15]]
        if self.launcher == "srun":
            began = every[self.pid].began if self.pid in every else 0
            roots = [each.pid for each in named if each.began >= began and _is_here(each)]
        else:
            roots = [each.pid for each in named if each.pid in below]
        return [every[pid] for pid in with_descendants(roots, every)]


def crowded(run: Run, tasks: list[Task]) -> str | None:
    working = [cpus for task in tasks for cpus in task.working]
    allowed = len(frozenset().union(*working))
    most = max(tasks, key=lambda task: len(task.working), default=None)
    if not most or len(working) <= allowed:
        return None
    threads, own = len(most.working), frozenset().union(*most.working)
    wider = messages.wider_binding(run.launcher, threads)
    if threads > len(own) == 1 and len(working) <= run.cpus:
        return messages.one_core(threads, "as the running program shows", wider)
    fact = f"{len(working)} threads of {run.name} work on {counted(allowed, 'CPU')} of this node"
    processes = sum(bool(task.working) for task in tasks)
    if threads == 1:
        return messages.more_threads(fact, "Start fewer processes, or bind them to more CPUs")
    fewer = (
        f"Give each task {counted(each := max(allowed // processes, 1), 'thread')}, with "
        f"`export OMP_NUM_THREADS={each}` or the program's own option"
    )
    return messages.more_threads(fact, wider if len(working) <= run.cpus else fewer)


def alone(run: Run, tasks: list[Task]) -> str | None:
    causes, shared = [], Counter[str]()
    for task in tasks if run.tasks > 1 and run.launcher else ():
        mapped = [line.split(maxsplit=5) for line in read(f"{task.process.pid}/maps").splitlines()]
        libraries = {Path(each[-1]).name for each in mapped}
        is_rank = any(name.startswith("libmpi") for name in libraries)  # and no daemon of one
        if is_rank and (spoken := protocol_of(libraries)):
            shared.update({"".join(each[3:5]) for each in mapped if each[1] == "rw-s"})
            env = task.process.environment()
            offered = ("PMI_RANK", "PMI_ID") if spoken[1] == PMI else ("PMIX_RANK",)
            if any(name in env for name in (*offered, "I_MPI_PMI_LIBRARY")):
                return None
            causes.append(spoken)
    if not causes or max(shared.values(), default=0) > 1:  # ranks of one node share memory
        return None
    mpi, protocol = causes[0]
    cause = f"{run.name} has loaded {mpi}, to which {run.launcher} offers no {protocol}"
    advice = f"{remedy(run.launcher, protocol)}, unless the tasks are meant to be independent"
    return messages.alone(run.tasks, cause, advice)


def idle(run: Run, looks: list[list[Task]]) -> str | None:
    used = max(sum(len(task.working) for task in tasks) for tasks in looks)
    cores = run.cpus // _threads_of_a_core()
    if not used or 2 * used > cores:
        return None
    fact = (
        f"in its first minute, {run.name} has used {used} of the job's {cores} cores on this node"
    )
    return messages.idle(
        fact, "give it more tasks or threads, or ask for fewer in the #SBATCH lines"
    )


def _threads_of_a_core() -> int:
    mask = Path("/sys/devices/system/cpu/cpu0/topology/thread_siblings").read_text()
    return int(mask.replace(",", ""), 16).bit_count()


def _runnable(pid: int) -> list[int]:
    try:
        threads = [int(each.name) for each in Path(f"/proc/{pid}/task").iterdir()]
    except OSError:
        return []
    return [t for t in threads if read(f"{pid}/task/{t}/stat").rpartition(") ")[2][:1] == "R"]


def _is_here(task: Process) -> bool:
    env = task.environment()
    return all(os.environ.get(name, env.get(name)) == env.get(name) for name in _SAME_PLACE)


def watch(run: Run, skipped: set[str]) -> None:
    began, looks = time.monotonic(), []
    for seconds in _LOOKS:
        run.pause(began + seconds - time.monotonic())
        looks.append(run.look())
        for kind, check in ((ALONE, alone), (CROWDED, crowded)):
            # Twice, since a program's start may be untypical.
            if kind not in skipped and check(run, looks[-1]) and (said := check(run, run.look())):
                _warn(said)
                skipped |= {kind, IDLE}
    if IDLE not in skipped and (said := idle(run, looks)):
        _warn(said)


def _warn(message: str) -> None:
    os.write(2, os.fsencode(f"hpctune: warning: {message}\n"))


def main() -> None:
    """The guard adds the program's process id to the arguments."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    facts = json.loads(sys.argv[1])
    skipped = set(facts.pop("skipped"))
    with suppress(Exception):  # the job's log is no place for a failure of this look
        watch(Run(int(sys.argv[2]), **facts), skipped)
