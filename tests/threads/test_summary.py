"""What a process says and traces when it ends."""

import os
import re
import socket
import subprocess
import time

import pytest

from threads.tools import COMPILERS, CPUS, ON_TWO_CPUS, busy, run, said, trace_in, tuned

ON_ONE_CPU = ["taskset", "-c", str(CPUS[0])]


@pytest.fixture
def working(build):
    return lambda compiler="gcc": [build("rounds.c", compiler), "1"]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_neighbours_are_named_with_the_waiting_and_the_action(working, compiler):
    with busy():
        line = said([*ON_TWO_CPUS, *working(compiler)], tuned())
    found = re.fullmatch(
        rf"hpctune: rounds\d+ \({re.escape(socket.gethostname())}, process \d+\): "
        r"threads waited for a CPU for up to (\S+) s of (\S+) s; "
        r"hpctune (?:had|kept) .* of the time.*; "
        r"likely cause: other processes, which used about (\S+) CPUs of its 2 "
        r"for (\d+)% of the time\n",
        line,
    )
    assert found, line
    assert 0.1 < float(found[1]) < float(found[2])
    assert 0.5 < float(found[3]) <= 2
    assert int(found[4]) > 50


def test_a_neighbour_is_named_although_a_smaller_team_did_not_wait(build):
    with busy(CPUS[:1]):
        line = said([*ON_TWO_CPUS, build("rounds.c"), "2.9"], tuned(resize=True))
    assert "smaller; likely cause: other processes" in line


def test_more_threads_than_cpus_are_named(working):
    line = said([*ON_ONE_CPU, *working()], tuned(OMP_NUM_THREADS=3, OMP_WAIT_POLICY="passive"))
    assert "changed nothing (waiting is fixed); likely cause: more threads than its 1 CPU " in line


def test_the_teams_of_several_primary_threads_count_together(build):
    line = said([*ON_TWO_CPUS, build("primaries.c")], tuned())
    assert "likely cause: more threads than its 2 CPUs" in line


def test_smaller_teams_are_named(build):
    assert "made 1 team smaller" in said([build("team.cpp", "g++")], tuned("check-one", True))


def test_a_process_of_one_thread_says_so(working):
    assert said(working(), tuned(OMP_NUM_THREADS=1)).endswith("more than one thread\n")


def test_nothing_is_said_unasked_or_without_openmp(build):
    for value in ("", "0"):
        assert said([build("team.cpp", "g++")], tuned(HPCTUNE_SUMMARY=value)) == ""
    assert said(["true"], tuned()) == ""


def test_a_closed_pipe_does_not_change_the_status(build):
    reading, writing = os.pipe()
    os.close(reading)
    env = os.environ | tuned(HPCTUNE_SUMMARY=1)
    done = subprocess.run([build("team.cpp", "g++")], env=env, stderr=writing)
    os.close(writing)
    assert done.returncode == 0


def test_a_file_that_took_the_place_of_stderr_is_left_alone(working, tmp_path):
    assert said([*working(), tmp_path / "results"], tuned()) == ""
    assert (tmp_path / "results").read_text() == ""


def test_a_trace_ends_with_the_process(working, tmp_path):
    run(working(), tuned(HPCTUNE_TRACE=tmp_path))
    *lines, last = trace_in(tmp_path, with_ends=True)
    assert (last["end"], last["threads"], last["region"]) == (True, 2, lines[0]["region"])
    assert lines[0]["time"] + 0.9 < last["time"] < time.time()
    assert last["environment"]["processors"] >= 1
    assert not any("end" in line for line in lines)
