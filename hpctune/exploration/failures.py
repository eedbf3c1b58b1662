"""The rules for failures: what is tried again, what is avoided, and when exploring stops."""

import math
import shlex
import textwrap
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from pathlib import Path

from hpctune.execution.program_error import program_error
from hpctune.knowledge.points import Histories, has_worked
from hpctune.knowledge.records import ID_DIGITS, Observation
from hpctune.spec.campaign import Campaign
from hpctune.spec.values import Configuration, Key, describe

FIRST_TRIALS = 8
_MOST_FAILURES_IN_A_ROW = 3  # then the cause is unlikely to be the configurations


def to_retry(
    campaign: Campaign, study: Histories, is_asked: bool, blamed: Container[str]
) -> list[Configuration]:
    """The failed configurations that a campaign tries again. `blamed` are ids of observations."""
    # Where nothing has worked, the cause lay outside the knobs, and may have been mended.
    is_due = is_asked or not any(map(has_worked, study.values()))
    limit, retried = campaign.recipe.timeout or math.inf, []
    for history in study.values():
        last = history[-1]
        if has_worked(history) or last.status == "pruned" or last.id in blamed:
            continue
        is_needed = last.knobs == campaign.baseline and campaign.file.goal.uses_baseline()
        has_more_time = last.status == "timeout" and limit > (last.timeout or math.inf)
        if is_due or is_needed or has_more_time:
            retried.append(last.knobs)
    return retried


def broken_configurations(studies: Iterable[Histories]) -> set[Key]:
    """Those that have never worked, and have failed where others do. Production avoids them."""
    worked, failed = set(), set()
    for study in studies:
        good = {key for key, history in study.items() if has_worked(history)}
        worked |= good
        failed |= {key for key in study if good and study[key][-1].has_failed}
    return failed - worked


def is_failing(observations: Iterable[Observation]) -> bool:
    """Whether the latest few have all failed. Production then pauses its exploration."""
    latest = sorted(observations, key=lambda o: o.time)[-_MOST_FAILURES_IN_A_ROW:]
    return sum(o.has_failed for o in latest) == _MOST_FAILURES_IN_A_ROW


class FirstTrials:
    """Judges by the first trials to start, not to finish: failures tend to finish first."""

    def __init__(self, any_succeeded: bool) -> None:
        self.any_succeeded = any_succeeded
        self._watched: set[str] = set()
        self._failed = 0

    def started(self, trial_id: str) -> None:
        if len(self._watched) < FIRST_TRIALS:
            self._watched.add(trial_id)

    def finished(self, observation: Observation) -> None:
        if observation.status == "ok":
            self.any_succeeded = True
        elif observation.id in self._watched:
            self._failed += 1

    def forget(self, failure: Observation) -> None:
        if failure.id in self._watched:
            self._watched.remove(failure.id)
            self._failed -= 1

    @property
    def all_failed(self) -> bool:
        return not self.any_succeeded and self._failed == FIRST_TRIALS


def error_of(failure: Observation) -> str:
    """The lines that tell why it failed. Without a transcript, only the end of its log is known."""
    kept = failure.transcript and failure.transcript.error
    return kept or program_error([failure.log.encode(errors="replace")])


def explain(failures: Sequence[Observation], kb: Path | str = "KB") -> str:
    """The commonest causes, and one failure in full."""
    causes = Counter(failure.reason for failure in failures).most_common(3)
    lines = [f"{count} x {reason}" for reason, count in causes]
    example = next(failure for failure in failures if failure.reason == causes[0][0])
    where = f" on {example.host}" if example.host else ""  # an import may not say
    lines.append(f"for example {describe(example.knobs | example.input)}{where}")
    if error := error_of(example):
        lines[-1] += ", which printed:"
        lines += (f"| {line}" for line in error.splitlines())
    if example.transcript:
        command = shlex.join(["hpctune", "show", str(kb), example.id[:ID_DIGITS]])
        lines.append(f"for its command and output: {command}")
    if example.trial_dir:
        lines.append(f"its folder is kept: {example.trial_dir}")
    return textwrap.indent("\n".join(lines), "  ")
