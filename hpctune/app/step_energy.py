"""The monitor `joules`. An application may record its own instead, so it needs no source."""

import logging
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from hpctune.errors import BadInput
from hpctune.execution.energy import Measurement, energy_problem, unmeasured
from hpctune.execution.executors.world import launched_ranks
from hpctune.execution.processes.energy_counters import NoEnergy
from hpctune.machine import host_name
from hpctune.spec.trial.metrics import JOULES

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

_log = logging.getLogger(__name__)


class StepEnergy:
    def __init__(self, comm: "Intracomm | None", is_collective: bool, is_required: bool) -> None:
        hosts = comm.allgather(host_name()) if comm else [host_name()]
        neighbours = hosts.count(host_name())
        # A collective step's metric is the mean of its ranks', which this makes the nodes' sum.
        self._factor = len(hosts) / neighbours if is_collective else 1.0
        problem = energy_problem(workers=1 if is_collective else neighbours)
        if launched_ranks() > len(hosts):
            problem = unmeasured("other ranks may share the node; give the Tuner all of them")
        self._problem = max(comm.allgather(problem)) if comm else problem
        self._has_warned = False
        if self._problem and is_required:
            raise BadInput(self._problem)

    def begin(self, is_exploring: bool) -> Callable[[float], dict[str, float]]:
        """The result takes the step's seconds, at its end."""
        measurement = None if self._problem else Measurement()

        def end(seconds: float) -> dict[str, float]:
            if not measurement:
                self._warn(self._problem)
                return {}
            try:
                return {JOULES: self._factor * measurement.watts() * seconds}
            except NoEnergy as reason:
                self._warn(unmeasured(reason))
                return {JOULES: math.nan} if is_exploring else {}  # which makes the trial invalid

        return end

    def _warn(self, text: str) -> None:
        if not self._has_warned:
            _log.warning("hpctune: %s", text)
        self._has_warned = True
