"""Tells an outage, such as a full disk or a missing licence, from configurations that fail.

After a streak of failures, a probe repeats a trial that has worked. If that fails too, the outage
is still on. Otherwise a second probe repeats one of the failures. If that works, the outage has
passed.
"""

from collections.abc import Collection
from dataclasses import dataclass

from hpctune.exploration.orders import Order
from hpctune.knowledge.records import Observation
from hpctune.spec.values import Key, key_of

_FIRST_PATIENCE, _LATER_PATIENCE, _LAST_PATIENCE = 5, 8, 3  # failures in a row
_FIRST_PROBES = 3


@dataclass(frozen=True)
class _Failure:
    observation: Observation
    ended: float
    had_worked: bool


class Outages:
    """Of one node type."""

    def __init__(self, known_to_work: Observation | None) -> None:
        self._quickest = self._latest = known_to_work
        self._streak: list[_Failure] = []
        self._suspected: list[Observation] = []  # a streak that has ended
        self._excused: set[tuple[Key, Key]] = set()
        self._patience = _FIRST_PATIENCE
        self._failed_probes, self._probes = 0, _FIRST_PROBES
        self.probe: Order | None = None  # the one that is running
        self.probe_repeats_failure = False

    def note(self, observation: Observation, began: float, ended: float, had_worked: bool) -> None:
        if observation.has_failed:
            self._streak.append(_Failure(observation, ended, had_worked))
        elif observation.status == "ok":
            self._latest = observation
            self._quickest = min(self._quickest or observation, observation, key=_seconds)
            self._end_streak(began, self._patience)
            self._patience = min(self._patience, _LATER_PATIENCE)

    def next_probe(self, is_last_chance: bool) -> Order | None:
        if self.probe:
            return None
        self.probe_repeats_failure, model = bool(self._suspected), None
        patience = _LAST_PATIENCE if is_last_chance else self._patience
        if self._suspected:  # the first and the last may have failed for reasons of their own
            model = self._suspected[len(self._suspected) // 2]
        elif self._failed_probes or _is_long(self._streak, patience):
            model = self._latest if self._failed_probes % 2 else self._quickest
        self.probe = Order(model.knobs, model.input, "probe") if model else None
        return self.probe

    def note_probe(
        self, began: float, has_passed: bool, may_be_the_node: bool
    ) -> list[Observation]:
        """The failures that have turned out to be an outage's."""
        self.probe = None
        if self.probe_repeats_failure:
            failures, self._suspected = self._suspected, []
            self._patience *= 2  # so that a wide region of failures costs few probes
            if not has_passed:
                return []
            # Only once, or what fails beside other trials and works alone would run for ever.
            failures = [failure for failure in failures if _trial_of(failure) not in self._excused]
            self._excused.update(map(_trial_of, failures))
            return failures
        if has_passed or may_be_the_node:  # in which case `NodeHealth` takes over
            self._probes += self._failed_probes  # the program is flaky
            self._end_streak(began, 0)
        else:
            self._failed_probes += 1
        return [failure.observation for failure in self._streak if self.is_on]

    def forget(self, failures: Collection[Observation]) -> None:
        self._streak = [each for each in self._streak if each.observation not in failures]
        self._suspected = [each for each in self._suspected if each not in failures]

    @property
    def probe_builds(self) -> bool:
        """A cached build would hide an outage of the compiler."""
        failures = self._suspected or [each.observation for each in self._streak]
        return any(failure.reason.startswith("build ") for failure in failures)

    @property
    def is_on(self) -> bool:
        return self._failed_probes >= self._probes

    def _end_streak(self, success_began: float, patience: int) -> None:
        """A success says nothing of failures after its start: it may have got its licence first."""
        before = [failure for failure in self._streak if failure.ended <= success_began]
        if _is_long(before, patience):
            self._suspected += (failure.observation for failure in before)
        if before or not self._streak:
            self._streak, self._failed_probes = self._streak[len(before) :], 0


def _is_long(streak: list[_Failure], patience: int) -> bool:
    """One configuration that keeps failing is no outage. Two are enough if one had worked."""
    configurations = {_trial_of(failure.observation) for failure in streak}
    is_telling = any(failure.had_worked for failure in streak)
    return len(configurations) >= (min(patience, 2) if is_telling else patience)


def _trial_of(observation: Observation) -> tuple[Key, Key]:
    return key_of(observation.knobs), key_of(observation.input)


def _seconds(observation: Observation) -> float:
    return observation.elapsed
