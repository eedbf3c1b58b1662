"""The rate of simulated programs, from the times at which their progress lines arrive."""

import math
import tracemalloc
from dataclasses import replace
from itertools import takewhile

import pytest

from hpctune.learning.progress.watch import RateWatch

from simulated_progress import STEADY, TRENDING, Program, replay, run

NOISY = ("noisy steps", "restless machine", "a line in 20 s")


@pytest.mark.parametrize("name", [name for name in STEADY if name not in NOISY])
def test_a_steady_program_is_projected_within_5_percent(name):
    program = STEADY[name]
    first = run(program)
    other = run(program.faster(1.5), first.pace(first.reading.rate), seed=1)
    for trial, true in ((first, program.true_time), (other, program.faster(1.5).true_time)):
        assert trial.verdict == "settled"
        assert trial.reading.time == pytest.approx(true, rel=0.05)
        assert trial.covers(true)
    repeat = run(program.faster(1.5), first.pace(), seed=1)
    assert repeat.elapsed < first.elapsed < program.startup + 20
    assert other.elapsed <= first.elapsed


@pytest.mark.parametrize("name", NOISY)
def test_the_interval_holds_nine_times_in_ten_and_is_of_use(name):
    program, trials = STEADY[name], []
    for seed in range(15):
        trials.append(run(program, seed=seed))
        trials.append(run(program, trials[-1].pace(), seed=100 + seed))
    assert sum(trial.covers(program.true_time) for trial in trials) >= 0.8 * len(trials)
    widths = sorted(math.log(b / a) for a, b in (t.reading.stretch.time_interval for t in trials))
    assert widths[len(widths) // 2] < 0.3


def test_a_busy_machine_does_not_make_later_trials_long():
    program = Program(lines_every=50, wander=0.25)
    stretches = [run(program, seed=seed).reading.stretch for seed in range(20)]
    assert sum(stretch.end * program.step for stretch in stretches) / len(stretches) < 5.5


def test_a_plain_program_needs_two_seconds_after_the_first_trial():
    first = run(Program(startup=30))
    assert first.elapsed < 35.5
    assert run(Program(startup=30), first.pace()).elapsed < 32.5


@pytest.mark.parametrize(
    ("name", "seconds"),
    [("slow start", 30), ("restart", 1), ("warm-up by steps", 2.8), ("one long step", 2)],
)
def test_startup_is_all_that_is_lost_once(name, seconds):
    assert run(STEADY[name]).reading.startup == pytest.approx(seconds, abs=0.15)


@pytest.mark.parametrize("every", [37, 90, 140, 185])
def test_pauses_count_wherever_the_stretch_ends(every):
    """The first trial has none, so the stretch was not chosen to suit them."""
    pausing = Program(pauses=((every, 0.6),))
    trial = run(pausing, run(Program()).pace())
    assert trial.reading.time == pytest.approx(pausing.true_time, rel=0.02)


def test_a_pause_by_the_clock_is_not_outrun():
    program = Program(clock_pause=(3, 1))
    trial = run(program.faster(4), run(program).pace())
    assert trial.reading.time == pytest.approx(program.faster(4).true_time, rel=0.02)


def test_a_line_that_was_held_up_is_no_pause():
    def held_up(lines):
        return ((2.5 if 2 < seconds < 2.5 else seconds, work) for seconds, work in lines)

    trial = replay(held_up(Program().lines(0)), 200_000)
    assert trial.reading.rate == pytest.approx(100, rel=0.01)
    assert trial.reading.startup == pytest.approx(1, abs=0.1)


def test_a_configuration_may_take_longer_to_warm_up():
    first, warming = run(Program()), Program(step=0.006, warm_seconds=1.2)
    trial = run(warming, first.pace())
    assert trial.reading.rate == pytest.approx(1 / 0.006, rel=0.02)


@pytest.mark.parametrize("seconds", [0.5, 1.2, 2])
def test_a_warm_up_that_the_leader_does_not_have_is_not_pruned(seconds):
    first, warming = run(Program()), Program(step=0.008, warm_seconds=seconds)
    trial = run(warming, first.pace(first.reading.rate))
    assert trial.verdict == "settled"
    assert trial.reading.time == pytest.approx(warming.true_time, rel=0.02)


def test_a_faster_configuration_is_not_judged_on_later_steps():
    program = Program(shape=lambda done: 1 if done < 1100 else 5)
    first = run(program)
    trial = run(program.faster(10), first.pace(first.reading.rate))
    assert trial.reading.rate / first.reading.rate == pytest.approx(10, rel=0.02)
    assert trial.reading.compared_until == pytest.approx(first.reading.compared_until)


@pytest.mark.parametrize("name", [name for name in TRENDING if name != "slows a little"])
def test_a_trend_is_reported_and_does_not_bias_comparisons(name):
    program = TRENDING[name]
    first = run(program)
    assert first.verdict == "unsettled" and first.reading.caveat
    assert first.elapsed < 22
    for factor in (1.1, 3):
        trial = run(program.faster(factor), first.pace(first.reading.rate), seed=1)
        assert trial.verdict == "unsettled" and trial.elapsed < 6
        assert trial.reading.rate / first.reading.rate == pytest.approx(factor, rel=0.01)
        assert trial.covers(program.faster(factor).true_time)


def test_the_first_trial_sees_a_creep_for_all_the_others():
    program = Program(shape=lambda done: 1 + 0.12 * min(done / 600, 1))
    first = run(program)
    trial = run(program, first.pace(), seed=1)
    assert trial.elapsed < 4
    assert trial.reading.time == pytest.approx(program.true_time, rel=0.02)
    assert trial.covers(program.true_time)


def test_a_restart_is_compared_with_a_job_that_began_elsewhere():
    first = run(Program())
    trial = run(Program(first=10**9), first.pace())
    assert trial.elapsed < 3.5
    assert trial.reading.time == pytest.approx(Program().true_time, rel=0.01)


@pytest.mark.parametrize("name", ["plain", "bursts", "warm-up by steps", "noisy steps"])
def test_only_what_is_clearly_behind_is_ended(name):
    program = STEADY[name]
    first = run(program)
    pace = first.pace(first.reading.rate)
    assert all(run(program, pace, seed).verdict == "settled" for seed in range(1, 6))
    slow = run(program.faster(0.3), pace)
    assert slow.verdict == "behind" and slow.reading.rate < first.reading.rate
    assert slow.elapsed < 0.9 * run(program.faster(0.3), first.pace()).elapsed


def test_a_trial_that_falls_silent_is_behind():
    first = run(Program())
    lines = [*takewhile(lambda line: line[0] < 1.5, Program().lines(0)), (1e4, 1e3)]
    trial = replay(lines, 200_000, first.pace(first.reading.rate))
    assert trial.verdict == "behind" and trial.elapsed < 15
    assert trial.reading.rate < first.reading.rate / 5


def test_a_slow_trial_that_may_not_be_pruned_still_ends():
    trial = run(Program(step=2), run(Program()).pace())
    assert trial.verdict == "settled" and trial.elapsed < 70
    assert trial.reading.rate == pytest.approx(0.5, rel=0.03)


def test_a_job_that_ends_by_itself_is_not_projected():
    program = Program(total=300)
    first = run(program)
    trial = run(program.faster(0.5), first.pace())
    assert (first.verdict, first.reading.time) == (trial.verdict, trial.reading.time)
    assert (first.verdict, first.reading.time) == ("go on", None)
    assert first.reading.rate == pytest.approx(100, rel=0.02)


def test_a_run_that_ends_short_of_the_total_is_projected():
    trial = replay(Program(total=300).lines(0), 200_000)
    assert trial.reading.time == pytest.approx(Program().true_time, rel=0.02)


def test_a_small_allowance_shortens_the_trials():
    program = TRENDING["slows"]
    first = replay(program.lines(0), program.total, allowance=30)
    assert first.verdict == "unsettled" and first.elapsed < 6.5
    assert run(program, first.pace()).elapsed < 3


def test_any_number_of_lines_fits_in_little_memory():
    watch = RateWatch(1e9, None, False)
    tracemalloc.start()
    for line in range(1, 100_000):
        watch.see(1 + (line * 1e-5 if line < 50_000 else line - 49_999.5), line)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000
    assert watch.result(has_ended=True).rate == pytest.approx(1, rel=0.01)


def test_very_frequent_lines_give_the_rate():
    program = replace(Program(step=1e-5, total=10**9), lines_every=20)
    assert run(program).reading.rate == pytest.approx(1e5, rel=0.01)
