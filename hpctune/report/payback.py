"""After how many tuned runs the node-hours of tuning are won back."""

import math
from dataclasses import dataclass, replace

from hpctune.knowledge.selection.gain import Winner
from hpctune.knowledge.selection.ranking import Ranking
from hpctune.spec.goal import Goal
from hpctune.spec.search_space.expressions import Expression
from hpctune.spec.trial.metrics import NODE_HOURS

_BASELINE_WINS = "the baseline wins, so nothing is saved"
NO_CHEAPER = "the winner takes no fewer node-hours than the baseline"
NO_SAVING = (_BASELINE_WINS, NO_CHEAPER)  # for other reasons, a saving is only unknown


@dataclass(frozen=True)
class Payback:
    runs: int | None  # None without a reliable saving; `doubt` then says why
    doubt: str = ""  # a JSON field
    node_seconds_saved: float | None = None  # by one run
    fewest: int | None = None  # within the saving's interval, if it has one
    most: int | None = None
    projected: bool = False  # the saving, from short trials


class Paybacks:
    def __init__(self, winner: Winner, node_hours: float) -> None:
        self._spent, points = 3600 * node_hours, winner.points
        metric = NODE_HOURS if NODE_HOURS in points.mean else "time"
        self._seconds = 3600 if metric == NODE_HOURS else 1
        self._goal = Goal(minimize=metric)
        self._ranking = Ranking(points, self._goal) if metric in points.mean else None

    def of(self, winner: Winner) -> Payback:
        if winner.is_baseline:
            return Payback(None, _BASELINE_WINS)
        if not self._ranking or not self._ranking.has_objective[winner.choice.row]:
            return Payback(None, "the winner's time is not known")
        if (short := winner.points.short[winner.choice.row]) and not short.bounds:
            return Payback(None, "the job's length is not known, since [progress] has no total")
        by_cost = Winner(winner.points, self._goal, self._ranking, winner.choice)
        if (gain := by_cost.gain()) is None or (baseline := by_cost.baseline_row) is None:
            return Payback(None, "there is no baseline to compare with")
        # Only the models of a goal's metrics are held to any accuracy.
        is_sought = Expression(winner.goal.objective).names & {"time", NODE_HOURS}
        if winner.is_gain_predicted and not is_sought:
            return Payback(None, "the saving in node-hours was not measured")
        if gain.margin is not None and gain.within_noise:
            return Payback(None, "the saving in node-hours is within the noise")
        if gain.amount <= 0:
            return Payback(None, NO_CHEAPER)
        before = self._seconds * by_cost.estimate(baseline).mean
        saved = gain.amount * before
        payback = Payback(self._runs(saved), "", saved, projected=by_cost.is_gain_projected)
        if gain.interval is None:
            return payback
        bounds = (short and short.bounds) or (1, 1)
        least, most = (end * before * by for end, by in zip(gain.interval, bounds, strict=True))
        return replace(payback, fewest=self._runs(most), most=self._runs(least))

    def _runs(self, saved: float) -> int | None:
        runs = self._spent / saved if saved > 0 else math.inf
        return math.ceil(runs) if math.isfinite(runs) else None
