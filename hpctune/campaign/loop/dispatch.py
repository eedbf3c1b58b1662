"""Decides which trial starts next, and on which workers."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hpctune.build_marker import is_built
from hpctune.campaign.loop.node_health import NodeHealth
from hpctune.campaign.loop.outages import Outages
from hpctune.errors import HpctuneError
from hpctune.execution.trial import Placement, Trial, Worker
from hpctune.exploration.orders import Order
from hpctune.exploration.planner import Planner
from hpctune.knowledge.selection.select import find_winner
from hpctune.spec.values import Input, describe


@dataclass(eq=False)
class _Block:
    """Orders that run one after another, on the same workers as far as possible."""

    orders: deque[Order]
    workers: list[int] = field(default_factory=list)


class Dispatcher:
    """For the studies and workers of one node type.

    A trial that needs more nodes than are free waits for them. Only the rest of a block that
    has begun overtakes it.
    """

    def __init__(
        self,
        planners: Sequence[Planner],
        health: NodeHealth,
        outages: Outages,
        workers: Sequence[Worker],
        placement: Placement | None,
        due_small: Callable[[Callable[[Input], bool]], Iterable[Planner]] = lambda _: (),
    ) -> None:
        self.health, self._workers, self._placement = health, workers, placement
        self.outages, self._turns = outages, deque(planners)
        self._due_small = due_small
        self._has_checked_build: set[Planner] = set()
        self._waiting: deque[_Block] = deque()
        self._running: dict[str, _Block] = {}  # by the id of the order

    def orders(
        self, may_explore: Callable[[Input], bool], may_start: Callable[[Order], bool]
    ) -> Iterator[tuple[Order, Trial, list[int]]]:
        """What is to start now, each with the workers that it takes."""
        while self.health.idle or (self._waiting and self.health.readmit()):
            if not self._waiting and (fresh := self._next(may_explore)):
                self._waiting.append(fresh)
            if not self._waiting:
                return
            block = next((each for each in self._waiting if each.workers), self._waiting[0])
            if not may_start(order := block.orders[0]):
                return
            afresh = order is self.outages.probe and self.outages.probe_builds
            trial = Trial(order.knobs, order.input, order.phase == "rebuild", afresh, id=order.id)
            if not (team := self._team_for(trial, block.workers)):
                if self.health.readmit():
                    continue
                if self.health.is_idle:
                    raise HpctuneError(
                        f"too few working nodes are left for {describe(order.knobs)}"
                    )
                return
            self._waiting.remove(block)
            block.workers += (worker for worker in team if worker not in block.workers)
            self._running[block.orders.popleft().id] = block
            self.health.take(team)
            if self._placement:
                # In the job's order: with another in srun's --nodelist, PMIx can hang in MPI_Init.
                nodes = {self._workers[at].host: self._workers[at].cpus for at in sorted(team)}
                trial = replace(trial, nodes=nodes)
            yield order, trial, team

    def finished(self, order: Order) -> None:
        if (block := self._running.pop(order.id, None)) and block.orders:
            self._waiting.append(block)

    def _team_for(self, trial: Trial, preferred: list[int]) -> list[int] | None:
        idle = self.health.idle
        own = [worker for worker in preferred if worker in idle]
        if self._placement:
            return self._placement.team_for(trial, [*own, *(w for w in idle if w not in own)])
        return own[:1] or [idle[0]]

    def _next(self, may_explore: Callable[[Input], bool]) -> _Block | None:
        if probe := self.outages.next_probe(is_last_chance=False):
            return _Block(deque([probe]))
        for small in self._due_small(may_explore):
            if not small.awaits_pace and (order := small.ask(may_explore(small.input))):
                return _Block(deque([order]))
        for _ in range(len(self._turns)):
            self._turns.rotate(-1)
            if (planner := self._turns[-1]).awaits_pace:
                continue
            order = planner.ask(may_explore(planner.input), len(self.health.idle))
            if order := order or self._rebuild(planner):
                return _Block(deque([order, *planner.rest_of_block()]))
        probe = self.outages.next_probe(is_last_chance=self.health.is_idle)
        return _Block(deque([probe])) if probe else None

    def _rebuild(self, planner: Planner) -> Order | None:
        """Once a study has ended: scratch space gets purged, and jobs need the winner's build."""
        if planner.running or planner.awaits_round or planner in self._has_checked_build:
            return None
        self._has_checked_build.add(planner)
        summary = (points := planner.points()).summary
        if summary.build_knobs is None or not (winner := find_winner(points, summary.goal)):
            return None
        if is_built(Path(summary.builds, points.build[winner.choice.row])):
            return None
        return Order(points.configuration(winner.choice.row), planner.input, "rebuild")
