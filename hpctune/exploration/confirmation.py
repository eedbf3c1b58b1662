"""Decides which configurations to measure again, so that the winner is not just lucky.

They run in blocks. A block's trials follow each other on one node, and one of them is the
baseline's, so that a slow node or a slow hour affects both sides of a comparison alike.
"""

import statistics
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from hpctune.knowledge.points import CONFIRMING_RUNS, Histories, Points
from hpctune.knowledge.selection.gain import Winner
from hpctune.knowledge.selection.select import find_winner
from hpctune.spec.goal import Goal

RIVALS = 2  # that run again even if they look worse than the leader
MAX_CANDIDATES = 10  # past this many, only a new leader is added
MAX_RIVAL_RUNS, MAX_WINNER_RUNS, MAX_PROMISING_RUNS = 5, 8, 12
MAX_NODES = 8  # that the first round spreads over
RESOLUTION = 0.02  # a difference this small is not worth further runs
TYPICAL_RUNS = 2 * CONFIRMING_RUNS + 2 * RIVALS
TYPICAL_BLOCK = RIVALS + 2
_MAX_TRIALS, _KEPT_FOR_LEADER = 60, 20
_RIVAL_RUNS_AT_ONCE = 2
_MANY_WORKERS = 32


def most_trials(repeats: int | None) -> int:
    """The bound on the confirming trials of one study, until it explores again."""
    extra = max((repeats or 0) - CONFIRMING_RUNS, 0)
    return 0 if repeats == 1 else _MAX_TRIALS + TYPICAL_BLOCK * extra


def current_series(histories: Histories) -> int:
    """A new configuration's result starts a new series, since the machine may have changed."""
    observations = [o for history in histories.values() for o in history]
    series, when = max(((o.series, o.time) for o in observations if o.series), default=(0, 0))
    # Confirmation itself reopens pruned configurations, and must not start again for those.
    fresh = (o for history in histories.values() if history[0].status != "pruned" for o in history)
    is_stale = any(o.time > when and o.phase == "explore" and o.status == "ok" for o in fresh)
    return max(series + is_stale, 1)


def next_round(
    points: Points,
    goal: Goal,
    done: Sequence[int],
    room: int,
    repeats: int = 1,
    workers: int = 1,
    nodes: int = 1,
    is_midway: bool = False,
) -> list[list[int]]:
    """Blocks of rows to measure now, at most `room` rows in all; none once the winner stands.

    `done` are the rows of this series' trials, in order, which may end `is_midway` in a round.
    Whether there is a round depends only on the observations, so a finished campaign that is run
    again measures nothing.
    """
    if not (winner := find_winner(points, goal)):
        return []
    leader, attempts = winner.choice.row, np.bincount(done, minlength=len(points)).tolist()
    baseline, least = int(points.baseline_row[leader]), max(CONFIRMING_RUNS, repeats)
    pairs = min(attempts[leader], attempts[baseline if baseline >= 0 else leader])
    targets, is_wide = {leader: _leader_target(winner, pairs, least)}, workers >= _MANY_WORKERS
    if room > _KEPT_FOR_LEADER:
        targets |= _rival_targets(winner, attempts)
    if not done:  # the nodes are held anyway, and this shows how they differ
        targets[leader] = max(least, min(workers, nodes, MAX_NODES))
        if is_wide:  # one large round idles the workers for less time than several small ones
            targets = {row: max(target, MAX_WINNER_RUNS) for row, target in targets.items()}
    due = {row: target - attempts[row] for row, target in targets.items() if attempts[row] < target}
    if baseline >= 0:
        beside = max(due.values(), default=0)
        if is_midway:  # the baseline may have had its turns, while the others are still running
            lacking = (targets[row] - _runs_beside(row, baseline, done) for row in due)
            beside = min(beside, max(lacking, default=0))
        due[baseline] = max(beside, due.get(baseline, 0), least - attempts[baseline])

    order, blocks = _in_turn(list(due), done), []
    groups = [order]
    if is_wide and baseline >= 0 and len(due) > 2:  # all wait for the longest block
        groups = [[row, baseline] for row in order if row != baseline]
    for turn, group in product(range(min(workers, max(due.values(), default=0))), groups):
        block = [row for row in (group[::-1] if turn % 2 else group) if turn < due[row]]
        if block == [baseline] and len(groups) > 1:
            continue
        if (room := room - len(block)) < 0:
            break
        blocks.append(block)
    return blocks


def _leader_target(winner: Winner, pairs: int, least: int) -> int:
    """How many attempts it may reach."""
    points, row = winner.points, winner.choice.row
    gain = winner.gain() if pairs >= least and not winner.is_baseline else None
    if gain and gain.within_noise:
        if gain.margin is None or gain.amount > max(gain.margin / 3, RESOLUTION):
            return max(least, MAX_PROMISING_RUNS)
        if gain.margin > (RESOLUTION if gain.is_fraction else 0):
            return max(least, MAX_WINNER_RUNS)
    is_on_probation = points.failures[row] and points.reliable[row]
    return max(least, MAX_WINNER_RUNS) if is_on_probation else least


def _rival_targets(winner: Winner, attempts: Sequence[int]) -> dict[int, int]:
    points, leader = winner.points, winner.estimate(winner.choice.row)
    others = ~points.is_baseline & points.reliable
    others[winner.choice.row] = False
    has_run = np.array(attempts) > 0
    targets = {}
    for row in _rivals(winner, others & has_run):
        # By the median, so that one disturbed run does not put a rival out.
        costs = [cost for _, cost in winner.run_costs(row)] or [winner.estimate(row).mean]
        lead = statistics.median_low(costs) - leader.mean
        if lead < -2 * RESOLUTION * abs(leader.mean):
            targets[row] = MAX_WINNER_RUNS if points.confirmed[row] else CONFIRMING_RUNS
        elif lead < 0:
            targets[row] = MAX_RIVAL_RUNS

    targets = {
        row: min(target, attempts[row] + _RIVAL_RUNS_AT_ONCE) for row, target in targets.items()
    }
    tried = int((others & has_run).sum())
    places = range(tried, min(tried + RIVALS + bool(tried), MAX_CANDIDATES))
    for place, row in zip(places, _rivals(winner, others & ~has_run), strict=False):
        is_ahead = winner.estimate(row).mean < leader.mean - RESOLUTION * abs(leader.mean)
        if place < RIVALS or is_ahead:
            targets[row] = 1
    return targets


def _rivals(winner: Winner, among: np.ndarray) -> Iterator[int]:
    """The best first. A configuration that misses a constraint is no rival, however fast it is."""
    while (rival := winner.ranking.best(among)) and set(rival.relaxed) <= {*winner.choice.relaxed}:
        among[rival.row] = False
        yield rival.row


def _runs_beside(row: int, baseline: int, done: Sequence[int]) -> int:
    """The baseline's runs since about when this row joined the series."""
    first = done.index(row) if row in done else len(done)
    earlier = done[:first].count(baseline)
    return done[first:].count(baseline) + (earlier if earlier <= CONFIRMING_RUNS else 0)


def _in_turn(rows: list[int], done: Sequence[int]) -> list[int]:
    """First those that the latest block lacks. Then that block backwards, to cancel a trend."""
    block: set[int] = set()
    for row in done:
        block = {row} if row in block else {*block, row}
    latest = {row: at for at, row in enumerate(done)}
    return sorted(rows, key=lambda row: (row in block, -latest.get(row, -1)))
