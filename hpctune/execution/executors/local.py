"""Runs trials on this machine."""

import os
import queue
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from hpctune.execution.runner import TrialRunner
from hpctune.execution.trial import Assignment, Outcome, Trial, Worker
from hpctune.machine import host_name, node_type


class LocalPool:
    def __init__(self, assignment: Assignment, workers: int, env: Mapping[str, str]) -> None:
        self.workers = [Worker(host_name(), node_type(), len(os.sched_getaffinity(0)))] * workers
        self._runners = [TrialRunner(assignment, env) for _ in range(workers)]
        self._threads = ThreadPoolExecutor(max(workers, 1))
        # Not SimpleQueue: in Python 3.11 its timed get can block for good if a signal arrives.
        self._finished: queue.Queue[tuple[int, Future[Outcome]]] = queue.Queue()

    def set_soft_limits(self, limits: Sequence[int]) -> None:
        for runner in self._runners:
            runner.processes.set_soft_limits(limits)

    def start(self, worker: int, trial: Trial) -> None:
        self._runners[worker].processes.reset_cutoff()
        future = self._threads.submit(self._runners[worker].run, trial)
        future.add_done_callback(lambda done: self._finished.put((worker, done)))

    def cut(self, worker: int, seconds: float) -> None:
        self._runners[worker].processes.cut(seconds)

    def wait(self, timeout: float) -> tuple[int, Outcome] | None:
        try:
            worker, future = self._finished.get(timeout=timeout)
        except queue.Empty:
            return None
        return worker, future.result()

    def close(self) -> None:
        for runner in self._runners:
            runner.processes.interrupt()
        self._threads.shutdown()
        for runner in self._runners:
            runner.processes.close()
