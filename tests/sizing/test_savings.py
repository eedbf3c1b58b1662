"""`hpctune savings`, on records whose right answers are known, and on real runs."""

import json
import signal
import time

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from hpctune.cli import hpctune as command_line
from hpctune.knowledge.history import History, load_history
from hpctune.knowledge.records import Plan, Promise, RealRun
from hpctune.knowledge.selection.promise import promise_of
from hpctune.knowledge.storage.store import Store
from hpctune.sizing.savings.balance import balance_of
from hpctune.spec.campaign import campaign_of
from hpctune.spec.decoding import decode
from hpctune.spec.schema import CampaignFile

from knowledge.builders import observation, points_of
from support import wait_until

HOUR = 3600
PROMISE = Promise(cost=(0.8, 0.75, 0.85), seconds=8 * HOUR, is_same_command=True)
NAP = """
command = "sleep {pause}"
baseline = { pause = 0.4 }
knobs = { pause = [0.1, 0.4] }
"""


def run(hours, promise=PROMISE, **fields):
    stamp = observation({}, {})
    usual = {"id": stamp.id, "time": stamp.time, "nodes": 1, "has_succeeded": True}
    seconds = hours and hours * HOUR
    return RealRun(revision="r", knobs={}, promise=promise, seconds=seconds, **usual | fields)


def savings(*words):
    return CliRunner().invoke(command_line, ["savings", *map(str, words)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("hours", "promise", "saved", "low", "is_as_promised"),
    [
        (8, PROMISE, 2, 8 / 0.85 - 8, True),
        (4, PROMISE, 1, 4 / 0.85 - 4, True),
        (9, PROMISE, 1, 8 / 0.85 - 9, False),  # slowing down must not seem to save more
        (12, PROMISE, -2, 8 / 0.85 - 12, False),
        (80, replace(PROMISE, is_same_command=False), 20, 80 / 0.85 - 80, None),
        (80, Promise(cost=PROMISE.cost), 20, 80 / 0.85 - 80, None),
        (8, replace(PROMISE, cost=None), 0, 0, True),
        (8, None, 0, 0, None),
    ],
)
def test_what_a_run_saves(hours, promise, saved, low, is_as_promised):
    balance = balance_of(History([run(hours, promise, nodes=3)]))
    amount = balance.node_hours_saved
    assert (amount.mean, amount.low) == pytest.approx((3 * saved, 3 * low))
    assert amount.low <= amount.mean <= amount.high
    assert balance.node_hours_used == 3 * hours
    assert (balance.speed and balance.speed.is_as_promised) == is_as_promised


def test_only_the_latest_runs_tell_the_speed_and_a_failure_saves_nothing():
    runs = [run(hours) for hours in [8] * 30 + [9.6] * 6] + [run(1, has_succeeded=False)]
    balance = balance_of(History(runs))
    assert balance.speed.ratio == pytest.approx(1.2) and not balance.speed.is_as_promised
    assert balance.node_hours_saved.mean == pytest.approx(30 * 2 + 6 * 0.4)
    assert (balance.unfinished, balance.node_hours_used) == (1, pytest.approx(298.6))


def test_without_sacct_only_whole_jobs_lose_their_length(monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    runs = [run(None, job="7"), run(8, job="7"), run(8, job="8"), run(8, job="8")]
    balance = balance_of(History(runs))
    assert (balance.jobs, balance.runs, balance.of_unknown_length) == (2, 3, 1)
    assert balance.node_hours_used == 16 and "sacct" in balance.accounting_error


@pytest.mark.parametrize(("held", "cost"), [(1, 1.2), (4, 1.2), (8, 0.6)])
def test_a_winner_that_is_faster_on_more_nodes_may_cost_more(tmp_path, held, cost):
    text = 'command = "{launch} true"\nknobs = { n = [2, 4] }\ntrial = { nodes = "n" }'
    sizing = campaign_of(decode(text, CampaignFile), tmp_path / "app.toml").recipe.sizing
    histories = [
        [observation({"n": n}, {"time": t, "node_hours": n * t / HOUR}) for t in times]
        for n, times in ((2, (99, 100, 101)), (4, (59, 60, 61)))
    ]
    points = points_of(histories, baseline={"n": 2}, sizing=sizing)
    mean, low, high = promise_of(points, 1, held, 1).cost
    assert mean == pytest.approx(cost) and low < mean < high
    assert promise_of(points, 0, held, 1) is None


def test_recorded_runs_of_a_campaigns_winner(project):
    project.explore(NAP)
    best, recorded = project.best(), ("run", "--record", "--kb", "app.h5", "--")
    assert "no run is recorded" in savings(project.kb).stdout
    project(*recorded, "sleep", "{pause}")
    project(*recorded, "sh", "-c", "exit 3", "{pause}", status=3)
    project(*recorded, "sleep", "{pause}", env={"SLURM_PROCID": "1"})  # the first task records
    stopped = project.start(*recorded, "sh", "-c", "touch began; exec sleep 60", "{pause}")
    wait_until((project.folder / "began").exists)
    stopped.terminate()
    assert stopped.wait() == -signal.SIGTERM

    found = json.loads(savings(project.kb, project.kb, "--json").stdout)
    (own,) = found["knowledge_bases"]
    assert (found["jobs"], found["tuned_runs"], own["unfinished"]) == (3, 3, 2)
    assert found["node_hours_saved"]["mean"] * HOUR == pytest.approx(0.3, abs=0.15)
    assert found["node_hours_spent"] == project.json("campaign", "status", "app.h5")["node_hours"]
    assert "not repaid yet" in savings(project.kb).stdout
    assert project("best", "app.h5").stderr == "" and project.best() == best

    with Store(project.kb) as store:  # as `run --learn` records it
        plan = next(record for record in store.history.records if isinstance(record, Plan))
        fields = {"origin": "run", "phase": "exploit", "command": "file", "node_seconds": 0}
        fields |= {"node_type": best["node_type"], "revision": plan.summary.revision}
        for _ in range(5):
            store.append(observation(best["knobs"], {"time": 0.35}, time=time.time(), **fields))
        store.publish()
    later = balance_of(load_history(project.kb))
    assert later.jobs == 8 and not later.speed.is_as_promised

    missing = project("run", "--record", "--kb", "gone.h5", "--", "true")
    assert "not be recorded" in missing.stderr and not list(project.folder.glob("gone*"))
    assert "gone.h5" in project("savings", "gone.h5", status=2).stderr
