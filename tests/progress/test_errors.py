"""A [progress] table that is wrong, or does not fit the program."""

import re

import pytest

from hpctune.errors import BadInput
from hpctune.execution.progress import patience
from hpctune.execution.progress.tails import Lines, Tail
from hpctune.execution.progress.work import BadProgress, WorkCounter
from hpctune.exploration.revision import Revision
from hpctune.spec.campaign import load_campaign
from hpctune.spec.trial.progress import Progress

from progress.trials import STEP, none_left, run_trial, short_pace

HEAD = 'command = "true"\nknobs.k = [1, 2]\ninputs = [{ n = 10, s = "a" }, { n = 0, s = "b" }]\n'


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ("total = 5", "regex"),
        ("regex = '('", "bad regex"),
        ("regex = '(a) (b)'", "one (group)"),
        ("regex = 'a*'", "matches empty text"),
        (f"{STEP}\ntotals = 5", "did you mean 'total'"),
        (f"{STEP}\ntotal = 0", "must be a positive number"),
        (f"{STEP}\ntotal = inf", "progress.total"),
        (f"{STEP}\ntotal = true", "progress.total"),
        (f"{STEP}\ntotal = '2 * n'", "is 0 for n=0"),
        (f"{STEP}\ntotal = 'n + 1'\n[[small_inputs]]\nn = -1", "is 0 for n=-1"),
        (f"{STEP}\ntotal = 'm'", "unknown input field 'm'"),
        (f"{STEP}\ntotal = '2 * s'", "'s' is text"),
        (f"{STEP}\ntotal = 'k'", "'k' is a knob"),
        (f"{STEP}\nfile = '{{m}}.log'", "unknown placeholder 'm'"),
        (f"{STEP}\nfile = ''", "give a file's name"),
        (f"{STEP}\n[goal]\nminimize = 'time'", "Give `total`"),
        (f"{STEP}\ntotal = 5\n[goal]\nminimize = 'cpu_time'", "until it was ended"),
    ],
)
def test_bad_tables(project, tables, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        load_campaign(project.write(f"{HEAD}[progress]\n{tables}"))


def test_the_total_is_an_expression_over_the_input(project):
    for total in ("3 * n + 1", "3 * {n} + 1"):
        campaign = load_campaign(project.write(f"{HEAD}[progress]\n{STEP}\ntotal = '{total}'"))
        assert [campaign.recipe.progress.total_for(each) for each in campaign.inputs] == [31, 1]


def test_a_knob_may_have_a_built_in_name(project):
    text = f"knobs.startup = [1]\n{HEAD}[progress]\n{STEP}"
    campaign = load_campaign(project.write(text))
    assert campaign.metrics == ("time", "cpu_time", "max_rss", "rate", "elapsed", "node_memory")
    assert campaign.file.goal.maximize == "rate"


def test_what_changes_a_measurement_changes_the_revision(project):
    def revision(table):
        return Revision(load_campaign(project.write(HEAD + table)))

    table = f"[progress]\n{STEP}\n"
    others = ["", table, f"{table}total = 5", f"{table}total = 6", f"{table}file = 'log'"]
    assert len({revision(each).id for each in [*others, "[progress]\nregex = 'a'"]}) == 6
    assert revision(f"{table}max_startup = 5").id == revision(table).id
    assert "progress" not in revision("").digests


def test_the_campaign_stops_after_one_trial_and_shows_the_lines(project, job):
    project.write(f'command = "{job} {{ms}} 0"\nknobs.ms = [20, 21, 22]\n[progress]')
    project.edit("[progress]", "[progress]\nregex = '^Step (.*) e'\nmax_startup = 1")
    error = project.explore(None, "--workers=2", status=1).stderr
    assert "no line of the output matched '^Step (.*) e'" in error
    assert re.search(r"step \d+ energy", error)
    assert len(project.lines("pids")) == 1 and none_left(project)
    assert project.observations() == []


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ("regex = '^iteration'", "printed lines like 'step"),
        (f"{STEP}\nfile = 'log'", "log, which does not exist"),
        ("regex = '^level (\\d+)'", "the work stayed at 1"),
        ("regex = 'energy (\\S+)'", "the work went backwards, from -"),
        ("regex = '^(step)'", "'step' is not a number"),
    ],
)
def test_a_regex_that_does_not_fit(project, job, monkeypatch, tables, message):
    monkeypatch.setattr(patience, "REPEATING_SECONDS", 0.5)
    levels = " | sed -u 's/^/level 1 /'" * ("level" in tables)
    outcome = run_trial(project, f"{job} 5 0{levels}", tables)
    assert outcome.status == "invalid" and outcome.blames_progress
    assert message in outcome.reason
    assert "energy" in outcome.log


def test_a_slow_start_is_no_error(project, job, monkeypatch):
    monkeypatch.setattr(patience, "REPEATING_SECONDS", 0.2)
    talk = "for word in reading parsing meshing ordering factoring checking; do echo $word"
    assert run_trial(project, f"{talk}; sleep 0.1; done; {job} 20 0.5", cut=3).status == "ok"
    talk = f"for i in $(seq 10); do echo block $i; sleep 0.05; done; {job} 20 0"
    assert run_trial(project, talk, f"{STEP}\nmax_startup = 60", cut=2.5).status == "ok"
    assert run_trial(project, talk, pace=short_pace()).status == "ok"


def test_a_start_far_slower_than_the_others_is_pruned(project, job, monkeypatch):
    monkeypatch.setattr(patience, "LEAST_SLOW_START", 0.2)
    assert run_trial(project, f"{job} 20 100", pace=short_pace(rate=1000)).status == "pruned"


def test_no_match_by_the_end_or_by_the_timeout(project, job):
    outcome = run_trial(project, "echo hello")
    assert outcome.blames_progress and outcome.log == "hello"
    outcome = run_trial(project, f"{job} 5 0", "regex = 'iteration'\n[trial]\ntimeout = 2")
    assert outcome.blames_progress and "no line of the output matched" in outcome.reason


def count(project, arrivals, has_ranks=False, regex=r"^step (\d+)", **keys):
    counter = WorkCounter(Progress(regex=regex, **keys), None, has_ranks)
    tail = Tail(project.folder / "none")
    offset = 0
    for seconds, text in arrivals:
        counter.count(tail, Lines(seconds, offset, text.encode()))
        offset += len(text)
    return counter.work


def test_ranks_that_lag_are_not_work_going_backwards(project):
    ranks = [(0.1 * n + lag, f"step {n}\n") for n in range(100) for lag in (0.0, 0.05, 1.52)]
    assert count(project, sorted(ranks)) == 99
    late = [(0.1 * n + lag, f"step {n}\n") for n in range(100) for lag in (0.0, 1.52)]
    assert count(project, sorted(late), has_ranks=True) == 99


@pytest.mark.parametrize("has_ranks", [False, True])
def test_a_count_that_starts_again(project, has_ranks):
    with pytest.raises(BadProgress, match="from 29 in 'step 29' to"):
        count(project, [(0.1 * n, f"step {n % 30}\n") for n in range(100)], has_ranks)


def test_a_match_over_two_lines_that_arrive_apart(project):
    lines = [(n, text) for n in range(5) for text in ("Step Time\n", f" {10 * n} 0.1\n")]
    assert count(project, lines, regex=r"Step Time\s+(\d+)") == 40
    assert count(project, lines, regex=r"Step Time\s+\d+") == 5


@pytest.mark.parametrize(
    ("line", "keys", "work"),
    [
        ("step 1,250", {}, 1250),
        ("step 1,250,000 of 2,000,000", {}, 1_250_000),
        ("step 1.250", {"decimal": ","}, 1250),
        ("step 1.5E+03", {}, 1500),
        ("\033[2K\033[1mstep\033[0m \033[32m75\033[0m", {}, 75),
        ("model time 1:00:30", {"regex": r"time (\d+)"}, 3630),
    ],
)
def test_the_work_is_the_whole_number(project, line, keys, work):
    assert count(project, [(0, "step 1\n"), (1, f"{line}\n")], **keys) == work


def test_coloured_lines_are_counted_once_and_found_again(project):
    path, colour = project.folder / "log", "\033[32m{}\033[0m\n".format
    counter, tail = WorkCounter(Progress(regex=r"^step (\d+)$"), None, False), Tail(path)
    units = WorkCounter(Progress(regex="^step"), None, False)
    for steps in (3, 6):
        path.write_text("".join(colour(f"step {n + 1}") for n in range(steps)))
        for lines in tail.read(steps):
            assert counter.count(tail, lines) and units.count(tail, lines)
    assert counter.work == units.work == 6
    assert counter.place_of(5).end == units.place_of(5).end == 5 * len(colour("step 1"))
