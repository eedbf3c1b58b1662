"""What a trial is told of its study, and what it measures.

Work counts from the first progress line, so that a restart's step numbers do not matter.
"""

from typing import Literal, TypeAlias

from msgspec import Struct

Verdict: TypeAlias = Literal["go on", "settled", "behind", "unsettled"]

UNSETTLED = (
    "the program's rate did not settle. Trials are compared over the same stretch of work, but "
    "the rest of the job may go at another rate"
)
# How a program is made to write its lines: by all means, by all but a terminal, or not at all.
Buffering: TypeAlias = Literal["terminal", "lines", "own"]


class Printing(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a study's first trial has shown of the program's output."""

    metrics_at: float  # the work, as printed, at which every trial's metrics are read
    matches: dict[str, int] = {}  # by then, of each metric that is not beside the progress lines
    buffering: Buffering = "terminal"


class Stretch(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The work over which a study's trials are compared, and what one trial measured there."""

    # The study's first trial chooses these.
    start: float
    end: float
    seconds: float = 0.0  # to watch at least, since warm-up and pauses may go by the clock
    is_settled: bool = True
    is_whole: bool = False  # the program ends by itself before its rate is known
    job_factor: float = 1.0  # the job's time per unit of work, over the stretch's
    job_ratio: tuple[float, float] = (1.0, 1.0)  # bounds on that
    printing: Printing | None = None

    # Each trial has its own. A campaign file may give these names to metrics of its own.
    rate: float = 0.0
    startup: float = 0.0
    elapsed: float = 0.0
    surplus: float = 0.0  # the seconds of those that a later trial would not have needed
    time_interval: tuple[float, float] | None = None  # 90%, if `time` is projected


class Pace(Struct, frozen=True, kw_only=True):
    stretch: Stretch
    rate: float = 0.0  # that the trial needs to match the leader; 0 if it is not to be pruned
    startup: float = 0.0  # the longest of the study so far, in seconds


class Reading(Struct, frozen=True, kw_only=True):
    rate: float
    startup: float
    time: float | None  # projected; None without a total, or if the whole job ran
    stretch: Stretch
    compared_until: float  # as printed: other metrics come from the output up to this work

    @property
    def caveat(self) -> str:
        return "" if self.stretch.is_settled else UNSETTLED
