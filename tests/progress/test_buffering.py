"""Progress lines arrive in time, although the programs never flush them.

A full buffer would hold 180 lines at least, so the trials below would run on that far.
"""

import os
import sys
from contextlib import closing

import pytest

from hpctune.execution.processes.commands import Processes
from hpctune.execution.progress.timed_lines import run_with_timed_lines

from progress.trials import PROGRAMS, STEP, compiled, none_left, run_trial, short_pace
from support import mpi_flavour

IN_FILE = f'{STEP}\nfile = "log{{k}}"'


def check_in_time(outcome):
    assert outcome.status == "ok", outcome
    assert outcome.metrics["elapsed"] - outcome.metrics["startup"] < 3.5
    assert 15 < outcome.metrics["rate"] < 100


@pytest.fixture(scope="module", params=["job.c", "steps.cpp", "steps.f90", "steps.py"])
def program(request, tmp_path_factory):
    if request.param == "steps.py":
        return f"env -u PYTHONPATH {sys.executable} -S {PROGRAMS / request.param}"
    path = compiled(request.param, tmp_path_factory.mktemp("program") / "program")
    return f"{path} 20 0" if request.param == "job.c" else str(path)


def test_each_language_in_each_place(project, program):
    for ending, tables in [
        ("", STEP),
        ("| cat", STEP),
        (">&2", STEP),
        ("> log{k}", IN_FILE),
        ("log{k}", IN_FILE),
    ]:
        outcome = run_trial(project, f"{program} {ending}", tables, short_pace())
        check_in_time(outcome)


def test_a_static_program(project):
    compiled("job.c", project.folder / "job", "-static")
    check_in_time(run_trial(project, "./job 20 0", pace=short_pace()))


@pytest.mark.parametrize("mpi", ["mpich", "openmpi"])
@pytest.mark.parametrize("placeholder", [True, False])
def test_ranks_that_all_print(project, job, mpi, placeholder):
    launcher, env = mpi_flavour(mpi)
    tables = STEP + f"\n[trial]\ntasks = 3\nlauncher = {launcher}" * placeholder
    launch = "{launch}" if placeholder else f"{' '.join(launcher)} -n 3"
    outcome = run_trial(project, f"{launch} {job} 20 0; touch after", tables, short_pace(40), env)
    check_in_time(outcome)
    assert not outcome.reason
    assert none_left(project)
    assert not (project.folder / "after").exists()


@pytest.mark.parametrize("mpi", ["mpich", "openmpi"])
def test_ranks_leave_no_shared_memory(project, mpi):
    launcher, env = mpi_flavour(mpi)
    command = f"{{launch}} {sys.executable} {PROGRAMS}/ranks.py"
    tables = f"{STEP}\n[trial]\ntasks = 2\nlauncher = {launcher}"
    assert run_trial(project, command, tables, short_pace(5), env).status == "ok"
    segments = project.lines("segments")
    assert segments and not any(map(os.path.exists, segments))


@pytest.mark.parametrize("form", [r"\rstep %d", r"step %d\r", r"step %d\r\n"])
def test_carriage_returns(project, form):
    command = f"for i in $(seq 999); do printf '{form}' $i >&2; sleep 0.02; done"
    check_in_time(run_trial(project, command, pace=short_pace()))


def test_an_earlier_runs_lines_are_left_out(project, job):
    project.write("".join(f"step {n} energy 7\n" for n in range(5000)), "log1")
    tables = IN_FILE + "\n[metrics]\nfirst = { regex = 'gy (.*)', file = 'log1', reduce = 'first' }"
    for mode in ("a", "w", "w"):
        outcome = run_trial(project, f"{job} 20 0 log1 {mode}", tables, short_pace())
        check_in_time(outcome)
        assert outcome.metrics["first"] == -1


@pytest.mark.parametrize(
    ("writing", "tables"),
    [
        ("echo step $i > log1", IN_FILE),
        ("seq -f 'step %g' $i > t; mv t log1", IN_FILE),
        ("(echo $i; seq -f 'step %g' $i) > log1", IN_FILE.replace(r"(\d+)", "")),
    ],
)
def test_a_file_that_is_rewritten(project, writing, tables):
    project.write("step 500\n", "log1")
    command = f"for i in $(seq 999); do {writing}; sleep 0.02; done"
    outcome = run_trial(project, command, tables, short_pace())
    assert outcome.status == "ok", outcome
    assert outcome.metrics["rate"] < 100


def test_a_program_that_prints_very_fast_gets_its_buffers_back(project, job):
    command = f'echo "$HPCTUNE_WATCHED" >> calls.log; {job} 0.02 0'
    outcome = run_trial(project, command, cut=3)
    assert project.lines() == ["./", ""]
    assert outcome.stretch.printing.buffering == "own"
    assert outcome.metrics["rate"] == pytest.approx(40_000, rel=0.25)
    run_trial(project, command, pace=short_pace(10_000, buffering="own"))
    assert project.lines()[2:] == [""]


def test_a_program_that_colours_a_terminal_gets_none(project, job):
    command = f"echo >> calls.log; {job} 20 0 | grep --color=auto step"
    outcome = run_trial(project, command, cut=2)
    assert outcome.status == "ok" and outcome.stretch.printing.buffering == "lines"
    assert len(project.lines()) == 2


def test_lines_by_themselves(project, job):
    seen = []

    def see(_, arrived):
        seen.extend(arrived)
        return len(seen) >= 5

    with closing(Processes()) as processes:
        words = [str(job), "20", "0.3"]
        assert run_with_timed_lines(processes, words, project.folder, os.environ, 60, see).timed_out
    text = b"".join(lines.text for lines in seen)
    assert text.startswith(b"step 1 energy -1\nstep 2 ") and text.count(b"\n") < 150
    assert 0.3 < seen[0].seconds < seen[-1].seconds
    assert none_left(project)
