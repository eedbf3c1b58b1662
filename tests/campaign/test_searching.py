"""aim = "best". Among 27,000 configurations, 40 at random would hold the best once in 700."""

import math
import random
import weakref

import pytest

from hpctune.learning.search import model_search

from formula import explore

CUBE = """
[knobs]
a = { min = 1, max = 30 }
b = { min = 1, max = 30 }
c = { min = 1, max = 30 }
[search]
budget = 40
repeats = 1
"""
ERROR = "[metrics]\nerror = 'e (.+)'\n"
BOTTOM = {"a": 21, "b": 8, "c": 13}


def bowl(a, b, c, n=1):
    return {"time": n * (100 + (a - 21) ** 2 + (b - 8) ** 2 + (c - 13) ** 2)}


def best_time(project, *arguments):
    return project.best(*arguments)["metrics"]["time"]["mean"]


def explored(run):
    return [o for o in run.history.trials() if o.phase == "explore"]


def test_it_finds_the_bottom_and_ends_on_a_measurement(project):
    run = explore(project, CUBE + "prune = false", bowl)
    assert len({str(o.knobs) for o in explored(run)}) == len(explored(run)) == 40
    assert best_time(project) <= 102
    assert all(point["measured"] for point in project.observations("--what", "points"))


def test_a_dozen_trials_improve_on_a_decent_baseline(project):
    """Of 729 configurations, 25 are this good. Twelve at random miss them two times in three."""
    knobs = "\n".join(f"{name} = ['x', 'y', 'z']" for name in "abcdef")
    baseline = "baseline = { a = 'x', b = 'x', c = 'x', d = 'y', e = 'z', f = 'y' }"
    effects = dict(zip("abcdef", (1.1, 1.2, 1.1, 1.3, 1.15, 1.2), strict=True))

    def separable(**knobs):
        return {"time": math.prod(effects[k] for k, value in knobs.items() if value != "x")}

    text = f"{baseline}\n[knobs]\n{knobs}\n[search]\nbudget = 12\nrepeats = 1\nprune = false"
    explore(project, text, separable)
    assert best_time(project) <= 1.3


def test_no_worker_waits_for_the_slowest(project):
    run = explore(project, CUBE.replace("40", "64"), bowl, workers=8)
    assert run.busy[:-7] == [8] * 57
    assert len({str(o.knobs) for o in explored(run)}) == 64
    assert best_time(project) <= 105


def test_it_learns_from_pruned_trials(project):
    run = explore(project, CUBE, bowl)
    statuses = [o.status for o in explored(run)]
    assert "pruned" in statuses[:10]
    assert statuses[-20:].count("pruned") <= 10  # 19 at random
    assert best_time(project) <= 105


@pytest.mark.parametrize("limit", ["error <= 1 / 25", "error <= baseline.error / 1.2"])
def test_the_best_lies_on_the_edge_of_a_constraint(project, limit):
    text = f"baseline = {{ a = 20, b = 1, c = 1 }}\n{CUBE}{ERROR}[goal]\nsubject_to = ['{limit}']"
    explore(project, text, lambda a, b, c: bowl(a, b, c) | {"error": 1 / a})
    assert (project.best()["relaxed"], project.best()["knobs"]["a"] >= 24) == ([], True)
    assert best_time(project) <= 125


def test_a_constraint_on_a_flag(project):
    text = f"{CUBE}{ERROR}[goal]\nsubject_to = ['error == 0']"
    run = explore(project, text, lambda a, b, c: bowl(a, b, c) | {"error": float(a > 15)})
    assert sum(o.metrics.get("error") == 0 for o in explored(run)[10:]) >= 10
    assert project.best()["relaxed"] == []
    assert best_time(project) <= 160


def test_it_seeks_a_small_feasible_region_before_speed(project):
    def narrow(a, b, c):
        return bowl(a, b, c) | {"error": abs(a - 4) + abs(b - 26) + 1}

    explore(project, f"{CUBE}{ERROR}[goal]\nsubject_to = ['error <= 2']", narrow)
    assert project.best()["relaxed"] == []


def test_it_keeps_out_of_a_region_that_fails(project):
    run = explore(project, CUBE, lambda a, b, c: None if a > 15 else bowl(a, b, c))
    assert sum(o.has_failed for o in explored(run)[10:]) <= 15
    assert best_time(project) <= 160


def test_it_maximizes(project):
    text = f"{CUBE}{ERROR}[goal]\nmaximize = 'error'"
    explore(project, text, lambda **knobs: {"error": -1e6 - bowl(**knobs)["time"]})
    assert project.best()["metrics"]["error"]["mean"] >= -1e6 - 104


def test_a_lucky_first_measurement_does_not_win(project):
    noise, runs = random.Random(0), []

    def noisy(**knobs):
        runs.append(knobs)
        is_lucky = len(runs) == 12
        return {"time": 80 if is_lucky else bowl(**knobs)["time"] * noise.gauss(1, 0.03)}

    explore(project, CUBE.replace("repeats = 1", "prune = false"), noisy)
    best = project.best()
    assert bowl(**runs[11])["time"] > 115
    assert runs.count(runs[11]) > 1
    assert best["confirmed"] and best["metrics"]["time"]["mean"] > 90
    assert bowl(**best["knobs"])["time"] <= 110


def test_it_resumes_with_what_it_knew(project):
    explore(project, CUBE.replace("40", "25"), bowl)
    run = explore(project, CUBE, bowl)
    assert len({str(o.knobs) for o in explored(run)}) == len(explored(run)) == 40
    assert best_time(project) <= 105


@pytest.mark.parametrize("other", ["input", "node type", "code"])
def test_it_starts_warm(project, other):
    explore(project, CUBE + "[[inputs]]\nn = 1", bowl)
    text = CUBE.replace("40", "3") + f"[[inputs]]\nn = {1 + (other == 'input')}"
    text = "setup = 'true'\n" * (other == "code") + text
    run = explore(project, text, bowl, node_type="there" if other == "node type" else "here")
    assert min(bowl(**o.knobs)["time"] for o in explored(run)[-3:]) <= 105
    assert len(run.history.all_observations()) == 43


def test_it_starts_warm_from_an_import_of_another_machine(project):
    rows = [{"a": a, "b": b, "c": 13} for a in range(1, 31, 4) for b in range(2, 31, 6)]
    lines = [f"{k['a']},{k['b']},{k['c']},old,{3 * bowl(**k)['time']}" for k in rows]
    project.write("\n".join(["a,b,c,feature:machine,metric:time", *lines]), "old.csv")
    project("import", "old.csv", "--kb", "app.h5")
    assert explored(explore(project, CUBE.replace("40", "2"), bowl))[0].knobs == BOTTOM


def test_a_misleading_guide_is_overruled(project):
    explore(project, CUBE, lambda a, b, c: bowl(31 - a, 31 - b, 31 - c), node_type="there")
    explore(project, CUBE, bowl)
    assert best_time(project, "--node-type", "here") <= 110


def test_it_keeps_to_restrictions_in_a_space_too_large_to_list(project):
    text = "restrictions = ['a % 7 == 0', 'a + b < 500']\n" + CUBE.replace("max = 30", "max = 900")
    run = explore(project, text, bowl)
    assert all(o.knobs["a"] % 7 == 0 and o.knobs["a"] + o.knobs["b"] < 500 for o in explored(run))
    assert best_time(project) < min(bowl(**o.knobs)["time"] for o in explored(run)[:4]) / 2


def test_under_a_limit_of_node_hours_it_can_still_try_everything(project):
    text = CUBE.replace("max = 30", "max = 3") + "max_node_hours = 1000"
    assert len({str(o.knobs) for o in explored(explore(project, text, bowl, workers=4))}) == 27


def test_idle_studies_keep_no_acquisition(project, monkeypatch):
    alive, counts = weakref.WeakSet(), []

    class Counted(model_search.Acquisition):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            counts.append(len(alive))
            alive.add(self)

    monkeypatch.setattr(model_search, "Acquisition", Counted)
    inputs = ", ".join(f"{{ n = {n} }}" for n in range(1, 9))
    text = f"inputs = [{inputs}]\nknobs = {{ a = {{ min = 1, max = 500 }} }}\n"
    text += "search = { budget = 14, repeats = 1 }"
    explore(project, text, lambda a, n: {"time": 1.0 + abs(a - n)})
    assert len(counts) >= 8 and max(counts) <= 4
