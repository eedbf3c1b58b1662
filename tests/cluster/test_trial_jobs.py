"""`campaign submit --jobs`. tests/trial_jobs has the rarer cases, on a simulated Slurm."""

from support import wait_until

CAMPAIGN = """
command = "{launch} ./program"
knobs = { nodes = [1, 2] }
trial = { nodes = "{nodes}" }
search = { repeats = 1 }
"""
# Its first run lasts until its job is cancelled.
PROGRAM = """
#!/bin/sh
cd "$SLURM_SUBMIT_DIR"
echo $SLURM_JOB_ID >> calls.log
if mkdir first; then sleep 600; fi
"""


def test_each_job_has_its_trials_size_and_a_lost_one_is_replaced(user):
    user.write(CAMPAIGN)
    user.write(PROGRAM, "program", executable=True)
    first = user("campaign", "submit", "app.toml", "--jobs=1").stdout.strip()
    wait_until(lambda: (user.folder / "first").exists())
    user.cluster("scancel", first)
    user.cluster.wait_until(lambda: not user.cluster("squeue", "-h"), seconds=120)
    trials = [(o["knobs"]["nodes"], o["status"]) for o in user.observations()]
    assert sorted(trials) == [(1, "ok"), (2, "ok")]
    later = [job for job in user.lines() if job != first]
    sizes = {job: user.cluster("squeue", "-h", "-tall", "-o%D", "-j", job) for job in later}
    assert sorted(sizes.values()) == ["1", "2"]
    assert all(later.count(job) == int(nodes) for job, nodes in sizes.items())


def test_submitted_campaigns_queue_in_turn_and_are_stopped_together(user):
    user.write(CAMPAIGN)
    user.write(PROGRAM, "program", executable=True)
    first = user("campaign", "submit", "app.toml", "--", "--hold").stdout.strip()
    second = user("campaign", "submit", "app.toml").stdout.strip()
    assert user.cluster("squeue", "-h", "-o%E", "-j", second).startswith(f"afterany:{first}")
    status = user.json("campaign", "status", "app.h5")
    assert (status["state"], [job["id"] for job in status["jobs"]]) == ("queued", [first, second])
    user("campaign", "stop", "app.h5")
    assert not user.cluster("squeue", "-h") and not user.lines()
