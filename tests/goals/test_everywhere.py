"""One trade-off through campaigns, production, the Tuner, imports, exports and the report."""

import html
import re

import pytest

import hpctune

# Level 2 is worse than level 1 in both, level 4 fails, and level 5 is too inexact.
RESULTS = {0: (1, 90, 0), 1: (2, 50, 0), 2: (3, 60, 0), 3: (8, 20, 0), 5: (9, 5, 1)}
GOAL = {"minimize": ["cost", "size"], "subject_to": ["error < 1"]}
FRONT = [0, 1, 3]
FILE = """
[knobs]
level = [3, 2, 1, 0]
[goal]
minimize = ["cost", "size"]
[search]
repeats = 1
"""


def compress(level):
    return dict(zip(("cost", "size", "error"), RESULTS[level], strict=True))


def levels(kb, **options):
    return [point.knobs["level"] for point in hpctune.KnowledgeBase(kb).front(**options)]


@pytest.fixture(scope="module")
def kb(tmp_path_factory):
    path = tmp_path_factory.mktemp("goals") / "app.h5"
    keys = {"knobs": {"level": range(6)}, "goal": GOAL, "search": {"repeats": 1}}
    return hpctune.tune(compress, kb=path, progress=False, **keys)


def test_a_job_gets_the_best_by_the_first_objective_or_by_its_own_goal(kb):
    assert levels(kb.path) == FRONT
    assert levels(kb.path, minimize=["size", "cost"]) == [5, 3, 1, 0]
    assert kb.best().knobs == {"level": 0}
    assert kb.best(subject_to=["size < 55"]).knobs == {"level": 1}


def test_the_front_survives_an_export_and_an_import(kb, project):
    project.write(project("export", kb.path, "--format", "csv").stdout, "runs.csv")
    goal = ("--minimize", "cost", "--minimize", "size")
    project("import", "runs.csv", "--kb", "copy.h5", *goal)
    front = project.json("best", "copy.h5", "--front", "--subject-to", "error < 1")
    assert [point["knobs"]["level"] for point in front] == FRONT
    lines = project("best", kb.path, "--front").stdout.splitlines()
    assert [line.split()[:2] for line in lines[1:]] == [["1", "90"], ["2", "50"], ["8", "20"]]
    assert "a job gets this" in lines[1]
    by_size = project("best", kb.path, "--front", "--minimize", "size", "--minimize", "cost")
    assert "a job with this goal gets this" in by_size.stdout


def test_a_job_may_bring_its_own_goal(kb, project):
    def job(*goal):
        return project(
            "run", "--kb", kb.path, *goal, "--default", "level=9", "--", "echo", "{level}"
        )

    assert job("--subject-to", "size < 55").stdout == "1\n"
    assert job("--minimize", "size", "--subject-to", "error < 1").stdout == "3\n"
    misspelled = job("--minimize", "sise")
    assert "'sise'" in misspelled.stderr and "running untuned" in misspelled.stderr


def test_production_runs_learn_the_front(project):
    metrics = "[metrics]\ncost = 'cost (\\S+)'\nsize = 'size (\\S+)'\n"
    command = "shell = true\ncommand = 'echo cost {level} size $(( ({level} - 1) ** 2 ))'\n"
    project.write(command + FILE.replace("3, 2, 1", "2, 1") + metrics)
    for _ in range(4):
        output = project("run", "--learn", "app.toml").stdout
    assert output == "cost 0 size 1\n"
    assert levels(project.folder / "app.h5") == [0, 1]


def test_a_tuner_learns_the_front_and_can_change_its_mind(project):
    with hpctune.Tuner(project.write(FILE), project.folder / "app.h5") as tuner:
        for _ in range(4):
            with tuner.step() as step:
                step.record(**compress(step.knobs["level"]))
    with hpctune.Tuner(project.folder / "app.toml", project.folder / "app.h5") as tuner:
        assert tuner.best() == {"level": 0}
        tuner.set_goal(minimize=["size", "cost"])
        assert tuner.best() == {"level": 3}
    assert levels(project.folder / "app.h5") == FRONT


def test_the_report_lists_the_front_and_draws_the_metrics_that_were_picked(kb, tmp_path):
    page = kb.report(tmp_path / "page.html", metrics=["size", "cost * 2"]).read_text()
    section = html.unescape(page.partition('id="trade-offs"')[2].partition("</section>")[0])
    assert "Its front has 3 configurations" in section
    assert re.findall(r"level=(\d)", section) == list(map(str, FRONT))
    labels = set(re.findall(r">([^<>]+)</text>", section))
    assert {"size", "cost * 2", "on the goal's front"} <= labels and not {"cost", "error"} & labels


@pytest.mark.parametrize(
    "metrics, message",
    [("sise", "size"), ("cost", "is the objective"), ("1 / (0 * size)", "has a value")],
)
def test_a_metric_that_cannot_be_drawn_is_refused(kb, tmp_path, metrics, message):
    with pytest.raises(hpctune.HpctuneError, match=message):
        kb.report(tmp_path / "page.html", metrics=metrics)
