"""What a small input saves: campaigns replayed on programs that were measured at several sizes.

The score is the machine time until a trial of the real input is within 5% of its optimum, in runs
of that optimum. A trial costs at most 1.5 times its size's leader, as if pruned.
"""

import dataclasses
import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from hpctune.campaign.loop.progress import Progress
from hpctune.campaign.loop.trial_loop import Loop, LoopHooks
from hpctune.execution.trial import Outcome, Trial, Worker
from hpctune.exploration.plan_record import record_plan
from hpctune.exploration.revision import Revision
from hpctune.knowledge.records import Observation
from hpctune.knowledge.storage.store import Store
from hpctune.learning.designs.space_filling import Row
from hpctune.spec.campaign import Campaign, campaign_of
from hpctune.spec.schema import CampaignFile, SearchTable

from spaces import Measured

NEAR, CAP, MAX_REAL_TRIALS = 1.05, 1.5, 100
# The scores of commit 0f3fd7f's search without a small input, over ten seeds.
COLD_AT_0F3FD7F = {
    "bt_nas": 27.3,
    "cfd_rodinia": 25.3,
    "cg_nas": 16.9,
    "ft_nas": 40.3,
    "hpcg": 17.5,
    "lulesh": 72.0,
    "syr2k": 253.0,
}


@dataclass(frozen=True)
class Case:
    name: str
    sizes: Sequence[Measured]  # the real input, and then the small ones

    @cached_property
    def campaign(self) -> Campaign:
        real = self.sizes[0]
        file = CampaignFile(
            command="true",
            knobs=dict(real.knobs),
            inputs=({"size": "0"},),
            input_keys=("size",),
            small_inputs=tuple({"size": str(at)} for at in range(1, len(self.sizes))),
            search=SearchTable(budget=MAX_REAL_TRIALS, repeats=1, prune=False),
        )
        columns = zip(real.knobs.items(), real.rows.T.tolist(), strict=True)
        listing = {name: [values[at] for at in column] for (name, values), column in columns}
        return campaign_of(file, Path("replay.toml"), listing)

    def alone(self) -> "Case":
        return Case(self.name, self.sizes[:1])


class Machine:
    """Keeps the score. Times are in runs of the real input's optimum."""

    def __init__(self, case: Case) -> None:
        self._sizes, self._leaders = case.sizes, [math.inf] * len(case.sizes)
        self.spent, self.trials, self._is_near = 0.0, [0] * len(case.sizes), False

    def run(self, size: int, row: Row) -> tuple[float, bool]:
        """How long the trial ran, and whether that was to its end."""
        whole = self._sizes[size].value_of[row] / self._sizes[0].optimum
        taken = min(whole, CAP * self._leaders[size])
        self._leaders[size] = min(self._leaders[size], whole)
        self.spent += taken
        self.trials[size] += 1
        return taken, taken == whole

    @property
    def is_done(self) -> bool:
        return self._leaders[0] <= NEAR or self.trials[0] >= MAX_REAL_TRIALS


class _Replay:
    """The campaign loop's executor and watcher."""

    def __init__(self, case: Case) -> None:
        self.machine, self._space = Machine(case), case.sizes[0].space
        self.workers = [Worker("host", "type")]
        self._trial: Trial | None = None

    def start(self, worker: int, trial: Trial) -> None:
        self._trial = trial

    def wait(self, timeout: float) -> tuple[int, Outcome]:
        assert self._trial
        row = self._space.row(self._trial.knobs) or ()
        seconds, has_ended = self.machine.run(int(str(self._trial.input["size"])), row)
        return 0, Outcome(status="ok" if has_ended else "pruned", metrics={"time": seconds})

    def cut(self, worker: int, seconds: float) -> None:
        """The machine does the pruning."""

    def close(self) -> None:
        """Nothing runs."""

    def trial_failed(self, observation: Observation) -> None:
        """None does."""

    def show(self, progress: Progress) -> None:
        """Nobody watches."""


class _Unpublished(Store):
    def publish(self) -> None:
        """That would take most of the benchmark's time."""


def ours(case: Case, seed: int) -> Machine:
    file, replay = case.campaign.file, _Replay(case)
    file = replace(file, search=replace(file.search, seed=seed))
    campaign = dataclasses.replace(case.campaign, file=file)
    hooks = LoopHooks(replay, is_signalled=lambda: replay.machine.is_done)
    with tempfile.TemporaryDirectory() as folder, _Unpublished(Path(folder, "replay.h5")) as store:
        record_plan(store, campaign, Revision(campaign))
        Loop(campaign, store, replay, hooks).run()
    return replay.machine
