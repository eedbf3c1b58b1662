"""Runs trials as calls of a Python function, one at a time, in the thread that waits for them."""

import math
import numbers
import os
import time
import traceback
from collections.abc import Callable, Collection, Mapping
from typing import TypeAlias

from hpctune.errors import BadInput, unknown
from hpctune.execution.energy import Measurement, energy_problem, unmeasured
from hpctune.execution.processes.commands import LOG_BYTES
from hpctune.execution.processes.energy_counters import NoEnergy
from hpctune.execution.trial import Interrupted, Outcome, Trial, Worker
from hpctune.machine import host_name, node_type
from hpctune.signals import noting_resumption, raising_on_interrupt
from hpctune.spec.trial.metrics import JOULES

VALUE = "value"  # the metric that a returned number is

Function: TypeAlias = Callable[..., object]


class Calls:
    def __init__(self, function: Function, needed: Collection[str], has_objective: bool) -> None:
        """`needed` are the metrics that the goals name, besides the built-in ones."""
        self.workers = [Worker(host_name(), node_type(), len(os.sched_getaffinity(0)))]
        self._function, self._needed, self._has_objective = function, needed, has_objective
        self._trial: Trial | None = None

    def start(self, worker: int, trial: Trial) -> None:
        self._trial = trial

    def cut(self, worker: int, seconds: float) -> None:
        """Nothing ends a call safely, so it runs on."""

    def wait(self, timeout: float) -> tuple[int, Outcome] | None:
        trial, self._trial = self._trial, None
        if not trial:
            return None
        # No thread could tell a suspension from a function that holds the GIL, so it runs again.
        with noting_resumption() as resumptions:
            outcome = self._call(trial)
        return 0, self._call(trial) if resumptions else outcome

    def close(self) -> None:
        """No call outlives `wait`."""

    def _call(self, trial: Trial) -> Outcome:
        try:
            with raising_on_interrupt():
                energy = Measurement() if JOULES in self._needed else None
                cpu_began, began = _cpu_seconds(), time.perf_counter()
                result = self._function(**trial.knobs, **trial.input)
                seconds, cpu_seconds = time.perf_counter() - began, _cpu_seconds() - cpu_began
        except KeyboardInterrupt:
            raise Interrupted("the function was interrupted") from None
        except (Exception, SystemExit) as error:
            return _failure(error)
        built_in, returned = {"time": seconds, "cpu_time": cpu_seconds}, self._metrics(result)
        if energy and JOULES not in returned:
            # Only now is it known that the function has no metric of that name.
            if problem := energy_problem():
                raise BadInput(problem)
            try:
                built_in[JOULES] = energy.watts() * seconds
            except NoEnergy as reason:
                return Outcome(status="invalid", metrics=built_in, reason=unmeasured(reason))
        return self._outcome(built_in, returned)

    def _metrics(self, result: object) -> dict[str, float]:
        if isinstance(result, Mapping):
            return {str(name): n for name, v in result.items() if (n := _number(v)) is not None}
        if (number := _number(result)) is None:
            return {}
        if not self._has_objective:
            raise BadInput(
                f"the function returned a number, which is the metric '{VALUE}'. Say what to seek: "
                f'goal={{"minimize": "{VALUE}"}} or goal={{"minimize": "time"}}'
            )
        return {VALUE: number}

    def _outcome(self, built_in: dict[str, float], returned: dict[str, float]) -> Outcome:
        metrics = {name: n for name, n in (built_in | returned).items() if math.isfinite(n)}
        for name in (name for name in (*built_in, *self._needed) if name not in metrics):
            reason = (
                f"the function returned {returned[name]} for '{name}'"
                if name in returned
                else f"the function's result lacks what the goal names: "
                f"{unknown('metric', name, metrics)}"
            )
            return Outcome(status="invalid", metrics=built_in, reason=reason)
        return Outcome(status="ok", metrics=metrics)


def _number(value: object) -> float | None:
    """Also of numpy's scalars, and of arrays with one element."""
    if math.prod(getattr(value, "shape", ())) == 1 and hasattr(value, "item"):
        value = value.item()
    return float(value) if isinstance(value, numbers.Real) else None


def _cpu_seconds() -> float:
    """Of all threads, and of the child processes that have ended."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _failure(error: BaseException) -> Outcome:
    frames = error.__traceback__ and error.__traceback__.tb_next  # from the function on
    log = "".join(traceback.format_exception(type(error), error, frames))
    summary = traceback.format_exception_only(error)[0].strip().splitlines()[0]
    return Outcome(
        status="failed",
        reason=f"the function raised {_storable(summary[:200])}",
        log=_storable(log[-LOG_BYTES:]),
    )


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()
