"""The Tuner, for a loop inside a Python application."""

import atexit
import math
import os
import sys
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

import msgspec

from hpctune.app import forks
from hpctune.app.chooser import plain_values
from hpctune.app.collective import Collective
from hpctune.app.knowledge_source import Source
from hpctune.app.monitors import Monitors
from hpctune.app.ranks import Client, Server
from hpctune.app.refresher import KnowledgeRefresher
from hpctune.app.step_energy import StepEnergy
from hpctune.app.stepper import Stepper, Turn, failure_of
from hpctune.errors import BadInput, unknown
from hpctune.production.campaign import ProductionCampaign, knowledge_base, read_file
from hpctune.spec.campaign import names_joules
from hpctune.spec.goal import Goal, objectives_of
from hpctune.spec.trial.metrics import BUILT_IN_METRICS, JOULES, MONITORS
from hpctune.spec.values import Input

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

DEFAULT_STATE = "default"
_FAILING_PATIENCE = 2.0  # seconds for other ranks, which may be stuck waiting for this one


class Tuner:
    """Chooses the knobs of one block of code, step by step, and learns from each.

    With `comm`, every rank makes one, and the ranks share the exploration. With `collective` too,
    they take each step together, and with the same knobs. `monitors` names the costly ones that
    are to run in every step: `max_rss`, `memory`, `system_cpu` and `joules`.
    """

    def __init__(
        self,
        campaign: str | os.PathLike[str],
        kb: str | os.PathLike[str] | None = None,
        comm: "Intracomm | None" = None,
        *,
        collective: bool = False,
        monitors: Iterable[str] = (),
    ) -> None:
        self._path, self._file = Path(campaign).absolute(), read_file(Path(campaign))
        self._kb = knowledge_base(None if kb is None else Path(kb), self._file, self._path)
        self._monitors = frozenset(monitors)
        for name in self._monitors - {*BUILT_IN_METRICS, *MONITORS, JOULES}:
            raise unknown("monitor", name, (*BUILT_IN_METRICS, *MONITORS, JOULES))
        self._states = {DEFAULT_STATE: self._file.goal, **self._file.states}
        self._state, self._is_closed = DEFAULT_STATE, False
        self._pid, self._is_inherited, self._forks = os.getpid(), False, forks.count()
        self._opening = threading.RLock()
        self._production: ProductionCampaign | None = None
        self._refresher: KnowledgeRefresher | None = None
        self._stepper: Stepper | None = None
        if self._file.inputs:  # else the first step tells what an input is
            _ = self._subject_for({}).revision
        own = comm.Dup() if comm is not None and comm.size > 1 else None
        self._energy: StepEnergy | None = None
        fields = self._file.inputs[0] if self._file.inputs else ()
        is_named = names_joules(self._file) and JOULES not in {*self._file.knobs, *fields}
        if is_named or JOULES in self._monitors:
            self._energy = StepEnergy(own, collective, is_required=JOULES in self._monitors)
        self._together = Collective(own) if own and collective else None
        shared = None if collective else own
        self._client = Client(shared) if shared and shared.rank else None
        self._server = Server(shared, self._keeper_for) if shared and not shared.rank else None
        atexit.register(self._close_at_exit)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._close(is_failing=bool(kind and not issubclass(kind, SystemExit)))

    def step(self, /, **fields: Any) -> "Step":
        """For a `with` block, which is timed. The arguments are the input's fields."""
        return Step(self, fields)

    def best(self, /, **fields: Any) -> dict[str, Any]:
        """The knobs that a step would exploit with now."""
        self._follow_fork()
        if self._together:
            return self._together.from_first_rank(lambda: dict(self._ready(fields).best(fields)))
        return dict(self._ready(fields).best(fields))

    @property
    def state(self) -> str:
        """The name of the goal in force: `default` for [goal], or one of [states]."""
        return self._state

    @state.setter
    def state(self, name: str) -> None:
        if name not in self._states:
            raise unknown("state", name, self._states)
        if self._stepper and name != self._state:
            self._stepper.pursue(self._states[name])
        self._state = name

    def set_goal(
        self,
        *,
        minimize: str | Iterable[str] | None = None,
        maximize: str | Iterable[str] | None = None,
        subject_to: str | Iterable[str] | None = None,
        confidence: float | None = None,
        state: str | None = None,
    ) -> None:
        """Change the given parts of the current state, or of a named one, which may be new."""
        name = self._state if state is None else state
        parts = msgspec.structs.asdict(self._states.get(name, self._states[self._state]))
        if minimize is not None or maximize is not None:
            parts |= {"minimize": objectives_of(minimize), "maximize": objectives_of(maximize)}
        if subject_to is not None:
            parts["subject_to"] = [subject_to] if isinstance(subject_to, str) else list(subject_to)
        if confidence is not None:
            parts["confidence"] = confidence
        try:
            goal = msgspec.convert(parts, Goal)
        except msgspec.ValidationError as error:
            raise BadInput(f"set_goal: {error}") from None
        if self._stepper and name == self._state:
            self._stepper.pursue(goal)
        elif self._stepper:
            self._stepper.check(goal)
        self._states[name] = goal

    @property
    def ratios(self) -> dict[str, float]:
        """Expected over observed, for each metric whose limit reacts."""
        return self._stepper.chooser.reaction.ratios if self._stepper else {}

    def close(self) -> None:
        """Record what is left, and publish the knowledge base."""
        self._close(is_failing=False)

    def _close_at_exit(self) -> None:
        self._close(is_failing=hasattr(sys, "last_value"))

    def _close(self, is_failing: bool) -> None:
        self._follow_fork()
        if self._is_closed:
            return
        self._is_closed, patience = True, _FAILING_PATIENCE if is_failing else math.inf
        atexit.unregister(self._close_at_exit)
        try:
            if self._together:
                self._together.file_last_step(patience)
        finally:
            if self._stepper:
                self._stepper.close()
            if self._forks != forks.count() and not (self._is_inherited or self._client):
                self._publish_for_children()
            if ranks := self._client or self._server:
                ranks.close(patience)
            elif self._refresher:
                self._refresher.close()

    def _follow_fork(self) -> None:
        """A forked child has no threads and no MPI, and its parent records the earlier steps."""
        if self._pid != os.getpid():
            self._pid, self._is_inherited, self._opening = os.getpid(), True, threading.RLock()
            self._stepper = self._refresher = self._together = self._client = self._server = None

    def _publish_for_children(self) -> None:
        """They seldom close their Tuner, and this process may have taken no step."""
        is_keeper = self._refresher or not self._together
        if is_keeper and (fields := forks.unpublished_input(self._kb)) is not None:
            self._keeper_for(fields).has_children = True
            if self._server:
                self._server.refresher = self._refresher

    def _subject_for(self, fields: Mapping[str, Any]) -> ProductionCampaign:
        with self._opening:
            if not self._production:
                production = ProductionCampaign(
                    self._path, self._file, self._kb, plain_values(fields), True
                )
                _ = production.campaign
                self._production = production
            return self._production

    def _keeper_for(self, fields: Input) -> KnowledgeRefresher:
        with self._opening:
            self._refresher = self._refresher or KnowledgeRefresher(self._subject_for(fields))
            return self._refresher

    def _ready(self, fields: dict[str, Any]) -> Stepper:
        if not self._stepper:
            production = self._subject_for(fields)
            if is_child := self._is_inherited or forks.is_worker():
                forks.gather_siblings(self._kb)
            source: Source = self._client or self._keeper_for(fields)
            if self._client:
                self._client.open(production)
            if self._server:
                self._server.refresher = self._refresher
            stepper = Stepper(production, source, may_wait=not is_child)
            stepper.pursue(self._states[self._state])
            self._stepper = stepper
        return self._stepper

    def _begin(self, step: "Step", fields: dict[str, Any]) -> None:
        if self._is_closed:
            raise BadInput("this Tuner is closed")
        self._follow_fork()
        step._pid = self._pid
        if self._server:
            self._server.poll()
        if self._together:
            decided = self._together.from_first_rank(lambda: self._decide(step, fields))
        else:
            decided = self._decide(step, fields)
        knobs, step.is_exploring, step.relaxed, costly = decided
        step.knobs = dict(knobs)
        step._monitors = Monitors(step.is_exploring, costly, self._energy)

    def _decide(
        self, step: "Step", fields: dict[str, Any]
    ) -> tuple[Mapping[str, Any], bool, tuple[str, ...], frozenset[str]]:
        stepper = self._stepper or self._ready(fields)
        step._turn = turn = stepper.begin(fields)
        costly = (
            self._monitors | stepper.chooser.costly if self._monitors else stepper.chooser.costly
        )
        if turn.order:
            return turn.order.knobs, True, (), costly
        return turn.entry.knobs, False, turn.entry.relaxed, costly

    def _end(self, step: "Step", metrics: dict[str, float] | None, failure: str) -> None:
        if step._pid != os.getpid():  # a step is recorded by the process that began it
            return
        if not self._together:
            assert self._stepper
            self._stepper.end(step._turn, metrics, failure)
            return
        self._together.end_step(
            (metrics, failure), lambda all_: self._ready({}).end(step._turn, *all_)
        )


class Step:
    """`knobs` are this step's. Set `items` to how many it handled, for `throughput`."""

    __slots__ = (
        "_fields",
        "_monitors",
        "_pid",
        "_recorded",
        "_tuner",
        "_turn",
        "is_exploring",
        "items",
        "knobs",
        "relaxed",
    )
    knobs: dict[str, Any]
    is_exploring: bool
    relaxed: tuple[str, ...]  # the constraints that no configuration is expected to meet
    _monitors: Monitors
    _pid: int
    _turn: Turn

    def __init__(self, tuner: Tuner, fields: dict[str, Any]) -> None:
        self._tuner, self._fields, self.items = tuner, fields, 1.0
        self._recorded: dict[str, float] = {}

    def __enter__(self) -> Self:
        self._tuner._begin(self, self._fields)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        metrics = self._monitors.read(float(self.items), self._recorded)
        if error is None:
            self._tuner._end(self, metrics, "")
        elif isinstance(error, Exception) and not isinstance(error, BadInput):
            self._tuner._end(self, metrics, failure_of(error))
        else:  # Ctrl-C, or a mistake in calling hpctune
            self._tuner._end(self, None, "")

    def record(self, /, **metrics: float) -> None:
        """The application's own metrics. One with a monitor's name replaces that."""
        for name, value in metrics.items():
            try:
                self._recorded[name] = float(value)
            except (TypeError, ValueError):
                raise BadInput(f"the metric '{name}' must be a number, not {value!r}") from None
