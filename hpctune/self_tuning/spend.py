"""How many of the job's seconds its trials may take."""

import math
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from hpctune.errors import BadInput
from hpctune.guard.channel import UNTUNED, state
from hpctune.launch.job_cache import CachedValue
from hpctune.slurm.allocation import current_job

DEFAULT = "5%"
LEAST_TRIALS = 7  # one rival, and three pairs that confirm it
_WITHOUT_LENGTH = 60.0  # seconds, for a share of a job whose length nothing tells
_AMOUNT = r"(\d+\.?\d*|\.\d+)"
_UNITS = {"h": 3600, "min": 60, "m": 60, "s": 1}
_SPENT_BEFORE = "HPCTUNE_SPENT"  # from the guard
_FIT_FACTOR = 1.05  # a projection may be this much too short


@dataclass(frozen=True)
class Spend:
    text: str
    share: float | None = None
    seconds: float | None = None

    @classmethod
    def parse(cls, text: str) -> "Spend":
        if (found := re.fullmatch(f"{_AMOUNT} ?%", text)) and float(found[1]) <= 100:
            return cls(text, share=float(found[1]) / 100)
        term = f"{_AMOUNT} ?({'|'.join(_UNITS)})"
        if text == "0" or re.fullmatch(f"({term})+", text):
            terms = re.findall(term, text)
            return cls(text, seconds=sum(float(count) * _UNITS[unit] for count, unit in terms))
        raise BadInput(f"'{text}' is neither a share such as 5% nor a duration such as 90s or 2m")

    def allowed(
        self, time_left: float, projected: float | None = None, own_limit: float | None = None
    ) -> float:
        """`time_left` is the job's when hpctune began, and `projected` the untuned run's length."""
        length = min(time_left, projected or math.inf, own_limit or math.inf)
        if self.seconds is not None:
            seconds = self.seconds
        elif math.isfinite(length):
            seconds = (self.share or 0) * length
        else:
            seconds = _WITHOUT_LENGTH * bool(self.share)
        # Trials shorten the program's own limit, so they push no run that it ends over the job's.
        if projected and projected <= time_left < (own_limit or math.inf):
            seconds = min(seconds, time_left - _FIT_FACTOR * projected)
        elif not projected or projected > time_left:
            seconds = min(seconds, time_left / 2)
        if own_limit:
            must_finish = projected and projected <= own_limit
            spare = own_limit - _FIT_FACTOR * (projected or 0) if must_finish else own_limit / 2
            seconds = min(seconds, spare)
        return max(seconds, 0)


class Ledger:
    """Keeps all tuned lines of one job together within its share of the time limit."""

    def __init__(self, spend: Spend, time_left: float) -> None:
        self._lines, self.seconds_left = 0, math.inf
        if spend.share is not None and math.isfinite(time_left):
            self.seconds_left = spend.share * time_left
            while noted := self._entry().recall():
                self._lines, self.seconds_left = self._lines + 1, float(noted)

    def note(self, spent: float) -> None:
        if math.isfinite(self.seconds_left):
            self._entry().settle(f"{max(self.seconds_left - spent, 0):.1f}")

    def _entry(self) -> CachedValue:
        job = current_job()
        return CachedValue("seconds for trials", job and job.restarts, self._lines)


def seconds_spent() -> float:
    """Since this line began, so that Python's own start counts too, and a worker that failed."""
    ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])
    own = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    return own + (float(os.environ[_SPENT_BEFORE]) if state.attempt == UNTUNED else 0)
