"""What the loop tells whoever is watching."""

from dataclasses import dataclass
from typing import Protocol

from hpctune.knowledge.records import Observation
from hpctune.knowledge.winner import Winner


@dataclass(frozen=True)
class Progress:
    done: int  # trials, those of earlier runs included
    total: int  # an estimate, since confirmation goes on as the noise requires
    seconds_left: float | None
    is_confirming: bool
    best: Winner | None  # for the first input


class Watcher(Protocol):
    def trial_failed(self, observation: Observation) -> None: ...

    def show(self, progress: Progress) -> None: ...
