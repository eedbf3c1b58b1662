"""Campaigns that outlive their job."""

import re

import pytest

from cluster.daemons import new_cluster
from cluster.jobs import log, submit
from support import ROOT, wait_until

# After four trials the rest wait for a file, which the test writes once the job has been stopped.
TRIAL = """
    #!/bin/sh
    [ -e go -o $(cat done.log | wc -l) -lt 4 ] || { echo >> waiting.log; exec sleep 300; }
    echo $1 >> done.log
"""
CAMPAIGN = """
command = "%s ./trial.sh {x}"
knobs = { x = { min = 1, max = 10 } }
search = { repeats = 1, prune = false }
"""


def start(project, cluster, launch, nodes, *options):
    project.write(TRIAL, "trial.sh", executable=True)
    project.write("", "done.log")
    project.write(CAMPAIGN % launch)
    job = submit(project, cluster, f"--nodes={nodes}", *options)
    wait_until(lambda: len(project.lines("waiting.log")) == nodes)
    return job


def check_nothing_lost_or_doubled(project):
    observations = project.observations("--all")
    assert sorted(o["knobs"]["x"] for o in observations) == list(range(1, 11))
    assert sorted(map(int, project.lines("done.log"))) == list(range(1, 11))
    assert {o["status"] for o in observations} == {"ok"}


@pytest.mark.parametrize(
    ("launch", "nodes", "warning"),
    [
        ("", 1, "--signal=USR1 --batch"),
        ("", 2, "--signal=USR1 --batch"),
        ("", 2, "--signal=USR2"),
        ("{launch}", 2, "--signal=USR1 --batch"),
        ("{launch}", 2, "--signal=USR1"),
    ],
)
def test_a_warning_publishes_requeues_and_resumes(project, cluster, launch, nodes, warning):
    job = start(project, cluster, launch, nodes)
    cluster("scancel", *warning.split(), job)
    cluster.wait_until(lambda: cluster("squeue", "-h", "-o%T", "-j", job) != "RUNNING")
    assert len(project.json("export", "app.h5", "--what", "points")) >= 4
    assert project.json("campaign", "status", "app.h5")["state"] == "job_limit", log(project)
    project.write("", "go")
    cluster.start_again(job)
    assert cluster.wait_for(job) == "COMPLETED", log(project)
    check_nothing_lost_or_doubled(project)
    assert "requeuing job" in log(project)


@pytest.mark.parametrize("to", [["--batch"], []])
def test_a_warning_shortly_before_the_limit(project, cluster, to):
    job = start(project, cluster, "", 2, "--time=5", "--signal=B:USR1@0")
    cluster("sh", "-c", f"scontrol update jobid={job} EndTime=$(date -d '+20 seconds' +%FT%T)")
    cluster("scancel", "--signal=USR1", *to, job)
    wait_until(lambda: "requeuing job" in log(project), seconds=40)
    assert {o["status"] for o in project.observations("--all")} == {"ok"}


def test_pre_emption_and_a_job_that_waits_for_the_campaign(project, cluster):
    job = start(project, cluster, "{launch}", 2)
    how_to = (ROOT / "docs/howto/job-arrays.md").read_text()
    dependency = re.search(r"--dependency=\w+:", how_to)[0] + job
    counting = ["--output=/dev/null", f"--chdir={project.folder}", "--wrap=wc -l <done.log >seen"]
    follower = cluster("sbatch", "--parsable", dependency, *counting)
    cluster("sbatch", "--partition=urgent", "--output=/dev/null", "--wrap=true")
    wait_until(lambda: "requeuing job" in log(project))
    project.write("", "go")
    cluster.start_again(job)
    # Newer releases remember the pre-emption.
    assert cluster.wait_for(job) in ("COMPLETED", "PREEMPTED"), log(project)
    check_nothing_lost_or_doubled(project)
    assert (cluster.wait_for(follower), project.lines("seen")) == ("COMPLETED", ["10"])


def test_a_job_without_progress_is_not_requeued(project, cluster):
    job = start(project, cluster, "", 1)
    cluster("scancel", "--signal=USR1", "--batch", job)
    cluster.start_again(job)
    wait_until(lambda: len(project.lines("waiting.log")) == 2)
    cluster("scancel", "--signal=USR1", "--batch", job)
    assert cluster.wait_for(job) == "FAILED"
    assert "no trial finished in this job" in log(project)


def test_no_requeue_is_respected(project, cluster):
    job = start(project, cluster, "", 1, "--no-requeue")
    cluster("scancel", "--signal=USR1", "--batch", job)
    assert cluster.wait_for(job) == "FAILED"
    assert "stopped at the end of its job" in log(project)


def test_no_trial_starts_that_cannot_finish(project, cluster):
    project.write("#!/bin/sh\necho $1 >> done.log; sleep 2", "trial.sh", executable=True)
    project.write(CAMPAIGN % "")
    script = """
        #!/bin/sh
        end=$(date -d '+20 seconds' +%FT%T)
        [ "$SLURM_RESTART_COUNT" ] || scontrol update jobid=$SLURM_JOB_ID EndTime=$end
        exec "$@" campaign run app.toml
    """
    project.write(script, "job.sh")
    options = ["--parsable", "--time=5", f"--chdir={project.folder}", "--output=job.log"]
    job = cluster("sbatch", *options, project.folder / "job.sh", *project.hpctune)
    cluster.wait_until(lambda: cluster("squeue", "-h", "-o%T", "-j", job) == "RUNNING")
    cluster.wait_until(lambda: cluster("squeue", "-h", "-o%T", "-j", job) == "PENDING")
    assert 0 < len(project.lines("done.log")) == len(project.observations()) < 10


def outcome_of_run(project, number):
    return "".join(re.findall("requeuing job|: finished", log(project))[number - 1 : number])


def test_a_job_that_runs_out_of_steps_is_requeued(project):
    project.write(TRIAL, "trial.sh", executable=True)
    project.write("", "go")
    project.write(CAMPAIGN % "{launch}")
    with new_cluster("MaxStepCount=8\n") as cluster:
        job = submit(project, cluster, "--nodes=2")
        runs = 1
        while wait_until(lambda n=runs: outcome_of_run(project, n)) == "requeuing job":
            cluster.start_again(job)
            runs += 1
        assert (cluster.wait_for(job), runs > 1) == ("COMPLETED", True), log(project)
    check_nothing_lost_or_doubled(project)
