"""The ways to divide a job's cores among tasks and their threads."""

from typing import NamedTuple

from hpctune.self_tuning.job import Job

_MIN_RATIO = 1.6  # between numbers of threads that are both worth a trial
_FIXED_PLACES = ("GOMP_CPU_AFFINITY", "SLURM_HOSTFILE")


class Layout(NamedTuple):
    tasks: int  # on all nodes together
    threads: int  # of each
    cpus_per_task: int  # more than `threads` where a core's other hardware threads stay idle

    def __str__(self) -> str:
        return f"{self.tasks}x{self.threads}"


def layouts_of(job: Job, cores: int, max_threads: int, is_internal: bool) -> list[Layout]:
    """Those that use every core of every node. The tasks of an internal layout are threads
    that one process starts by itself."""
    has_places = "{" in job.env.get("OMP_PLACES", "") or any(map(job.env.get, _FIXED_PLACES))
    if not job.may_change_layout or job.gpus or has_places or len(set(job.cores)) > 1:
        return []
    if is_internal and (job.tasks > 1 or job.nodes > 1):
        return []
    layouts = []
    for cpus_per_thread in sorted({1, job.threads_per_core}):
        count = cores // cpus_per_thread
        choices = [n for n in range(1, min(count, max_threads) + 1) if count % n == 0]
        if not (job.launcher or is_internal):  # there is one task, which may be a serial build
            choices = [count] if count and max_threads > 1 else []
        for threads in _spread_out(choices):
            layouts.append(Layout(job.nodes * count // threads, threads, threads * cpus_per_thread))
    return layouts


def _spread_out(choices: list[int]) -> list[int]:
    kept: list[int] = []
    for choice in choices:
        if not kept or choice >= _MIN_RATIO * kept[-1]:
            kept.append(choice)
    return kept
