"""Follows one trial's progress, and says when to end the trial."""

import math

import numpy as np
from msgspec.structs import replace

from hpctune.learning.progress.curve import Arrivals, Curve
from hpctune.learning.progress.pace import Pace, Reading, Stretch, Verdict
from hpctune.learning.progress.pauses import Pauses, find_pauses, without_late_lines
from hpctune.learning.progress.steady_state import (
    WIDEST,
    choose_stretch,
    is_steady,
    job_ratio,
    warm_up_end,
)

CLEARLY_BEHIND = 1.15
_FIRST_SECONDS, _FIRST_INTERVALS = 5.0, 3  # the least that a study's first trial is watched
_PATIENCE, _PATIENT_INTERVALS = 5, 7  # longest stretches, until a rate counts as unsettled
_LONGEST_STRETCH, _STRETCHES_ALLOWED = 4.0, 40  # seconds, unless that many would not fit
_LEADER_STRETCHES = 2.5  # about as much work as a first trial has done at least
_GRACE_SHARE, _LONGEST_GRACE = 0.002, 2.5  # of the whole job; seconds
_EARLY_SLACK = 0.15  # real codes creep, as a melting lattice does, which takes a while to show
_CHECK_SECONDS = 0.1
_MACHINE = 0.03  # no few seconds tell a machine's speed over hours any better
_T_90 = (6.31, 2.92, 2.35, 2.13, 2.02, 1.94, 1.89)  # Student's t, by degrees of freedom


class RateWatch:
    """All seconds count from the command's start. The first trial of a study has no `pace`.

    With an `allowance`, the seconds for the whole campaign, it makes do with shorter looks.
    """

    def __init__(
        self, total: float | None, pace: Pace | None, may_prune: bool, allowance: float = math.inf
    ) -> None:
        self._longest = _LONGEST_STRETCH
        self.fit_into(allowance)
        self._total, self._pace = total, pace
        self._needed = pace.rate if pace and may_prune else 0.0
        self._arrivals = Arrivals()
        self._first = self._latest = -math.inf  # work as printed
        self._step = math.inf  # the least work between two lines
        self._verdict: Verdict = "go on"
        self._checked_at, self._checked_work = -math.inf, -math.inf

    def fit_into(self, allowance: float) -> None:
        self._longest = min(max(allowance / _STRETCHES_ALLOWED, 1.0), self._longest)

    def see(self, seconds: float, work: float) -> None:
        """A progress line, at its arrival. Of a burst, only a trial's first and the last matter."""
        if work > self._latest:
            if not self._arrivals.work:
                self._first = work
            self._step, self._latest = min(self._step, work - self._latest), work
            self._arrivals.add(seconds, work - self._first)

    def verdict(self, now: float) -> Verdict:
        if self._verdict != "go on" or now < self._checked_at + _CHECK_SECONDS:
            return self._verdict
        is_news = self._latest > self._checked_work
        self._checked_at, self._checked_work = now, self._latest
        if is_news and (curve := self._curve()):
            self._verdict = self._compare(curve, self._pace) if self._pace else self._lead(curve)
        elif self._pace and self._has_stalled(now, self._pace.stretch):
            self._arrivals.add(now, self._latest - self._first + min(self._step, 1))
            self._verdict = "behind"
        return self._verdict

    def result(self, has_ended: bool = False) -> Reading | None:
        """None if the lines give no rate. `has_ended` if the program ended by itself."""
        if not (curve := self._curve()):
            return None
        if self._pace:
            stretch = self._pace.stretch
        elif has_ended:
            stretch = self._whole(curve)
        else:
            stretch = choose_stretch(curve, self._verdict == "settled", self._total, self._longest)
        pauses = find_pauses(curve, stretch.start)
        start, end = self._own_stretch(pauses.rest, stretch)
        if self._verdict == "behind":  # it may have been in one long pause
            pauses, end = Pauses(curve), float(curve.work[-1])
        cost = float(pauses.rest.costs(start, end - start)) + pauses.cost

        # Work that was done before the first line is one step, unless the count starts at 0.
        unseen = self._first if 0 <= self._first < 2 * self._step else self._step
        omitted = curve.duration - pauses.duration
        startup = pauses.rest.seconds_at(start) + pauses.cost * start - (start + unseen) * cost
        startup = max(startup + (omitted if omitted > 0 and not pauses.cost else 0), 0.0)
        done = self._latest - self._first + unseen
        time = interval = None
        if self._total and not (has_ended and done + 2 * self._step > self._total):
            seconds = self._total * cost * stretch.job_factor
            low, high = _bounds(pauses.rest.between(start, end), pauses, stretch)
            time, interval = startup + seconds, (startup + seconds * low, startup + seconds * high)
        elif has_ended:
            stretch = replace(stretch, is_whole=True)
        needed = max(curve.seconds_at(stretch.end), float(curve.seconds[0]) + stretch.seconds)
        surplus = 0.0 if self._pace else max(float(curve.seconds[-1]) - needed, 0.0)
        stretch = replace(stretch, surplus=surplus)
        if pauses.first > stretch.end:  # so that this configuration's repeats see them too
            until = curve.seconds_at(pauses.first) - float(curve.seconds[0])
            stretch = replace(stretch, seconds=max(stretch.seconds, until))
        return Reading(
            rate=1 / cost,
            startup=startup,
            time=time,
            stretch=replace(stretch, rate=1 / cost, startup=startup, time_interval=interval),
            compared_until=self._latest if stretch.is_whole else self._printed(stretch.end),
        )

    def _printed(self, work: float) -> float:
        """A little more, so that rounding does not lose its line."""
        return self._first + work + self._step * 1e-6

    def _curve(self) -> Curve | None:
        if len(self._arrivals.work) < 2:
            return None
        return without_late_lines(
            Curve(np.array(self._arrivals.seconds, float), np.array(self._arrivals.work, float))
        )

    def _lead(self, curve: Curve) -> Verdict:
        """The first trial is watched for longer, to learn what the others may leave out."""
        least = min(_FIRST_SECONDS, 3 * self._longest)
        if curve.duration < least or curve.intervals < _FIRST_INTERVALS:
            return "go on"
        if (pauses := find_pauses(curve)).duration < least:
            return "go on"
        watched = min(pauses.duration / least, curve.intervals / _FIRST_INTERVALS)
        # Noise that goes by the work cancels in comparisons, so only a projection needs precision.
        slack = math.sqrt(watched) * (1 if self._total else 2)
        if self._total and pauses.duration < _PATIENCE / 2 * self._longest:
            slack = _EARLY_SLACK
        later = find_pauses(curve, choose_stretch(curve, True, None, self._longest).start)
        if self._is_overdue(pauses):
            return "settled" if is_steady(later, slack) else "unsettled"
        return "settled" if is_steady(later, slack) and not later.is_undecided else "go on"

    def _is_overdue(self, pauses: Pauses, factor: int = 1) -> bool:
        has_lines = pauses.rest.intervals >= _PATIENT_INTERVALS
        return has_lines and pauses.duration >= factor * _PATIENCE * self._longest

    def _whole(self, curve: Curve) -> Stretch:
        pauses = find_pauses(curve)
        start = warm_up_end(pauses.rest, curve.amount / 2)
        end = float(curve.work[-1])
        ratio = job_ratio(pauses, start, end, self._total)
        return Stretch(start=start, end=end, is_whole=True, job_ratio=ratio)

    def _compare(self, curve: Curve, pace: Pace) -> Verdict:
        stretch, done = pace.stretch, float(curve.work[-1])
        pauses = find_pauses(curve, stretch.start)
        if not stretch.is_whole:
            start = self._own_stretch(pauses.rest, stretch)[0]
            amount = stretch.end - stretch.start
            is_early = stretch.is_settled and curve.duration < _FIRST_SECONDS
            if is_early and self._takes_lead(pauses, start, amount):
                amount *= _LEADER_STRETCHES  # its speed may be paid for by pauses of its own
            has_run = done >= start + amount * (1 - 1e-9)
            is_known = has_run and curve.duration >= stretch.seconds and not pauses.is_undecided
            if is_known or self._is_overdue(pauses, 1 if done >= stretch.end else 3):
                return "settled" if stretch.is_settled else "unsettled"
        is_slow = curve.between(stretch.start).cost * self._needed > CLEARLY_BEHIND
        return "behind" if is_slow and self._is_behind(pauses, stretch) else "go on"

    @property
    def _is_hurried(self) -> bool:
        return self._longest < _LONGEST_STRETCH

    def _takes_lead(self, pauses: Pauses, start: float, amount: float) -> bool:
        if not self._needed or self._is_hurried or start >= pauses.rest.work[-1]:
            return False
        cost = float(pauses.rest.costs(start, amount)) + pauses.cost
        return cost * self._needed < 1 - _MACHINE

    def _own_stretch(self, rest: Curve, stretch: Stretch) -> tuple[float, float]:
        """The study's, unless this configuration takes longer to warm up."""
        amount, own = stretch.end - stretch.start, rest.between(stretch.start)
        start = max(stretch.start, float(own.work[0]))
        amount = max(amount, 1e-9 * float(own.work[-1]))  # or rounding could leave nothing
        if start >= own.work[-1]:  # it has not got that far
            start = float(rest.tail(0.5).work[0])
        elif self._pace and stretch.is_settled and not stretch.is_whole and own.intervals > 2:
            cost = float(own.costs(start, amount)) * stretch.job_ratio[0]
            if _has_sped_up(own, cost):
                start = max(start, _speeds_up_at(own))
        return start, min(start + amount, float(own.work[-1]))

    def _is_behind(self, pauses: Pauses, stretch: Stretch) -> bool:
        rest, allowed = pauses.rest, CLEARLY_BEHIND / self._needed
        own = rest.between(stretch.start, stretch.end)
        seconds = float(own.seconds[-1]) - rest.seconds_at(stretch.start)
        latest = (rest.between(stretch.start) if seconds else rest).tail(0.3).cost
        if latest + pauses.cost < allowed or rest.duration < stretch.seconds:
            return False
        if pauses.duration < self._grace():
            return False
        if not seconds:  # it is still short of the stretch
            return rest.duration > 1 + 1.5 * max(stretch.seconds, stretch.start * allowed)
        if stretch.is_settled and latest < 0.9 * own.cost:  # it is still warming up
            return seconds > 3 * (stretch.end - stretch.start) * allowed
        if seconds > max((stretch.end - stretch.start) * allowed, 1):
            return True
        blocks = own.blocks()
        if not stretch.is_settled or stretch.is_whole or seconds < 1 or blocks.count < 2:
            return False
        least = blocks.cost * (1 - _t_90(blocks.count) * blocks.error)
        return least + pauses.cost - 2 * pauses.error > allowed

    def _grace(self) -> float:
        """Seconds for a warm-up that the leader does not have. A long job can afford more."""
        if self._is_hurried:
            return 0.0
        return min(_GRACE_SHARE * (self._total or math.inf) / self._needed, _LONGEST_GRACE)

    def _has_stalled(self, now: float, stretch: Stretch) -> bool:
        seconds = self._arrivals.seconds
        if not (self._needed and seconds):
            return False
        leaders = stretch.seconds + stretch.end / self._needed
        return now - seconds[-1] > 5 + 3 * max(leaders, np.diff(seconds).max(initial=0))


def _has_sped_up(curve: Curve, cost: float) -> bool:
    """Whether its end costs less than this. A short end must be far cheaper."""
    latest, last = curve.tail(0.4).blocks(), curve.tail(0.1).blocks()
    noise = 0.02 + 2 * latest.deviation if latest.count > 3 else 0.1
    is_far_cheaper = last.count > 3 and cost > (1.3 + 4 * last.deviation) * last.cost
    return cost > (1 + noise) * latest.cost or is_far_cheaper


def _speeds_up_at(curve: Curve) -> float:
    """The work at which it is furthest behind a run at its mean rate."""
    return float(curve.work[np.argmax((curve.seconds - curve.cost * curve.work)[:-1])])


def _t_90(count: int) -> float:
    return _T_90[min(max(count - 2, 0), len(_T_90) - 1)]


def _bounds(measured: Curve, pauses: Pauses, stretch: Stretch) -> tuple[float, float]:
    """On the job's cost over the projected one: the trial's own noise, and what may follow."""
    blocks = measured.blocks()
    noise = math.hypot(_t_90(blocks.count) * blocks.lasting_error * blocks.cost, 2 * pauses.error)
    own = math.hypot(noise / (blocks.cost + pauses.cost), _MACHINE)
    low, high = (math.hypot(own, math.log(r / stretch.job_factor)) for r in stretch.job_ratio)
    return math.exp(-min(low, WIDEST)), math.exp(min(high, WIDEST))
