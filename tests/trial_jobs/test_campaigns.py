"""`campaign submit`, with and without --jobs, on a simulated Slurm."""

import pytest
from trial_jobs.simulated_slurm import TOO_MANY, hpctune, status

from hpctune.campaign.trial_jobs import planning, worker
from hpctune.errors import HpctuneError
from hpctune.knowledge.storage import gathering

CAMPAIGN = """
command = "echo {nodes} $SLURM_JOB_NUM_NODES >> calls.log; {launch} true {a}"
shell = true
knobs = { nodes = [1, 2, 4], a = [1, 2] }
trial = { nodes = "{nodes}", launcher = "env" }
search = { repeats = 1 }
"""
EVERY_TRIAL = [1, 1, 2, 2, 4, 4]


@pytest.fixture(autouse=True)
def campaign(project):
    project.write(CAMPAIGN)


def submit(*words):
    return hpctune("campaign", "submit", "app.toml", *words).split()


def sizes(pool):
    return sorted(trial["nodes"] for trial in pool.trials)


class Crash(BaseException):
    pass


def crash_in_a_trial(slurm, monkeypatch):
    def crash(*_):
        raise Crash

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(worker._Job, "_measure", crash)
        slurm.run(slurm.ready[0])


def test_a_submitted_campaign_is_queued_and_a_second_waits_for_it(slurm):
    (first,) = submit()
    assert (status()["state"], status()["name"]) == ("queued", "app")
    assert f"{first}, of 1 node(s), is queued (Priority)" in hpctune("campaign", "status", "app.h5")
    (second,) = submit("--", "--dependency=afterok:77")
    assert slurm.jobs[second].options["--dependency"] == f"afterany:{first},afterok:77"
    assert f"{second}, {first}" in hpctune("campaign", "stop", "app.h5")
    assert not slurm.queued
    (third,) = submit()
    assert not slurm.jobs[third].awaited


def test_trials_as_jobs_wait_for_a_whole_campaign_but_not_the_reverse(slurm):
    (first,) = submit()
    (second,) = submit("--jobs=2")
    assert slurm.jobs[second].awaited == [first]
    slurm.jobs[first].state = "COMPLETED"
    slurm.run(slurm.jobs[second])
    assert len(slurm.ready) == 2
    for words in (["submit"], ["run"], ["submit", "--jobs=3"]):
        with pytest.raises(HpctuneError, match=r"running as jobs.*campaign stop"):
            hpctune("campaign", *words, "app.toml")


def test_each_trial_runs_once_in_a_job_of_its_size(project, slurm):
    ids = submit("--jobs=2", "--", "--account=chem")
    assert len(ids) == 2 and submit("--jobs=2", "--", "--account=chem") == ids
    assert status()["state"] == "queued"
    slurm.run_all()
    assert sorted(project.lines()) == [f"{nodes} {nodes}" for nodes in EVERY_TRIAL]
    assert sorted(job.nodes for job in slurm.ran) == [1, 2, 4]
    assert {job.options["--account"] for job in slurm.jobs.values()} == {"chem"}
    assert [job.options["--time"] for job in slurm.ran] == ["30", "30", "2"]
    assert status()["state"] == "finished"
    assert submit("--jobs=2") == []


def test_the_limit_on_submitted_jobs_is_kept_to(slurm, pool):
    slurm.refusal = lambda _: TOO_MANY * (len(slurm.queued) >= 2)
    assert len(submit("--jobs=8")) == 2
    slurm.run_all()
    assert sizes(pool) == EVERY_TRIAL and status()["state"] == "finished"


def test_the_last_job_comes_back_while_slurm_takes_no_other(slurm, pool):
    submit("--jobs=1")
    slurm.refusal = lambda _: TOO_MANY
    slurm.run(job := slurm.ready[0])
    assert slurm.queued == [job] and status()["state"] == "queued"
    slurm.refusal = lambda _: ""
    slurm.run_all()
    assert sizes(pool) == EVERY_TRIAL


def test_a_size_that_slurm_refuses_is_left_out_and_named(slurm, pool):
    slurm.refusal = lambda job: "QOSMaxNodePerJobLimit" * (job.nodes > 2)
    submit("--jobs=3")
    slurm.run_all()
    assert sizes(pool) == EVERY_TRIAL[:4]
    assert "job of 4 node(s): QOSMaxNodePerJobLimit" in hpctune("campaign", "status", "app.h5")


def test_options_that_slurm_refuses_are_an_error(slurm):
    slurm.refusal = lambda _: "Invalid account"
    with pytest.raises(HpctuneError, match="Invalid account"):
        submit("--jobs=2")


def test_lost_jobs_cost_no_trial(slurm, pool, monkeypatch):
    submit("--jobs=1")
    slurm.ready[0].state = "CANCELLED"
    slurm.run(slurm.ready[0])  # the standby
    crash_in_a_trial(slurm, monkeypatch)
    slurm.run_all()
    assert sizes(pool) == EVERY_TRIAL and status()["statuses"] == {"ok": 6}


def test_a_trial_that_loses_three_jobs_has_failed(slurm, pool, monkeypatch):
    submit("--jobs=1")
    for _ in range(3):
        crash_in_a_trial(slurm, monkeypatch)
        slurm.run(slurm.ready[0])
    slurm.run_all()
    assert status()["statuses"] == {"ok": 5, "failed": 1}


def test_stopping_and_resuming(slurm, pool):
    submit("--jobs=1")
    slurm.run(slurm.ready[0])
    for name in ("ap.h5", "app.toml"):
        with pytest.raises(HpctuneError, match=name):
            hpctune("campaign", "stop", name)
    hpctune("campaign", "stop", "app.h5")
    assert not slurm.queued
    assert (status()["state"], status()["observations"]) == ("interrupted", 2)
    assert "stopped with `hpctune campaign stop`" in hpctune("campaign", "status", "app.h5")
    submit("--jobs=2")
    slurm.run_all()
    assert sizes(pool) == EVERY_TRIAL


def test_a_trial_that_outlasts_its_job_gets_a_longer_one_and_is_paid_for(
    project, slurm, pool, monkeypatch
):
    project.edit("nodes = [1, 2, 4]", "nodes = [2]")
    submit("--jobs=1")
    with monkeypatch.context() as patch:
        patch.setattr(worker._Job, "_measure", lambda *_: 1790.0)
        slurm.run(slurm.ready[0])
    assert status()["observations"] == 0 and status()["node_hours"] > 0
    assert int(slurm.ready[0].options["--time"]) > 60
    slurm.run_all()
    assert status()["statuses"] == {"ok": 2}


def test_the_partitions_limits_bound_each_job(slurm, pool):
    slurm.limits = "MaxTime=00:10:00 MinNodes=2 MaxNodes=2"
    submit("--jobs=2")
    slurm.run_all()
    assert sizes(pool) == EVERY_TRIAL[:4]
    assert {job.nodes for job in slurm.jobs.values()} == {2}
    assert max(int(job.options["--time"]) for job in slurm.jobs.values()) == 10


def test_a_search_keeps_its_budget_and_confirms_its_winner(
    project, slurm, pool, caplog, monkeypatch
):
    monkeypatch.setattr(gathering, "_MOST_FILES", 4)
    project.write(
        """
        command = "true {a}"
        baseline = { a = 1 }
        knobs = { a = { min = 1, max = 40 } }
        search = { budget = 4 }
        """
    )
    pool.law = lambda a: 50 - a
    submit("--jobs=2")
    slurm.run_all()
    phases = [o["phase"] for o in project.observations()]
    assert phases.count("explore") == 4 and "confirm" in phases
    assert "rebuilding" not in caplog.text
    assert status()["state"] == "finished"


def test_a_campaign_that_cannot_work_ends(slurm, pool):
    pool.law = lambda **_: None
    submit("--jobs=2")
    slurm.run_all()
    assert status()["state"] == "failed"
    assert "no input file" in hpctune("campaign", "status", "app.h5")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--workers=2"], "drop --workers"),
        (["--", "--array=1-3"], "--array does not go with"),
        (["--", "--wait"], "--wait does not go with"),
        (["--", "-Nmany"], "not a number of nodes"),
        (["--", "-pmian"], "main"),
    ],
)
def test_bad_options_submit_nothing(slurm, words, message):
    with pytest.raises(HpctuneError, match=message):
        submit("--jobs=2", *words)
    assert not slurm.jobs


def test_a_job_that_cannot_measure_energy_ends_the_campaign(slurm, pool, project, monkeypatch):
    monkeypatch.setattr(planning, "energy_problem", lambda _: "this node has no counters")
    project.write("#!/bin/sh\nexit 1", "sbatch", executable=True)
    monkeypatch.setenv("PATH", str(project.folder), prepend=":")
    project.write(CAMPAIGN + "goal.minimize = 'joules'")
    submit("--jobs", 1)
    with pytest.raises(HpctuneError, match="no counters"):
        slurm.run_all()
    assert not pool.trials and "no counters" in hpctune("campaign", "status", "app.h5")
