"""The trials that jobs like this one have run, and how many more this one may run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from hpctune.knowledge.history import History
from hpctune.knowledge.points import Histories, Points, summarise
from hpctune.knowledge.records import Observation, Plan, Record, Retraction, Stop
from hpctune.spec.values import Input, is_number, key_of

TOTAL = "total"  # the input field that holds a job's whole work
LIKE_FACTOR = 1.5  # by which a feature of a like input may differ
_GENEROUS_FACTOR = 2  # a job that may spend this much more than the last is not held back
_BRIEF_SECONDS = 5  # trials that fail within these may as well run in every job
_MOST_FAILURES = 3  # of jobs whose trials took longer. Their own inputs may have been at fault
_LONG_STARTUP = 0.25  # of the run. Then another length may have another winner


@dataclass(frozen=True)
class Study:
    """The trials of one input, among the campaign records of one revision."""

    records: Sequence[Record]
    plan: Plan  # the latest with that input

    @property
    def input(self) -> Input:
        return self.plan.inputs[0]

    @cached_property
    def trials(self) -> list[Observation]:
        return [o for o in History(self.records).unretracted() if o.input == self.input]

    @cached_property
    def points(self) -> Points | None:
        histories: Histories = {}
        for trial in self.trials:
            histories.setdefault(key_of(trial.knobs), []).append(trial)
        return summarise(self.plan.summary, histories.values()) if histories else None

    @cached_property
    def baseline_trials(self) -> list[Observation]:
        """Those that succeeded."""
        baseline = self.plan.summary.baseline
        return [o for o in self.trials if o.knobs == baseline and o.status == "ok"]

    def projected(self, total: float | None) -> float | None:
        """The seconds of an untuned run of this much work, if anything tells."""
        return projected(self.baseline_trials, total)

    def distance(self, fields: Input) -> float:
        """The logarithm of the largest factor between features."""
        if fields.keys() != self.input.keys():
            return math.inf
        keys, distances = self.plan.summary.input_keys, [0.0]
        for name, own in self.input.items():
            other = fields[name]
            if other == own or (name == TOTAL and not self._is_mostly_startup(other)):
                continue
            if name in keys or not (is_number(own) and is_number(other) and own * other > 0):
                return math.inf
            distances.append(abs(math.log(other / own)))
        return max(distances)

    def is_like(self, fields: Input) -> bool:
        return self.distance(fields) <= math.log(LIKE_FACTOR)

    def size_factor(self, fields: Input) -> float:
        """How much larger that input may be."""
        pairs = ((own, fields[name]) for name, own in self.input.items() if name != TOTAL)
        return max([1.0, *(b / a for a, b in pairs if a and is_number(a) and is_number(b))])

    def most_trials(self, means: float, has_winner: bool) -> float:
        """For a job that has these seconds for trials: half as many as the latest job ran."""
        trials, stop = self._latest_run
        if self.is_outspent(means):
            return math.inf
        if has_winner or (stop and stop.reason == "finished"):
            return 0
        if stop and stop.reason == "max_node_hours":
            return len(trials) // 2
        if stop and stop.reason == "failed" and sum(o.elapsed for o in trials) > _BRIEF_SECONDS:
            failures = sum(isinstance(r, Stop) and r.reason == "failed" for r in self.records)
            return math.inf if failures < _MOST_FAILURES else 0
        return math.inf

    def is_outspent(self, means: float) -> bool:
        """Whether the latest job had far fewer seconds than these, and ran out of them."""
        stop = self._latest_run[1]
        return bool(stop and stop.allowance is not None and is_generous(means, stop.allowance))

    @cached_property
    def _latest_run(self) -> tuple[list[Observation], Stop | None]:
        """The trials of the latest job, and how it stopped if it has."""
        runs: list[tuple[list[Observation], Stop | None]] = []
        trials, is_own = list[Observation](), False
        for record in self.records:
            if isinstance(record, Plan):
                is_own = record.inputs[0] == self.input
            elif isinstance(record, Observation) and record.input == self.input:
                trials.append(record)
            elif isinstance(record, Stop) and (is_own or trials):
                runs.append((trials, record))
                trials = []
        return runs[-1] if runs and not trials else (trials, None)

    def _is_mostly_startup(self, total: object) -> bool:
        shorter = min(each for each in (total, self.input[TOTAL]) if is_number(each))
        startup = median([o.metrics.get("startup", 0) for o in self.baseline_trials] or [0])
        return startup > _LONG_STARTUP * (self.projected(shorter) or math.inf)


def is_generous(means: float, earlier: float) -> bool:
    return means > _GENEROUS_FACTOR * earlier


def like_studies(records: Sequence[Record], revision: str, fields: Input) -> list[Study]:
    """The most alike first."""
    own = [record for record in History(records).campaign_records if _is_of(record, revision)]
    plans = {key_of(record.inputs[0]): record for record in own if isinstance(record, Plan)}
    studies = [Study(own, plan) for plan in plans.values()]
    like = (study for study in studies if study.is_like(fields))
    return sorted(like, key=lambda study: study.distance(fields))


def projected(trials: Sequence[Observation], total: float | None) -> float | None:
    """From successful trials of one configuration."""
    lengths = []
    for trial in trials:
        metrics, own = trial.metrics, trial.input.get(TOTAL)
        has_ended = trial.exit_status == 0  # perhaps short of its total, as on converging
        if total and is_number(own) and "time" in metrics:
            seconds = trial.elapsed if has_ended else metrics["time"]
            startup = min(metrics.get("startup", 0), seconds)
            lengths.append(startup + (seconds - startup) * total / own)
        elif has_ended:
            lengths.append(trial.elapsed)
    return median(lengths) if lengths else None


def _is_of(record: Record, revision: str) -> bool:
    if isinstance(record, Plan):
        return record.summary.revision == revision
    return isinstance(record, Retraction) or getattr(record, "revision", "") == revision
