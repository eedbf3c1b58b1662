"""When a study's winner is applied, and what trials tell of memory."""

import random
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.stats import t as students_t

from hpctune.campaign.status import status_of
from hpctune.execution.node_memory import gauged, memory_metrics
from hpctune.knowledge.history import History
from hpctune.knowledge.job_kinds import job_kinds, shown_kind
from hpctune.knowledge.records import Observation, Plan, Stop, Summary
from hpctune.learning.comparison import student_t
from hpctune.learning.progress.pace import Stretch
from hpctune.self_tuning.studies.study import like_studies, projected
from hpctune.self_tuning.studies.verdict import Verdict, memory_constraint
from hpctune.spec.goal import Goal
from hpctune.spec.search_space.space import SpaceDefinition

FIELDS = {"atoms": 1000, "total": 100}
SUMMARY = Summary(
    name="app",
    revision="r",
    command="app",
    knobs=("mode",),
    metrics=("time", "node_memory", "memory_growth"),
    goal=Goal(minimize="time"),
    baseline={"mode": "given"},
    input_fields=tuple(FIELDS),
)


def job(given, other, reason="max_node_hours", memory=100, began=0):
    """The records of one job, whose trials took these times."""
    space = SpaceDefinition(knobs={"mode": ("given", "other")})
    about = {"summary": SUMMARY, "space": space, "inputs": (FIELDS,), "planned": (2,)}
    records = [Plan(id=f"plan{began}", time=began, digests={}, **about)]
    for turn, pair in enumerate(zip(given, other, strict=True)):
        for mode, time, held in zip(("given", "other"), pair, (100, memory), strict=True):
            trial = Observation(
                **{"id": f"{began} {len(records)}", "time": began + len(records), "revision": "r"},
                **{"host": "n1", "node_type": "cpu", "node_seconds": 1, "status": "ok"},
                knobs={"mode": mode},
                input=FIELDS,
                metrics={"time": time, "node_memory": held, "memory_growth": 0},
                phase="confirm" if turn else "explore",
                series=int(turn > 0),
            )
            records.append(trial)
    stop = {"revision": "r", "reason": reason, "node_seconds": 0, "allowance": 60}
    return [*records, Stop(id=f"stop{began}", time=began + len(records), **stop)]


def winner_of(records, factor=1.0):
    (study,) = like_studies(records, "r", FIELDS)
    return Verdict(study, memory_constraint(1000, 3600, 1, factor), lambda _: True).winner


def test_only_a_confirmed_gain_is_applied():
    assert winner_of(job([10, 10.01, 10, 10.02], [9, 9.01, 9.02, 9]))
    assert not winner_of(job([10, 10, 10], [5, 5, 5]))  # only two of the pairs confirm
    assert not winner_of(job([10, 12, 9, 11], [9, 10, 10, 8]))
    assert not winner_of(job([10] * 4, [9.95] * 4))


@pytest.mark.parametrize("noise", [0.02, 0.1, 0.3])
def test_noise_alone_seldom_wins(noise):
    draw, wins = random.Random(0).lognormvariate, 0
    for _ in range(100):
        given, other = ([draw(3, noise) for _ in range(4)] for _ in "ab")
        other[0] = min(other[0], *(draw(3, noise) for _ in range(9)))  # the best of ten was picked
        wins += bool(winner_of(job(given, other)))
    assert wins <= 4


def test_a_larger_like_input_must_fit_into_memory_too():
    records = job([10] * 4, [5] * 4, memory=800)
    assert winner_of(records) and not winner_of(records, factor=1.4)


def test_each_job_runs_half_as_many_trials_unless_it_has_far_more_time():
    records = job([10] * 8, [10] * 8)
    like = {"atoms": 1400, "total": 10**6}
    assert like_studies(records, "r", like)[0].most_trials(100, has_winner=False) == 8
    (study,) = like_studies(records + job([10] * 4, [10] * 4, began=100), "r", like)
    assert study.most_trials(100, has_winner=False) == 4
    assert study.most_trials(100, has_winner=True) == 0
    assert study.most_trials(130, has_winner=False) == np.inf
    assert not like_studies(records, "r", like | {"atoms": 1600})


def test_a_run_that_converges_is_as_long_as_its_trial():
    trial = next(record for record in job([900] * 4, [5] * 4) if isinstance(record, Observation))
    cut = replace(trial, metrics={"time": 900}, stretch=Stretch(start=0, end=1, elapsed=3))
    assert projected([cut], FIELDS["total"]) == 900
    assert projected([replace(cut, exit_status=0)], FIELDS["total"]) == 3


def test_each_kind_of_job_keeps_its_inputs_and_its_winner():
    def of_kind(records, revision, atoms):
        fields = FIELDS | {"atoms": atoms}
        summary = replace(SUMMARY, revision=revision, job_kind=f"app {revision}")
        plan, *trials, stop = records
        return [
            replace(plan, summary=summary, inputs=(fields,)),
            *(replace(trial, revision=revision, input=fields) for trial in trials),
            replace(stop, revision=revision),
        ]

    slow, fast = [10] * 4, [5] * 4
    records = of_kind(job(slow, fast), "small", 10) + of_kind(job(fast, slow, began=50), "big", 10)
    history = History(records + of_kind(job(fast, slow, began=100), "small", 99))
    found = [status_of(kind, Path("app.h5"), None) for kind in job_kinds(history)]
    assert [
        (status.summary.job_kind, study.input["atoms"], study.winner.fields(status.kb)["knobs"])
        for status in found
        for study in status.studies
    ] == [
        ("app small", 99, {"mode": "given"}),
        ("app small", 10, {"mode": "other"}),
        ("app big", 10, {"mode": "given"}),
    ]
    assert shown_kind(history, 2).startswith("this is job kind 2 of 2: app big.")
    assert not shown_kind(History(job(slow, fast)), 1)


@pytest.mark.parametrize(
    ("own", "steady", "growth"),
    [
        (lambda second: 10_000 * second, 9, 2 * 10_000 * 1024),
        (lambda second: 90_000 * (second > 5), 9, 0),
        (lambda second: 10_000 * second, 0.1, 0),  # all of it was start-up
        (lambda second: min(12_000 * second, 90_000), 9, 0),  # a ramp into the last third
        (lambda second: 10_000 * (second + 0.9) // 10_000 * 10_000, 9, 2 * 10_000 * 1024),  # stairs
        (lambda second: 1000 * second + 81_000 * (second > 4), 9, 2 * 1000 * 1024),
    ],
)
def test_a_nodes_tasks_count_together(tmp_path, own, steady, growth):
    for task in ("n1 7", "n1 8", "n2 7"):
        lines = (f"{tenth / 10} {own(tenth / 10):.0f} 500 -1\n" for tenth in range(91))
        (tmp_path / f"{task}.memory").write_text("".join(lines) + "9.1 99")
    metrics = memory_metrics(gauged(tmp_path), steady)
    assert metrics["node_memory"] == (2 * 90_000 + 500) * 1024
    assert metrics["memory_growth"] == pytest.approx(growth, rel=0.06)


@pytest.mark.parametrize("freedom", [1, 1.4, 2, 3, 7.5, 30, 1000, 10**7])
def test_the_quantile_of_t_is_scipys(freedom):
    for tail in (0.025, 4e-3, 1e-4, 1e-6):
        assert student_t(freedom, tail) == pytest.approx(students_t.isf(tail, freedom), rel=1e-3)
