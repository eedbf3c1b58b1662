"""Campaigns whose trials are a Python function: the real loop and storage, with no process."""

import math
import textwrap

from hpctune.campaign.loop.trial_loop import Loop, LoopHooks
from hpctune.execution.trial import Outcome, Worker
from hpctune.exploration.plan_record import record_plan
from hpctune.exploration.revision import Revision
from hpctune.knowledge.storage.store import Store
from hpctune.spec.campaign import load_campaign


class Formula:
    """An executor with a clock of its own. The function returns metrics, or None to fail."""

    def __init__(self, function, workers, node_type):
        self.workers = [Worker("host", node_type)] * workers
        self.function, self.now, self.running, self.busy = function, 0.0, {}, []

    def start(self, worker, trial):
        metrics = self.function(**trial.knobs, **trial.input)
        self.running[worker] = {"since": self.now, "metrics": metrics, "cutoff": math.inf}

    def cut(self, worker, seconds):
        self.running[worker]["cutoff"] = seconds

    def wait(self, timeout):
        if not self.running:
            return None
        self.busy.append(len(self.running))
        worker = min(self.running, key=self.end_of)
        self.now, trial = self.end_of(worker), self.running.pop(worker)
        if trial["metrics"] is None:
            return worker, Outcome(status="failed", reason="it broke")
        metrics = {"time": 1.0, "cpu_time": 1.0, "max_rss": 1e6} | trial["metrics"]
        if metrics["time"] > trial["cutoff"]:
            return worker, Outcome(status="pruned", metrics={"time": self.now - trial["since"]})
        return worker, Outcome(status="ok", metrics=metrics)

    def end_of(self, worker):
        trial = self.running[worker]
        seconds = min((trial["metrics"] or {}).get("time", 1.0), trial["cutoff"])
        return max(trial["since"] + seconds, self.now)

    def trial_failed(self, observation):
        """As a watcher, it shows nothing."""

    def show(self, progress):
        """Nor this."""


def explore(project, text, function, workers=1, node_type="here", kind=Formula, **hooks):
    """The executor, with the `history` that the campaign left in the project's knowledge base."""
    campaign = load_campaign(project.write('command = "true"\n' + textwrap.dedent(text)))
    executor = kind(function, workers, node_type)
    executor.campaign = campaign
    with Store(project.kb) as store:
        record_plan(store, campaign, Revision(campaign))
        Loop(
            campaign, store, executor, LoopHooks(executor, clock=lambda: executor.now, **hooks)
        ).run()
    executor.history = store.history
    return executor
