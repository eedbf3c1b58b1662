"""Judges whether a regex's matches, with the times of their arrival, tell a program's progress."""

import re
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from hpctune.spec.files.numbers import printed_number

_LEAST_ADVANCES = 3
_BURST_SECONDS = 0.1
_WORK = re.compile(
    r"step|iter|cycle|epoch|batch|frame|sweep|round|column|generation|sample|event|progress"
    r"|complete|done|process|chunk|block|loop|item|^(it|n|i|t|time)$"
)
_CLOCK = re.compile(r"elapsed|wall|cpu|clock|execution|uptime|runtime|stamp|\beta\b|remaining")
_RESOURCE = re.compile(r"mem|rss|heap|\b[kmg]i?b\b|bytes|size|flop|\bpid\b|/s\b|speed|\brate\b")
_START_UP = re.compile(
    r"\b(read|(pre)?load|init|set(ting)? ?up|pars|alloc|build|prepar|compil|warm|creat|import"
    r"|start(ing)?-? ?up)"
)
_IDLE = re.compile(r"heartbeat|alive|still|waiting|warning")
_PLACE = re.compile(r"rank|proc\w*|task|thread|worker|node|pe|gpu")
_OUT_OF = re.compile(r"\s*(?:/|(?:out )?of)\s*(\d+(?:\.\d+)?(?:e\+?\d+)?)(?![\w,.]\d|[kmg]\b)")
_PERCENTAGE = re.compile(r"(\d+(?:\.(\d+))?) ?%")


class Match(NamedTuple):
    seconds: float
    before: str  # the line up to the group, or all of it
    number: str
    after: str


@dataclass(frozen=True)
class Candidate:
    line: str
    times: tuple[float, ...]  # at which the work grew
    counts: bool = False  # by a number in the line
    is_regular: bool = False
    is_whole_number: bool = False
    names_work: bool = False
    may_restart: bool = False  # as a solver's iterations do, of which each has one line
    total: float | None = None
    seconds_left: float | None = None

    @property
    def may_be_start_up(self) -> bool:
        return bool(_START_UP.search(self.line.lower()))

    def is_current(self, now: float) -> bool:
        gap = max(later - earlier for earlier, later in pairwise(self.times))
        return now - self.times[-1] <= max(2 * gap, 0.5)


def counted_lines(matches: Sequence[Match]) -> Candidate | None:
    """Each line is one unit of work."""
    times = sorted({match.seconds for match in matches})
    if not _recur(times) or _IDLE.search((line := matches[-1].before).lower()):
        return None
    return Candidate(line, tuple(times), names_work=bool(_WORK.search(line.lower())))


def counter(matches: Sequence[Match]) -> Candidate | None:
    """The group is the work done so far."""
    if not (advances := _advances(matches)):
        return None
    times = sorted({match.seconds for _, match in advances})
    if not _recur(times):
        return None
    values, last = [value for value, _ in advances], advances[-1][1]
    before, after = last.before.lower(), last.after.lower()
    words = re.findall("[a-z]+", re.split(r"\d", before)[-1])[-2:]
    unit = re.match(r"\s*([a-z/%]*)", after)
    context = " ".join([*words, unit[1] if unit else ""])
    steps = Counter(f"{later - earlier:.3g}" for earlier, later in pairwise(values))
    is_regular = steps.most_common(1)[0][1] >= max(0.6 * (len(values) - 1), 2)
    is_whole = all(match.number.isdigit() for _, match in advances)
    names_work = any(map(_WORK.search, [*words, context.rpartition(" ")[2]]))
    total = 100.0 if after.lstrip().startswith("%") else _stated_total(advances)
    speed = (values[-1] - values[0]) / (times[-1] - times[0])
    follows_clock = any(0.8 < speed / scale < 1.25 for scale in (1, 1e3, 1e6, 1e9))
    if _CLOCK.search(context) or _RESOURCE.search(context) or values[0] > 1e9:
        return None
    if follows_clock and not total and not (is_regular and (is_whole or names_work)):
        return None
    if follows_clock and re.search(r" (m?s|secs?|seconds)$", context) and not names_work:
        return None
    if not (is_regular or names_work or total) or _IDLE.search(before + after):
        return None
    total = total or _total_by_percentage(values[-1], before + " " + after)
    step = max(later - earlier for earlier, later in pairwise(values))
    done_before = values[0] - step if values[0] > 2 * step else 0  # as after a restart
    if _is_inner_loop(before):
        total = None
    return Candidate(
        last.before + last.number + last.after,
        tuple(times),
        counts=True,
        is_regular=is_regular,
        is_whole_number=is_whole,
        names_work=names_work,
        may_restart=not total and "iter" in context and step == 1 and len(values) == len(matches),
        total=total and total - done_before,
        seconds_left=total and (total - values[-1]) / speed,
    )


def _recur(times: Sequence[float]) -> bool:
    """A table or an echoed input arrives in one burst, or a few."""
    if len(times) < _LEAST_ADVANCES or (span := times[-1] - times[0]) < 2 * _BURST_SECONDS:
        return False
    return len({int(3.999 * (time - times[0]) / span) for time in times}) >= _LEAST_ADVANCES


def _advances(matches: Sequence[Match]) -> list[tuple[float, Match]]:
    """Those with a new highest number. None if it falls, except as ranks lag behind each other."""
    advances: list[tuple[float, Match]] = []
    repeats: list[int] = []
    has_fallen = False
    for match in matches:
        if (value := printed_number(match.number)) is None or not 0 <= value < 1e300:
            return []
        if not advances or value > advances[-1][0]:
            advances.append((value, match))
            repeats.append(0)
        has_fallen |= value < advances[-1][0]
        repeats[-1] += 1
    if has_fallen:
        ranks = statistics.median(Counter(match.number for match in matches).values())
        if ranks < 2 or statistics.median(repeats) < 2 or max(repeats) > 10 * ranks:
            return []
    return advances


def _stated_total(advances: Sequence[tuple[float, Match]]) -> float | None:
    """As in "10 of 5000" and "10/5000"."""
    found = {each and each[1] for each in (_OUT_OF.match(m.after.lower()) for _, m in advances)}
    total = float(text) if len(found) == 1 and (text := found.pop()) else 0
    return total if total >= advances[-1][0] else None


def _total_by_percentage(value: float, line: str) -> float | None:
    """If the line says what share of the whole that is, to within a few per cent."""
    found = _PERCENTAGE.search(line)
    if not found or not re.search(r"progress|complete|done|fraction|[(\[] *[\d.]+ ?%", line):
        return None
    is_fine = float(found[1]) * 10 ** len(found[2] or "") >= 20
    return 100 * value / float(found[1]) if is_fine and float(found[1]) <= 100 else None


def _is_inner_loop(before: str) -> bool:
    """As the batches of "epoch 1/10, batch 5/100", whose total is not the job's."""
    outer = re.findall(r"([a-z]+)\W*\d+\s*(?:/|of)\s*\d+", before)
    return "epoch" in before or not all(map(_PLACE.fullmatch, outer))
