"""What a trial is told of its study, and what it measures. Work counts from the job's start."""

from typing import Literal, TypeAlias

from msgspec import Struct

Verdict: TypeAlias = Literal["go on", "settled", "behind", "unsettled"]

UNSETTLED = "the program's rate did not settle, so it is the mean over the trial"


class Pace(Struct, frozen=True, kw_only=True):
    """The stretch of work over which a study's trials are compared."""

    start: float
    end: float
    rate: float  # the leader's
    startup: float  # the leader's, in seconds


class Stretch(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The work that a trial's rate was measured over. It is stored with the observation."""

    start: float
    end: float
    is_settled: bool = True
    time_interval: tuple[float, float] | None = None  # 90%, and only if `time` is projected


class Reading(Struct, frozen=True, kw_only=True):
    rate: float
    startup: float
    time: float | None  # projected; None without a total, or if the whole job ran
    stretch: Stretch
    compared_until: float  # as printed: other metrics come from the output up to this work

    @property
    def caveat(self) -> str:
        return "" if self.stretch.is_settled else UNSETTLED
