"""The policies' C code, run without threads over recorded times."""

import ctypes
from functools import cache

import numpy as np

from hpctune.errors import BadInput
from hpctune.launch.request import LEARNED_POLICIES
from hpctune.launch.threads.experts import words_for
from hpctune.launch.threads.preload import LIBRARY
from hpctune.learning.threads.cases import Case
from hpctune.learning.threads.models import ThreadModels

GUIDED = "auto+experts"  # `auto` with the experts; plain `auto` here runs without them
_REPLAY_SECONDS = 2.0  # as long as the thesis's workloads stay
_MOST_CALLS = 1000  # of a region in a round


@cache
def library() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(str(LIBRARY.with_name("libhpctune_replay.so")))
    except OSError:
        raise BadInput(
            "the thread library was not built; install hpctune again where there is make and a "
            "C compiler"
        ) from None
    loaded.replay.restype = ctypes.c_double
    return loaded


def settings_for(policy: str, *models: ThreadModels) -> tuple[bytes, bytes]:
    """The policy's name and models, as a job on the first models' node type would get them."""
    name = "auto" if policy == GUIDED else policy
    by_type = {str(number): [each] for number, each in enumerate(models)}
    words = words_for(name, by_type, "0") if policy in (GUIDED, *LEARNED_POLICIES) else []
    return name.encode(), " ".join(words).encode()


class Replay:
    """A case's program, asking for `ceiling` threads, with each call as long as was measured."""

    def __init__(self, case: Case, ceiling: int) -> None:
        self._case, self._teams = case, range(1, ceiling + 1)
        calls = case.calls / max(case.calls.min(), case.calls.max() / _MOST_CALLS)
        self._calls = np.maximum(calls.round(), 1).astype(np.intc)

    def best_fixed(self) -> float:
        """The seconds of a round with the best team for all regions, and the best waiting."""
        sweeps = (self._case.spinning, self._case.adapting)
        return float(min((self._calls @ sweep.seconds).min() for sweep in sweeps))

    def seconds(self, policy: str, models: ThreadModels) -> float:
        case, ceiling = self._case, len(self._teams)
        sweep = case.adapting if policy in ("auto", GUIDED, *LEARNED_POLICIES) else case.spinning
        means = np.array([np.mean(readings, axis=0) for readings in sweep.readings])
        readings = np.column_stack([np.interp(self._teams, sweep.threads, c) for c in means.T])
        seconds: float = library().replay(
            *settings_for(policy, models),
            ceiling,
            ctypes.c_bool(case.workload_threads + ceiling > case.processors),
            len(case.codes),
            np.array(case.codes, dtype=np.intc).tobytes(),
            self._calls.tobytes(),
            sweep.seconds_with(self._teams).tobytes(),
            readings.tobytes(),
            ctypes.c_double(_REPLAY_SECONDS),
        )
        assert seconds > 0, policy
        return seconds
