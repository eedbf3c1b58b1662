"""Recorded jobs, and `hpctune savings` beside Slurm's own accounts."""

import os

import pytest

NAP = """
command = "sleep {pause}"
baseline = { pause = 2 }
knobs = { pause = [1, 2] }
env = { PAUSE = "{pause}" }
"""
SCRIPT = "#!/bin/bash\n#SBATCH --nodes=2\n%s\n"
STEP = "srun sh -c 'sleep $((5 * PAUSE))'"


def test_each_way_of_recording_agrees_with_sacct(user):
    user.write(NAP)
    cluster, campaign = user.cluster, user("campaign", "submit", "app.toml").stdout.strip()
    assert cluster.wait_for(campaign) == "COMPLETED"
    user.enable_plugin()
    asked = ("--hpctune=app.h5", "--hpctune-record")
    user.job(SCRIPT % STEP, via=("hpctune", "sbatch", "--record", "--kb=app.h5", "--"))
    user.job(SCRIPT % "srun hpctune run --record --kb app.h5 -- sh -c 'sleep $((5 * PAUSE))'")
    user.job(SCRIPT % f"hpctune run --record -- {STEP}", *asked)  # counts once
    user.shell("srun", "--nodes=2", *asked, "sh", "-c", "sleep $((5 * PAUSE))")
    found = user.json("savings", "app.h5")
    assert (found["jobs"], found["runs"], found["tuned_runs"]) == (4, 4, 4)

    if "accounting" not in os.environ.get("CLUSTER_FEATURES", ""):
        assert found["knowledge_bases"][0]["of_unknown_length"] == 3
        assert found["node_hours_used"] * 3600 == pytest.approx(2 * 5, rel=0.1)
        assert "needs sacct" in user("savings", "app.h5").stdout
        return

    def node_seconds():
        fields = "JobIDRaw,State,NNodes,ElapsedRaw"
        listed = cluster("sacct", "-anPX", "-S", "now-1hour", "-o", fields)
        rows = [row.split("|") for row in listed.splitlines()]
        own = [row for row in rows if int(row[0]) >= int(campaign)]
        has_ended = [state for _, state, _, _ in own] == ["COMPLETED"] * 5
        return has_ended and [int(nodes) * int(seconds) for _, _, nodes, seconds in own]

    cluster.wait_until(node_seconds)
    (trials, *runs), found = node_seconds(), user.json("savings", "app.h5")
    print(trials, runs, user("savings", "app.h5").stdout)
    # Slurm rounds to seconds, and also counts the start of Python.
    assert 0.8 * sum(runs) <= found["node_hours_used"] * 3600 <= sum(runs) + 2
    assert trials - 5 <= found["node_hours_spent"] * 3600 <= trials + 1
    assert found["node_hours_saved"]["mean"] == pytest.approx(found["node_hours_used"], rel=0.05)
