"""`hpctune threads check`, and jobs that use its verdicts."""

import csv
import io
import json
import shutil

import pytest

from support import bowl
from threads.tools import COMPILERS, ON_TWO_CPUS, PROGRAMS, run, trace_in

TWO = {"OMP_NUM_THREADS": "2"}


def check(project, *command, options=(), env=TWO, **more):
    arguments = ["threads", "check", "--kb", "app.h5", "--json", *options, "--", *command]
    return json.loads(project(*arguments, env=env, **more).stdout)["regions"]


def function_of(row):
    """The function of traps.c that holds the row's line."""
    number = int(row["source"].split()[0].removeprefix("traps.c:"))
    above = (PROGRAMS / "traps.c").read_text().splitlines()[:number]
    heading = next(line for line in reversed(above) if line.startswith("__attribute__"))
    return heading.split("(")[-2].split()[-1]


def verdicts(rows):
    return {function_of(row): row["verdict"] for row in rows}


def teams_under_static(project, *command, options=(), env=TWO):
    """What the job printed, and the size of each region's team."""
    shutil.rmtree(project.folder / "trace", ignore_errors=True)
    arguments = ["run", "--kb", "app.h5", "--policy", "static", *options, "--", *command]
    done = project(*arguments, env=env | {"HPCTUNE_TRACE": "trace"}, launcher=ON_TWO_CPUS)
    return done, {line["region"]: line["threads"] for line in trace_in(project.folder / "trace")}


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(
    ("trap", "unsafe", "reason"),
    [
        ("stride", ["count_team", "strided_sum"], "stdout line 1"),
        ("slots", ["slot_total"], "stdout line 1"),
        ("threadprivate", ["collect"], "stdout line 1"),
        ("clause", ["meet_by_clause"], "num_threads"),
        ("rendezvous", ["meet_all"], "hung"),
    ],
)
def test_refuses_the_trap_and_permits_the_plain_loop(
    project, build, compiler, trap, unsafe, reason
):
    program = build("traps.c", compiler)
    rows = check(project, program, trap, options=["--timeout", "1.5"] * (reason == "hung"))
    assert verdicts(rows)["plain"] == "permitted"
    refused = [row for row in rows if row["verdict"] == "refused"]
    assert list(map(function_of, refused)) == unsafe
    assert all(reason in row["reason"] for row in refused)

    done, teams = teams_under_static(project, program, trap)
    assert done.stdout == run([program, trap])
    assert teams == {row["region"]: 1 if row["verdict"] == "permitted" else 2 for row in rows}


def test_a_wider_check_sees_that_libgomp_ends_the_threads_of_a_smaller_team(project, build):
    """Their threadprivate data goes with them, even if the region itself has none."""
    rows = check(project, build("traps.c"), "threadprivate", env={"OMP_NUM_THREADS": "3"})
    assert set(verdicts(rows).values()) == {"refused"}


def test_a_check_with_two_threads_permits_no_size_in_between(project, build):
    program = build("traps.c")
    check(project, program)
    assert " ~" in project("env", "--kb", "app.h5").stdout
    check(project, program, env={"OMP_NUM_THREADS": "3"})
    check(project, program)
    assert " +" in project("env", "--kb", "app.h5").stdout


@pytest.mark.parametrize("linking", ["-Wl,--build-id", "-Wl,--build-id=none"])
def test_a_rebuilt_binary_starts_unchecked(project, build, linking):
    shutil.copy(build("traps.c", "gcc", linking), project.folder / "app")
    check(project, "./app")
    shutil.copy(project.folder / "app", project.folder / 'a "moved" é')
    assert set(teams_under_static(project, './a "moved" é')[1].values()) == {1}
    shutil.copy(build("traps.c", "gcc", linking, "-O2"), project.folder / "app")
    assert set(teams_under_static(project, "./app")[1].values()) == {2}


def test_a_librarys_verdict_holds_only_in_the_program_that_was_checked(project, build):
    steps = [f"now:{build('plugin.c', 'gcc', '-shared', '-fPIC')}", "call:0"]
    checked, other = (build("host.c", "gcc", level, openmp=False) for level in ("-O1", "-O2"))
    check(project, checked, *steps, options=["--tolerance", "0.6"])
    assert teams_under_static(project, checked, *steps)[0].stdout == "1000 1\n"
    assert teams_under_static(project, other, *steps)[0].stdout == "1000 2\n"


def test_timings_tolerance_files_and_replacing(project, build):
    program = build("results.c")
    error = project("threads", "check", "--kb", "app.h5", "--", program, status=1, env=TWO).stderr
    assert "stdout line 1: 'took" in error
    assert "--ignore" in error
    assert not project.kb.exists()

    def outcome(*options):
        return [
            row["verdict"]
            for row in check(project, program, options=["--ignore", "^took", *options])
        ]

    assert outcome() == ["refused", "permitted"]
    assert outcome("--tolerance", "1e-9") == ["refused", "permitted"]
    assert outcome("--tolerance", "1e-9", "--replace") == ["permitted", "permitted"]
    assert outcome("--tolerance", "1e-9", "--file", "*.out") == ["permitted", "refused"]
    assert project.lines("team.out") == ["scale 1, threads 2"]

    done, teams = teams_under_static(project, program, options=["--resize"])
    assert list(teams.values()) == [1, 2]
    assert "any region but 1 refused" in done.stderr


def test_a_file_that_was_written_but_not_compared_is_named_last(project, build):
    arguments = ["threads", "check", "--kb", "app.h5", "--ignore", "^took"]
    command = ["--", "sh", "-c", f"'{build('results.c')}'; echo done > 'a log'"]
    said = project(*arguments, *command, env=TWO).stderr.splitlines()[-1]
    assert "did not compare 'a log' team.out, which" in said
    files = ["--file", project.folder / "a log"]
    assert "compare team.out, which" in project(*arguments, *files, *command, env=TWO).stderr


def test_each_run_reads_the_input_file(project, build):
    options = ["--ignore", "^took"]
    with project.write("7", "input").open() as file:
        check(project, build("results.c"), options=options, stdin=file)
    assert project.lines("team.out") == ["scale 7, threads 2"]
    project.write("9", "other input")
    check(project, build("results.c"), options=[*options, "--stdin", "other input"])
    assert project.lines("team.out") == ["scale 9, threads 2"]


def test_a_file_left_by_an_earlier_run_does_not_pass(project, build):
    script = f"[ \"$('{build('team.cpp', 'g++')}')\" = '500500 1' ] || echo done > result"
    (row,) = check(project, "sh", "-c", script, options=["--file", "result"])
    assert row["reason"] == "one thread: file result was not written"


def test_another_exit_status_is_a_difference(project, build):
    (row,) = check(project, "sh", "-c", f"'{build('team.cpp', 'g++')}' | grep -q ' 2'")
    assert row["reason"] == "one thread: it exited with status 1"


@pytest.mark.parametrize(
    ("arguments", "threads", "status", "message"),
    [
        (["--", "true"], "2", 1, "no OpenMP region"),
        (["--", "./missing"], "2", 1, "cannot run ./missing"),
        (["--", "./app", "exit"], "2", 1, "exited with status 7"),
        (["--", "./app"], "1", 1, "set OMP_NUM_THREADS"),
        (["--file", "app", "--", "./app"], "2", 1, "--file app: the command wrote no such file"),
        (["--ignore", "(", "--", "./app"], "2", 2, "missing )"),
        (["--ignore", "time|", "--", "./app"], "2", 2, "matches every line"),
        (["--ignore", "before|after", "--", "./app"], "2", 1, "leaves no line to compare"),
        (["--tolerance", "nan", "--", "./app"], "2", 2, "--tolerance"),
    ],
)
def test_what_cannot_be_checked_says_why(project, build, arguments, threads, status, message):
    app = shutil.copy(build("process.c"), project.folder / "app")
    modified = app.stat().st_mtime_ns
    env = {"OMP_NUM_THREADS": threads}
    assert (
        message
        in project("threads", "check", "--kb", "app.h5", *arguments, status=status, env=env).stderr
    )
    assert not project.kb.exists()
    assert app.stat().st_mtime_ns == modified


def test_verdicts_and_a_campaign_share_a_knowledge_base(project, build):
    program = build("traps.c")
    table = project("threads", "check", "--kb", "app.h5", "--", program, "slots", env=TWO).stdout
    assert "slot_total" in table
    assert "1 permitted, 1 refused" in table
    assert "no campaign" in project("best", "app.h5", status=2).stderr

    project.explore(bowl() + '[env]\nOMP_NUM_THREADS = "{a}"')
    assert {row["threads"] for row in check(project, program, "{b}")} == {3}
    assert project.json("campaign", "status", "app.h5")["state"] == "finished"
    shutil.rmtree(project.folder / "app.h5.journal")
    project.explore()
    project.kb.unlink()
    project.explore()

    exported = project("export", "app.h5", "--what", "verdicts", "--format", "csv").stdout
    rows = list(csv.DictReader(io.StringIO(exported)))
    assert {row["source"].split()[1]: row["permitted"] for row in rows} == {
        "plain": "true",
        "slot_total": "false",
    }
    done = project("run", "--kb", "app.h5", "--strict", "--", "echo", "{a}", "{b}")
    assert done.stdout == "3 2\n"
    (line,) = done.stderr.splitlines()
    assert line.endswith("thread policy auto, resizing 1 checked region(s) of unchanged builds")


def test_permits_do_not_carry_over_to_another_node_type(project, build):
    check(project, build("traps.c"))
    env = TWO | {"HPCTUNE_NODE_TYPE": "other"}
    done, teams = teams_under_static(project, build("traps.c"), env=env)
    assert set(teams.values()) == {2}
    assert done.stderr.count("warning") == 1
    assert "this is 'other'" in done.stderr


def test_a_size_that_the_runtime_picks_is_not_checked(project, build):
    rows = check(project, build("traps.c"), "slots", env=TWO | {"OMP_DYNAMIC": "true"})
    assert {row["verdict"] for row in rows} == {"unchecked"}
    assert all("OMP_DYNAMIC" in row["reason"] for row in rows)
    done = project("env", "--kb", "app.h5", "--strict")
    assert "thread policy auto, resizing no region" in done.stderr


def test_a_program_that_keeps_wrong_results_is_pointed_out(project, build):
    script = f"'{build('team.cpp', 'g++')}' >> teams; sort teams | head -1"
    arguments = ["threads", "check", "--kb", "app.h5", "--", "sh", "-c", script]
    assert "may have left WRONG DATA" in project(*arguments, env=TWO, status=1).stderr
    assert not project.kb.exists()


def test_resize_needs_the_refusals_that_cannot_be_read(project, build):
    done, teams = teams_under_static(project, build("traps.c"), options=["--resize"])
    assert set(teams.values()) == {2}
    assert "may hold refusals" in done.stderr


def test_a_damaged_knowledge_base_permits_nothing(project, build):
    check(project, build("traps.c"))
    content = project.kb.read_bytes()
    project.kb.write_bytes(content.replace(b'"offset":', b'"offset";'))
    done, teams = teams_under_static(project, build("traps.c"))
    assert set(teams.values()) == {2}
    assert done.stderr.count("warning") == 1
