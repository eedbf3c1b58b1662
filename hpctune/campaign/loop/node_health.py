"""The workers of one node type, watched for a broken node.

A node that fails every trial at once is always free, and would take the whole budget. So after
a streak of failures a node rests, until it has passed a probe: a configuration known to work.
Only trials on one node count here, since on several, any of them may be to blame.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from hpctune.execution.trial import Trial
from hpctune.knowledge.records import Observation
from hpctune.spec.campaign import Campaign

FIRST_PATIENCE = 3  # failures in a row, on a node that has had no success
LATER_PATIENCE = 8
PROBES = 2  # of different configurations if possible, since one may be flaky


@dataclass
class _Node:
    streak: list[Observation] = field(default_factory=list)
    patience: int = FIRST_PATIENCE
    quarantined: list[int] = field(default_factory=list)
    is_being_probed: bool = False
    failed_probes: int = 0

    @property
    def is_broken(self) -> bool:
        return self.failed_probes == PROBES


class NodeHealth:
    def __init__(self, hosts: Mapping[int, str], known_to_work: Observation | None) -> None:
        self._hosts = hosts
        self._nodes = {host: _Node() for host in hosts.values()}
        self._suspects: dict[str, _Node] = {}
        self._quickest = self._other = known_to_work
        self.idle = deque(hosts)

    def quarantine_suspects(self) -> None:
        for _ in range(len(self.idle) if self._suspects else 0):
            self.release(self.idle.popleft())

    def take(self, team: Sequence[int]) -> None:
        for worker in team:
            self.idle.remove(worker)

    @property
    def is_idle(self) -> bool:
        """Whether no worker has a trial or a probe."""
        quarantined = sum(len(node.quarantined) for node in self._suspects.values())
        return len(self.idle) + quarantined == len(self._hosts)

    def readmit(self) -> bool:
        """If all wait for suspects that cannot be probed, trust those. Says whether it did."""
        waiting = [] if self._quickest or not self.is_idle else list(self._suspects)
        for host in waiting:
            self._trust(host)
        return bool(waiting)

    def release(self, worker: int) -> None:
        node = self._suspects.get(self._hosts[worker])
        (node.quarantined if node else self.idle).append(worker)

    def note(self, observation: Observation) -> None:
        node = self._nodes[observation.host]
        if observation.status == "pruned":
            return
        if observation.has_failed:
            node.streak.append(observation)
            if len(node.streak) >= node.patience:
                self.suspect(observation.host)
            return
        other = observation
        if not self._quickest or observation.elapsed < self._quickest.elapsed:
            self._quickest, other = observation, self._quickest or observation
        if other.knobs != self._quickest.knobs:
            self._other = other
        if observation.host not in self._suspects:
            node.streak.clear()
            node.patience = max(node.patience, LATER_PATIENCE)

    def suspect(self, host: str) -> None:
        self._suspects[host] = self._nodes[host]
        # With nothing to compare a node with, the configurations or an outage get the blame.
        if not self.has_several_nodes or (self._suspects == self._nodes and not self._quickest):
            for suspect in list(self._suspects):
                self._trust(suspect)

    @property
    def has_several_nodes(self) -> bool:
        return len(self._nodes) > 1

    def is_suspect(self, host: str) -> bool:
        return host in self._suspects

    def is_broken(self, host: str) -> bool:
        return self._nodes[host].is_broken

    @property
    def is_all_broken(self) -> bool:
        return all(node.is_broken for node in self._nodes.values())

    def probes(self) -> Iterator[tuple[int, Trial]]:
        """Resting workers that are to repeat a successful trial now."""
        for node in self._suspects.values():
            model = (self._other if node.failed_probes else None) or self._quickest
            if model and node.quarantined and not (node.is_being_probed or node.is_broken):
                node.is_being_probed = True
                afresh = any(failure.reason.startswith("build ") for failure in node.streak)
                yield node.quarantined.pop(), Trial(model.knobs, model.input, builds_afresh=afresh)

    def note_probe(self, host: str, has_passed: bool) -> None:
        node = self._nodes[host]
        node.is_being_probed = False
        node.failed_probes = 0 if has_passed else node.failed_probes + 1
        if has_passed:
            node.streak.clear()
            self._trust(host)

    def take_unfair_failures(self, host: str) -> list[Observation]:
        """The failures that were a broken node's fault, each of them once."""
        node = self._nodes[host]
        if not node.is_broken:
            return []
        failures, node.streak = node.streak, []
        return failures

    def _trust(self, host: str) -> None:
        node = self._suspects.pop(host)
        node.patience = max(2 * node.patience, LATER_PATIENCE)
        self.idle.extend(node.quarantined)
        node.quarantined.clear()


def probe_model(campaign: Campaign, successes: Iterable[Observation]) -> Observation | None:
    """The first that fits this job too."""
    for success in successes:
        if not campaign.recipe.sizing or campaign.allows(success.knobs, success.input):
            return success
    return None
