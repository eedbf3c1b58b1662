"""Advice from the knowledge bases of `tune` and of a campaign."""

import pytest
from msgspec.structs import replace

from hpctune.knowledge.history import History, load_history
from hpctune.knowledge.records import Observation, Plan
from hpctune.learning.progress.pace import Stretch
from hpctune.sizing.advice import Question, advise
from hpctune.sizing.wording import table_cells
from hpctune.spec.trial.resources import Size

from tune.test_verdict import job

PAIRS = 4


def tuned(kind, nodes, given, other=None, program="a", pairs=PAIRS):
    """The records of a job kind. They are later than those of lower kinds."""
    times = ([time * (1 + turn / 1000) for turn in range(pairs)] for time in (given, other or 1e6))
    for record in job(*times, began=100 * kind):
        if isinstance(record, Plan):
            summary = replace(record.summary, revision=str(kind), job_kind=program)
            yield replace(record, summary=summary, digests={"allocation": "", "program": program})
        elif isinstance(record, Observation):
            yield replace(record, revision=str(kind), size=Size(4 * nodes, 2, nodes))


def advice_from(*kinds, **question):
    history = History(record for kind in kinds for record in kind)
    return advise(history, Question(**question), asks_slurm=False)


def test_the_allocations_of_one_program_make_the_table():
    def kinds():
        return tuned(1, 1, 7, program="b"), tuned(2, 1, 1000), tuned(3, 4, 500), tuned(4, 2, 550)

    advice = advice_from(*kinds())
    assert [row.nodes for row in advice.scaling.measured] == [1, 2, 4]
    assert advice.sbatch[:4] == [
        "--nodes=2",
        "--ntasks=8",
        "--ntasks-per-node=4",
        "--cpus-per-task=2",
    ]
    assert any("job kind 1, 2, 3 of 4" in note for note in advice.notes)
    assert 7 < advice_from(*kinds(), job_kind=4).time_needed < 8


def test_only_a_winner_that_tune_would_apply_shortens_the_time():
    confirmed = advice_from(tuned(1, 1, 1000, 500))
    assert confirmed.knobs == {"mode": "other"} and 500 < confirmed.time_needed < 600
    assert any("keep `hpctune tune` in the script" in note for note in confirmed.notes)
    assert advice_from(tuned(1, 1, 1000, 500, pairs=2)).time_needed > 1000


def test_the_time_follows_the_jobs_total():
    usual, longer = (
        advice_from(tuned(1, 1, 1000), input=given) for given in ({}, {"total": "5000"})
    )
    assert longer.time_needed == pytest.approx(50 * usual.time_needed)


def test_real_runs_replace_the_projection():
    stretch = Stretch(start=1, end=5, rate=0.1, time_interval=(900, 1100))
    trials = [
        replace(r, stretch=stretch) if isinstance(r, Observation) else r for r in tuned(1, 1, 1000)
    ]
    projected = advice_from(trials)
    assert projected.time_needed > 1100 and not projected.warnings
    about = {"id": "real", "time": 999, "origin": "run", "phase": "exploit", "command": "app"}
    real = advice_from([*trials, replace(trials[1], metrics={"time": 300}, stretch=None, **about)])
    assert 300 < real.time_needed < 400 and "ended sooner than" in real.warnings[0]


def test_short_trials_without_a_total_give_no_time():
    stretch = Stretch(start=1, end=5, rate=0.1)
    records = tuned(1, 1, 50)
    advice = advice_from(
        replace(r, stretch=stretch) if isinstance(r, Observation) else r for r in records
    )
    assert advice.time_needed is None and not any("--time" in word for word in advice.sbatch)
    header, row = table_cells(advice.scaling)
    assert (header[1], row[1]) == ("time per unit (s)", "10") and "short trials" in row[-1]


def test_the_input_is_by_default_that_of_the_latest_job():
    larger = {"atoms": 8000, "total": 100}
    later = (
        replace(r, inputs=(larger,)) if isinstance(r, Plan) else replace(r, input=larger)
        for r in tuned(2, 1, 8000)
    )
    kinds = list(tuned(1, 1, 1000)), list(later)
    assert advice_from(*kinds).time_needed > 8000
    assert advice_from(*kinds, input={"atoms": "1000"}).time_needed < 1200


def test_a_campaign_with_a_knob_for_the_nodes(project):
    project.explore("""
        command = "sleep 0.{nodes}"
        knobs = { nodes = [1, 4] }
        search = { repeats = 1 }
    """)
    advice = advise(load_history(project.kb), Question(), asks_slurm=False)
    assert advice.nodes == 1 and [row.nodes for row in advice.scaling.rows] == [1, 4]
