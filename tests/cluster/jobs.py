"""Submitting the bowl campaign, and checking its outcome."""

TWO_NODES = '[slurm]\noptions = ["--nodes=2"]'


def submit(project, cluster, *options, env=None):
    arguments = ["campaign", "submit", "app.toml", "--", "--output=job.log", *options]
    return project(*arguments, launcher=cluster.launcher, env=env).stdout.strip()


def log(project):
    return "\n".join(project.lines("job.log"))


def check_complete(project, hosts=("n1", "n2")):
    observations = project.observations()
    assert {o["host"] for o in observations} == set(hosts)
    assert len({str(o["knobs"]) for o in observations}) == len(observations) == 12
    assert {o["status"] for o in observations} == {"ok"}
    assert project.best()["knobs"] == {"a": 3, "b": 2}
