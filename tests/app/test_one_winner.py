"""The same observations give the same winner, whoever asks."""
# ruff: noqa: F811

import itertools
import logging
import random

import pytest

import hpctune
from hpctune.app.compiled import compile_knowledge
from hpctune.campaign.status import read_status
from hpctune.knowledge.history import load_history
from hpctune.launch.request import Request
from hpctune.launch.tuning import tune
from hpctune.production.learner import learn
from hpctune.production.shared_store import SharedStore
from hpctune.report.results import ReportData
from hpctune.spec.trial.placeholders import Template

from app.test_library import drive, driver  # noqa: F401
from production.runs import learning_run, production_of

SIZES, NODE_TYPES = (10, 100, 1000), ("old", "new")
CAMPAIGN = """
command = "true {{a}} {{n}}"
baseline = {{ a = 1 }}
knobs = {{ a = [1, 2, 3, 4, 5] }}
inputs = [{{ n = 10 }}, {{ n = 100 }}, {{ n = 1000 }}]
metrics = {{ cost = 'cost (.+)', error = 'error (.+)' }}
goal = {{ minimize = "cost", subject_to = {constraints}, confidence = {confidence} }}
learn = {{ share = 0, drift_runs = 100 }}
"""


def store(project, monkeypatch, trials):
    """Each is a node type, n, a, its cost and error or its failure, and its phase."""
    for node_type, own in itertools.groupby(trials, lambda trial: trial[0]):
        monkeypatch.setenv("HPCTUNE_NODE_TYPE", node_type)
        shared = SharedStore(production := production_of(project, n=10))
        shared.load()
        for _, n, a, result, phase in own:
            more = {"status": result, "metrics": {}}
            if isinstance(result, tuple):
                more = {"status": "ok", "metrics": {"cost": result[0], "error": result[1]}}
            more |= {"phase": phase, "series": int(phase == "confirm")}
            shared.record(production.observation({"a": a}, {"n": n}, **more), None)
        assert learn(production)


def winners(project, driver, node_type, sizes):
    """Each one's value of `a` for each size, and what the C library printed."""
    kb, found = project.kb, {}
    knowledge = project.folder / "knowledge"
    knowledge.write_bytes(compile_knowledge(kb))
    lines = [line for n in sizes for line in (f"input n {n}", "begin", "knob a 0")]
    (printed,), warnings = drive(driver, knowledge, lines)
    found["C"] = list(map(int, printed[1::2]))
    with hpctune.Tuner(project.folder / "app.toml", kb) as tuner:
        found["Tuner"] = [tuner.best(n=n)["a"] for n in sizes]
    report, status = ReportData(kb, load_history(kb)), read_status(kb)
    for n in sizes:
        best = hpctune.KnowledgeBase(kb).best({"n": n}, node_type=node_type)
        (study,) = (s for s in status.studies if (s.input, s.node_type) == (best.input, node_type))
        order, learned = learning_run(project, n=n).choose()
        assert not order
        for name, knobs in {
            "best": best.knobs,
            "status": study.winner.fields(kb)["knobs"],
            "report": report.study({"n": str(n)}, node_type).winner.fields(kb)["knobs"],
            "run": tune(
                Request(kbs=(str(kb),), fields={"n": str(n)}), Template("{a}"), False
            ).values,
            "run --learn": learned,
        }.items():
            found.setdefault(name, []).append(knobs["a"])
    return found, warnings


def random_trials(chance):
    for node_type, n, a in itertools.product(NODE_TYPES, SIZES, range(1, 6)):
        cost, error = chance.randint(1, 5), chance.randint(0, 4)
        if a > 1 and chance.random() < 0.15:
            continue
        for phase in chance.choice([["explore"], ["explore"] * 2, ["explore", *["confirm"] * 3]]):
            yield node_type, n, a, (cost + chance.choice([0, 0.5]), error), phase
        for failure in chance.choice([[]] * 3 + [["invalid"], ["failed"], ["failed"] * 3]):
            yield node_type, n, a, failure, "explore"
            yield node_type, n, a, (cost, error), "explore"


def test_all_select_alike(project, driver, monkeypatch):
    seen, has_warned = set(), False
    for seed in range(4):
        chance = random.Random(seed)
        limits = ["error <= 1", "error < baseline.error", "cost >= 2", "a != 2"]
        constraints = chance.sample(limits, chance.randint(1, 2))
        project.write(CAMPAIGN.format(constraints=constraints, confidence=chance.choice([0, 1])))
        project.kb = project.folder / f"{seed}.h5"
        store(project, monkeypatch, random_trials(chance))
        for node_type in NODE_TYPES:
            monkeypatch.setenv("HPCTUNE_NODE_TYPE", node_type)
            found, warnings = winners(project, driver, node_type, [*SIZES, chance.randint(1, 2000)])
            assert found == dict.fromkeys(found, found["best"]), (seed, node_type)
            seen.update(found["best"])
            has_warned |= "unreliable" in warnings
    assert seen == {1, 2, 3, 4, 5}
    assert has_warned


@pytest.mark.parametrize(
    ("failures", "winner", "warning", "count"),
    [(1, 2, "a=2 is unreliable: it has failed", 3), (3, 3, "'error <= 1' keeps failing", 1)],
)
def test_only_an_unreliable_configuration_meets_the_limit(
    project, driver, monkeypatch, caplog, failures, winner, warning, count
):
    project.write(CAMPAIGN.format(constraints=["error <= 1"], confidence=0))
    results = [(1, (1, 9)), (3, (3, 2)), (2, (2, 1)), *[(2, "invalid")] * failures]
    store(project, monkeypatch, [("old", 10, a, result, "explore") for a, result in results])
    caplog.set_level(logging.WARNING, "hpctune")
    found, printed = winners(project, driver, "old", [10])
    assert found == {name: [winner] for name in found}
    assert caplog.text.count(warning) == count  # of run, run --learn and the Tuner
    assert ("unreliable" in printed) == (winner == 2)
    done = project(
        "run",
        "--strict",
        "--kb=app.h5",
        "--input=n=10",
        "echo",
        "{a}",
        env={"HPCTUNE_NODE_TYPE": "old"},
    )
    assert (done.stdout, warning in done.stderr) == (f"{winner}\n", True)
